"""Runs SQL on the connection of a LangGraph store or checkpointer, sync or async."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, TypeVar

from whowrote.integrations.common.purging import purge_sqlite
from whowrote.integrations.common.steps import Steps, arun, run, wait

T = TypeVar("T")


class SqlBackend:
    """Runs statements, written with SQLite's `?`, under the lock of the connection's owner."""

    def __init__(self, owner: Any, *, is_postgres: bool) -> None:
        self._owner, self.is_postgres = owner, is_postgres
        self._loop = getattr(owner, "loop", None)  # only the async classes have one

    def query(self, statement: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self.with_cursor(lambda cursor: self.execute(cursor, statement, parameters))

    def transaction(self, statements: Sequence[tuple[str, Sequence[object]]]) -> None:
        def steps(cursor: Any) -> Steps[None]:
            yield cursor.execute("BEGIN" if self.is_postgres else "BEGIN IMMEDIATE")
            try:
                for statement, parameters in statements:
                    yield from self.execute(cursor, statement, parameters)
                yield cursor.execute("COMMIT")
            except BaseException:
                yield (cursor.connection if self.is_postgres else self._owner.conn).rollback()
                raise

        self.with_cursor(steps)

    def execute(
        self, cursor: Any, statement: str, parameters: Sequence[object] = ()
    ) -> Steps[list[tuple[Any, ...]]]:
        if self.is_postgres:
            statement = statement.replace("?", "%s")
        yield cursor.execute(statement, parameters)
        if not statement.startswith("SELECT"):
            return []
        rows = yield cursor.fetchall()
        return [tuple(row.values() if isinstance(row, dict) else row) for row in rows]

    def with_cursor(self, steps: Callable[[Any], Steps[T]]) -> T:
        if self._loop is not None:
            return wait(self._with_async_cursor(steps), self._loop)
        owner = self._owner
        if self.is_postgres:
            with owner._cursor() as cursor:
                return run(steps(cursor))
        owner.setup()
        with owner.lock, closing(owner.conn.cursor()) as cursor:
            return run(steps(cursor))

    async def _with_async_cursor(self, steps: Callable[[Any], Steps[T]]) -> T:
        owner = self._owner
        if self.is_postgres:
            async with owner._cursor() as cursor:
                return await arun(steps(cursor))
        await owner.setup()
        async with owner.lock, owner.conn.cursor() as cursor:
            return await arun(steps(cursor))

    def purge(self) -> None:
        """Wipe deleted rows from a SQLite file. PostgreSQL offers no way to do that."""
        if not self.is_postgres:
            self.with_cursor(purge_sqlite)
