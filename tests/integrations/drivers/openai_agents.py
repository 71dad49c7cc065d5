import sqlite3
from contextlib import closing, contextmanager

from agents import SQLiteSession

import whowrote
from whowrote.testing import Driver


class Sessions:
    """One database. Each of the suite's records is a session that holds one message."""

    def __init__(self, path, stack, options=None):
        self.path, self.stack, self.options, self._open = path, stack, options, {}
        self["a"]  # makes the tables

    def __getitem__(self, key):
        if key not in self._open:
            session = self.stack.enter_context(closing(SQLiteSession(key, self.path)))
            is_watched = self.options is not None
            self._open[key] = whowrote.watch(session, **self.options) if is_watched else session
        return self._open[key]

    def sql(self, statement):
        with closing(sqlite3.connect(self.path)) as database, database:
            return database.execute(statement).fetchall()


class SQLiteSessionDriver(Driver):
    def open(self):
        return Sessions(self.new_path(), self.stack)

    def watch(self, store, **options):
        if store.options is not None:
            whowrote.watch(store["a"])
            return store
        watched = Sessions(store.path, self.stack, options)
        watched.__whowrote__ = watched["a"].__whowrote__
        return watched

    async def put(self, store, key, text):
        await store[key].clear_session()
        return await store[key].add_items([{"role": "user", "content": text}])

    async def get(self, store, key):
        return next((item["content"] for item in await store[key].get_items()), None)

    async def search(self, store, words):
        keys = store.sql("SELECT session_id FROM agent_messages ORDER BY id")
        return [await self.get(store, key) for (key,) in keys]

    async def delete(self, store, key):
        return await store[key].pop_item()

    async def misuse(self, store):
        await store["a"].add_items([{"role": "user", "content": {"a set"}}])

    def dump(self, store):
        return store.sql("SELECT id, session_id, message_data FROM agent_messages")

    @contextmanager
    def failing(self, store):
        store.sql(
            "CREATE TRIGGER full BEFORE INSERT ON agent_messages "
            "BEGIN SELECT RAISE(ABORT, 'no room'); END"
        )
        try:
            yield
        finally:
            store.sql("DROP TRIGGER full")


DRIVERS = [SQLiteSessionDriver]
