import copy
import importlib.util
import sqlite3
from contextlib import contextmanager
from uuid import uuid4

import aiosqlite
import psycopg
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore

from tests.support.scripted_model import DIMENSIONS, embed
from whowrote.testing import Driver

NAMESPACE = ("users", "4417")
ROWS = "SELECT prefix, key, value, ttl_minutes FROM store ORDER BY 1, 2"
VECTORS = "SELECT prefix, key, field_name, embedding FROM store_vectors ORDER BY 1, 2, 3"


def index():
    return {"dims": DIMENSIONS, "embed": lambda texts: [*map(embed, texts)], "fields": ["text"]}


class InMemoryDriver(Driver):
    threads = False
    has_vectors = True

    def open(self):
        return InMemoryStore(index=index())

    def put(self, store, key, text):
        return store.put(NAMESPACE, key, {"text": text})

    def get(self, store, key):
        item = store.get(NAMESPACE, key)
        return item and item.value["text"]

    def search(self, store, words):
        return self._texts(store.search(NAMESPACE, query=words))

    def _texts(self, items):
        ranked = sorted(items, key=lambda item: (-(item.score or 0), item.key))
        return [item.value["text"] for item in ranked]

    def delete(self, store, key):
        return store.delete(NAMESPACE, key)

    def misuse(self, store):
        return store.put(("no.dots",), "a", {"text": "Refused"})

    def dump(self, store):
        items = [item for space in store._data.values() for item in space.values()]
        values = {(item.namespace, item.key): item.value for item in items}
        return copy.deepcopy((values, {k: dict(v) for k, v in store._vectors.items() if v}))

    @contextmanager
    def failing(self, store):
        def refuse(texts):
            raise ValueError("no embeddings today")

        working, store.embeddings.func = store.embeddings.func, refuse
        try:
            yield
        finally:
            store.embeddings.func = working


class Async:
    async def put(self, store, key, text):
        return await store.aput(NAMESPACE, key, {"text": text})

    async def get(self, store, key):
        item = await store.aget(NAMESPACE, key)
        return item and item.value["text"]

    async def search(self, store, words):
        return self._texts(await store.asearch(NAMESPACE, query=words))

    async def delete(self, store, key):
        return await store.adelete(NAMESPACE, key)

    async def misuse(self, store):
        return await store.aput(("no.dots",), "a", {"text": "Refused"})


class AsyncInMemoryDriver(Async, InMemoryDriver):
    pass


class SqlDriver(InMemoryDriver):
    """Looks at, and breaks, the database through a connection of its own."""

    threads = True

    def __init__(self, request):
        super().__init__(request)
        self._connections = {}

    def options(self, **given):
        vectors = {**index(), "text_fields": ["text"]}  # what SQLite calls `fields`
        return {"index": vectors if self.has_vectors else None, **given}

    def sql(self, store, statement):
        cursor = self._connections[store].execute(statement)
        return cursor.fetchall() if cursor.description else None

    def dump(self, store):
        return self.sql(store, ROWS), self.has_vectors and self.sql(store, VECTORS)

    @contextmanager
    def failing(self, store):
        self.sql(store, self.refuse)
        try:
            yield
        finally:
            self.sql(store, self.accept)


class SqliteDriver(SqlDriver):
    # Many builds of Python cannot load the extension that SQLite's vectors need.
    library = (
        importlib.import_module("pysqlite3") if importlib.util.find_spec("pysqlite3") else sqlite3
    )
    has_vectors = hasattr(library.Connection, "enable_load_extension")
    refuse = "CREATE TRIGGER no_room BEFORE INSERT ON store BEGIN SELECT RAISE(ABORT, 'full'); END"
    accept = "DROP TRIGGER no_room"

    def _connect(self, path):
        connection = self.library.connect(str(path), isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = OFF")
        self.stack.callback(connection.close)
        return connection

    def open(self, **options):
        path = self.new_path()
        store = SqliteStore(self._connect(path), **self.options(**options))
        store.setup()
        self._connections[store] = self._connect(path)
        return store


class AsyncSqliteDriver(Async, SqliteDriver):
    async def open(self, **options):
        path = self.new_path()
        inner = self._connect(path)
        connection = await self.stack.enter_async_context(aiosqlite.Connection(lambda: inner, 64))
        store = AsyncSqliteStore(connection, **self.options(**options))
        await store.setup()
        self._connections[store] = self._connect(path)
        return store


class PostgresDriver(SqlDriver):
    needs = ("postgres_url",)
    refuse = """
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'full'; END$$;
        CREATE TRIGGER no_room BEFORE INSERT ON store FOR EACH ROW EXECUTE FUNCTION refuse()"""
    accept = "DROP FUNCTION refuse CASCADE"

    def _prepare(self):
        """Each store gets a schema of its own."""
        schema = f"store_{uuid4().hex}"
        url = psycopg.conninfo.make_conninfo(
            self.fixture("postgres_url"), options=f"-c search_path={schema},public"
        )
        own = self.stack.enter_context(psycopg.connect(url, autocommit=True))
        own.execute(f"CREATE SCHEMA {schema}")
        self.stack.callback(own.execute, f"DROP SCHEMA {schema} CASCADE")
        available = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
        self.has_vectors = bool(own.execute(available).fetchone())
        if self.has_vectors:
            own.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        return url, own

    def open(self, **options):
        url, own = self._prepare()
        opening = PostgresStore.from_conn_string(url, **self.options(**options))
        store = self.stack.enter_context(opening)
        store.setup()
        self._connections[store] = own
        return store


class AsyncPostgresDriver(Async, PostgresDriver):
    async def open(self, **options):
        url, own = self._prepare()
        opening = AsyncPostgresStore.from_conn_string(url, **self.options(**options))
        store = await self.stack.enter_async_context(opening)
        await store.setup()
        self._connections[store] = own
        return store


SQL_DRIVERS = [SqliteDriver, AsyncSqliteDriver, PostgresDriver, AsyncPostgresDriver]
DRIVERS = [InMemoryDriver, AsyncInMemoryDriver, *SQL_DRIVERS]
