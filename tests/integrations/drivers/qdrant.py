from contextlib import contextmanager
from unittest.mock import patch
from zlib import crc32

from qdrant_client import AsyncQdrantClient, QdrantClient, models

from tests.support.qdrant_server import qdrant_server
from tests.support.scripted_model import DIMENSIONS, embed
from whowrote.integrations.common.steps import arun, run
from whowrote.testing import Driver

NOTES = "notes"
VECTORS = models.VectorParams(size=DIMENSIONS, distance=models.Distance.COSINE)


def _id(key):
    return crc32(key.encode())


class QdrantDriver(Driver):
    threads = False  # local mode takes no locks
    run = staticmethod(run)

    def connect(self):
        return QdrantClient(":memory:")

    def open(self):
        def steps():
            client = self.connect()
            yield client.create_collection(NOTES, VECTORS)
            return client

        return self.run(steps())

    def put(self, store, key, text):
        point = models.PointStruct(id=_id(key), vector=embed(text), payload={"text": text})
        return store.upsert(NOTES, [point])

    def get(self, store, key):
        def steps():
            points = yield store.retrieve(NOTES, [_id(key)])
            return points[0].payload["text"] if points else None

        return self.run(steps())

    def search(self, store, words):
        def steps():
            response = yield store.query_points(NOTES, embed(words))
            return [point.payload["text"] for point in response.points]

        return self.run(steps())

    def delete(self, store, key):
        return store.delete(NOTES, [_id(key)])

    def misuse(self, store):
        return store.upsert("absent", [models.PointStruct(id=1, vector=[1.0])])

    def dump(self, store):
        return store.scroll(NOTES, with_vectors=True)

    def failing(self, store):
        return patch.object(
            store._client.collections[NOTES], "upsert", side_effect=ValueError("no")
        )


class AsyncQdrantDriver(QdrantDriver):
    run = staticmethod(arun)

    def connect(self):
        return AsyncQdrantClient(":memory:")

    async def put(self, store, key, text):
        return await super().put(store, key, text)


class AsyncRemoteQdrantDriver(AsyncQdrantDriver):
    def connect(self):
        server = self.stack.enter_context(qdrant_server())
        client = AsyncQdrantClient(**server.options)
        self.stack.push_async_callback(client.close)
        client.server = server
        return client

    @contextmanager
    def failing(self, store):
        store.server.failure = 400
        yield
        store.server.failure = None


DRIVERS = QdrantDriver, AsyncQdrantDriver, AsyncRemoteQdrantDriver
