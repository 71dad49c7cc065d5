"""An error or a hidden row is not absence, and a listing is whole or raises."""

import asyncio
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import chromadb
import mem0
import psycopg
import pytest
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore
from langgraph.store.sqlite import SqliteStore
from qdrant_client import QdrantClient, models

import whowrote
from tests.integrations.drivers.mem0 import config
from whowrote.errors import WhowroteError
from whowrote.integrations.common import paging
from whowrote.integrations.mem0 import records
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import memory_of

pytestmark = pytest.mark.usefixtures("home")
KEYS = [str(number) for number in range(10)]


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(paging, "PAGE", 3)
    monkeypatch.setattr(records, "FIRST_LIMIT", 3)


def access_to(store):
    return memory_of(whowrote.watch(store)).access


def keys_in(store):
    return sorted(key for _, key, _ in access_to(store).records())


class SearchEngine(BaseHTTPRequestHandler):
    """As much of Elasticsearch as mem0 uses here. It lists at most five documents at once."""

    def respond(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
        status, reply = self.server.failure or self.reply_to(self.path, body)
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("X-Elastic-Product", "Elasticsearch")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond

    def reply_to(self, path, body):
        hits = [{"_id": key, "_source": {"metadata": {"data": f"Fact {key}"}}} for key in KEYS]
        if "/_doc/" in path:
            found = [hit for hit in hits if path.endswith(f"/{hit['_id']}")]
            return (200, found[0]) if found else (404, {"found": False})
        if "scroll" in path and self.command != "DELETE":
            start, shards = int(body.get("scroll_id", 0)), {"total": 1, "successful": 1}
            page = {"hits": hits[start : start + 4]}
            return 200, {"_scroll_id": str(start + 4), "_shards": shards, "hits": page}
        if body.get("size", 0) > 5:
            return 400, {"error": "Result window is too large"}
        return 200, {"hits": {"hits": hits[: body.get("size")]}}

    def log_message(self, *_):
        pass


@pytest.fixture
def elastic(model, tmp_path):
    pytest.importorskip("elasticsearch")
    with ThreadingHTTPServer(("127.0.0.1", 0), SearchEngine) as server:
        server.failure = None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = {"host": "http://127.0.0.1", "port": server.server_port, "use_ssl": False}
        store = {"provider": "elasticsearch", "config": {**address, "user": "u", "password": "p"}}
        memory = mem0.Memory.from_config(config(model, tmp_path / "mem0") | {"vector_store": store})
        yield SimpleNamespace(server=server, memory=memory)
        server.shutdown()


@pytest.mark.parametrize(
    "failure", [(500, {"error": "down"}), (404, {"error": {"type": "index_not_found_exception"}})]
)
def test_an_error_that_mem0_swallows_is_raised(elastic, failure, caplog):
    access = access_to(elastic.memory)
    assert access.get("", "1") == {"memory": "Fact 1"}
    assert access.get("", "never") is MISSING
    elastic.server.failure = failure
    with pytest.raises(Exception, match=str(failure[0])):
        access.get("", "1")
    with pytest.raises(Exception, match=str(failure[0])):
        access.delete("", "1")
    with caplog.at_level(logging.ERROR):  # the application's own calls are as they were
        assert elastic.memory.get("1") is None
    assert "Elasticsearch" in caplog.text


def test_elasticsearch_is_listed_beyond_its_window(elastic):
    assert keys_in(elastic.memory) == KEYS


@pytest.mark.parametrize("backend", ["qdrant", "chroma"])
def test_mem0_is_listed_in_pages(model, tmp_path, backend):
    memory = mem0.Memory.from_config(config(model, tmp_path / "mem0", backend))
    added = [memory.add(key, user_id=key, infer=False)["results"][0]["id"] for key in KEYS]
    assert keys_in(memory) == sorted(added)


def test_chroma_and_qdrant_are_listed_in_pages(tmp_path):
    chroma, qdrant = chromadb.PersistentClient(tmp_path / "chroma"), QdrantClient(":memory:")
    for name in ("one", "two", "three", "four"):
        chroma.create_collection(name).add(KEYS, [[1.0]] * len(KEYS))
        qdrant.create_collection(name, {})
        qdrant.upsert(name, [models.PointStruct(id=int(key), vector={}) for key in KEYS])
    assert keys_in(chroma) == keys_in(qdrant) == sorted(KEYS * 4)


def test_an_expired_row_is_seen_and_can_be_deleted(postgres_url):
    with PostgresStore.from_conn_string(postgres_url, ttl={"omit_expired": True}) as store:
        store.setup()
        for key in KEYS:
            store.put(("users", key), key, {"text": key})
        store.conn.execute("UPDATE store SET expires_at = now() - interval '1 day' WHERE key < '5'")
        assert store.get(("users", "1"), "1") is None
        access = access_to(store)
        assert access.get("users.1", "1") == {"text": "1"}
        assert keys_in(store) == KEYS
        access.delete("users.1", "1")
        assert access.get("users.1", "1") is MISSING


async def test_an_async_store_shows_its_expired_rows_too(postgres_url):
    opening = AsyncPostgresStore.from_conn_string(postgres_url, ttl={"omit_expired": True})
    async with opening as store:
        await store.setup()
        await store.aput(("users",), "1", {"text": "1"})
        with psycopg.connect(postgres_url) as connection:
            connection.execute("UPDATE store SET expires_at = now() - interval '1 day'")
        assert await asyncio.to_thread(keys_in, store) == ["1"]


def test_sqlite_is_listed_in_pages():
    with SqliteStore.from_conn_string(":memory:") as store:
        for key in KEYS:
            store.put(("users", str(int(key) % 3)), key, {"text": key})
        assert keys_in(store) == KEYS


class CappedStore(BaseStore):
    """Another author's store, which gives at most two items whatever the limit."""

    def __init__(self, before_each_page):
        self.inner, self._before_each_page = InMemoryStore(), before_each_page
        for key in KEYS:
            self.inner.put(("users",), key, {})

    def batch(self, ops):
        self._before_each_page(self.inner, ops[0].offset)
        return [found[:2] for found in self.inner.batch(ops)]

    abatch = None


def test_another_store_is_listed_whole_though_a_deletion_shifts_its_pages():
    def delete_once(store, offset):
        if offset == 4:
            store.delete(("users",), "0")

    assert keys_in(CappedStore(delete_once)) == KEYS


def test_a_store_whose_order_never_settles_raises():
    def rotate(store, offset):
        [first] = store.search((), limit=1)
        store.delete(first.namespace, first.key)
        store.put(first.namespace, first.key, {})

    with pytest.raises(WhowroteError, match="order kept changing"):
        keys_in(CappedStore(rotate))
