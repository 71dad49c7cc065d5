import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch
from uuid import uuid4

import chromadb
import pytest

from tests.support.scripted_model import embed
from whowrote.integrations.common.steps import arun, run
from whowrote.testing import Driver


class Words(chromadb.EmbeddingFunction):
    def __init__(self):
        self.calls = 0

    def __call__(self, input):
        self.calls += 1
        return [embed(text) for text in input]

    @staticmethod
    def name():
        return "words"

    def get_config(self):
        return {}

    @staticmethod
    def build_from_config(config):
        return Words()


@pytest.fixture(scope="session")
def chroma_port(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("chroma"), "run", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--path", tmp_path_factory.mktemp("chroma")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield port
        finally:
            server.kill()


class ChromaDriver(Driver):
    run = staticmethod(run)

    def connect(self):
        return chromadb.EphemeralClient()

    def open(self):
        def steps():
            client = yield self.connect()
            return (yield client.create_collection(uuid4().hex, embedding_function=Words()))

        return self.run(steps())

    def put(self, store, key, text):
        return store.upsert(key, documents=text, metadatas={"kind": "fact"})

    def get(self, store, key):
        def steps():
            return next(iter((yield store.get(key))["documents"]), None)

        return self.run(steps())

    def search(self, store, words):
        def steps():
            return (yield store.query(query_texts=words))["documents"][0]

        return self.run(steps())

    def delete(self, store, key):
        return store.delete([key])

    def misuse(self, store):
        return store.upsert("x", embeddings=[1.0, 2.0])

    def dump(self, store):
        def steps():
            held = yield store.get(include=["documents", "metadatas", "uris", "embeddings"])
            return {**held, "embeddings": held["embeddings"].tolist()}

        return self.run(steps())

    def failing(self, store):
        return patch.object(store._client, "_upsert", side_effect=ValueError("no"))


class AsyncChromaDriver(ChromaDriver):
    needs = ("chroma_port",)
    run = staticmethod(arun)

    def connect(self):
        return chromadb.AsyncHttpClient("127.0.0.1", self.fixture("chroma_port"))

    async def put(self, store, key, text):
        return await super().put(store, key, text)


DRIVERS = ChromaDriver, AsyncChromaDriver
