"""A ledger on PostgreSQL, which many collectors share."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from whowrote.errors import DeadlineError, LedgerError, UsageError
from whowrote.ledger import schema
from whowrote.ledger.database import Row, Session, deadline, read_meta
from whowrote.ledger.forks import gate

_TYPES = {
    "text": 'TEXT COLLATE "C"',
    "blob": "BYTEA",
    "serial": "BIGSERIAL PRIMARY KEY",
    "integer_key": "BIGINT PRIMARY KEY",
    "clustered": "",
}
_EXCLUSIVE = 0x77686F77726F7465  # the advisory lock's key


@lru_cache(maxsize=512)
def _translate(sql: str) -> Any:
    return sql.replace("%", "%%").replace("IN (?*)", "= ANY(?)").replace("?", "%s")


class PostgresSession:
    def __init__(self, connection: psycopg.Connection[Row]) -> None:
        self._connection = connection

    def run(self, sql: str, *parameters: object) -> list[Row]:
        cursor = self._connection.execute(_translate(sql), parameters)
        return cursor.fetchall() if cursor.description else []

    def each(self, sql: str, parameters: Sequence[Row]) -> list[list[Row]]:
        if not parameters:
            return []
        cursor = self._connection.cursor()
        cursor.executemany(_translate(sql), parameters, returning=True)
        results = [cursor.fetchall() if cursor.description else []]
        while cursor.nextset():
            results.append(cursor.fetchall() if cursor.description else [])
        return results

    def insert(self, table: str, columns: str, rows: Iterable[Row]) -> None:
        marks = "?" + ", ?" * columns.count(",")
        sql = f"INSERT INTO {table} ({columns}) VALUES ({marks}) ON CONFLICT DO NOTHING"
        self._connection.cursor().executemany(_translate(sql), list(rows))

    def find_text(self, needle: str) -> list[Row]:
        return self.run("SELECT trace, began FROM texts WHERE strpos(body, ?) > 0", needle)

    def forget_text(self, ids: list[int]) -> None:
        self.run("DELETE FROM texts WHERE id IN (?*)", ids)


class PostgresDatabase:
    def __init__(self, url: str, *, create: bool) -> None:
        try:
            parts = conninfo_to_dict(url)
        except psycopg.Error:  # its message may quote the password
            raise UsageError("The ledger's postgresql:// URL is malformed.") from None
        self.name = f"postgresql://{parts.get('host', '')}/{parts.get('dbname', '')}"
        self._url = url
        self._idle: list[psycopg.Connection[Row]] = []
        gate.databases.add(self)
        with self.read() as session:
            version = self._version(session)
        if not version and not create:
            raise LedgerError(f"There is no ledger in {self.name} yet. Send it some evidence.")
        if not schema.is_current(version, self.name):
            with self.write() as session:
                version = self._version(session)
                if not schema.is_current(version, self.name):
                    schema.migrate(session, version, _TYPES)

    def _version(self, session: Session) -> int:
        tables = "SELECT 1 FROM pg_tables WHERE tablename = 'meta' AND schemaname = current_schema"
        return int(read_meta(session, "version") or 0) if session.run(tables) else 0

    @contextmanager
    def _transaction(self, begin: Any) -> Iterator[PostgresSession]:
        with gate.entered():
            connection = None
            try:
                try:
                    connection = self._idle.pop()
                except IndexError:
                    connection = psycopg.connect(self._url, autocommit=True)
                connection.execute(begin, prepare=False)
                yield PostgresSession(connection)
                connection.commit()
            except BaseException as error:
                if connection is not None:
                    connection.close()
                if isinstance(error, psycopg.errors.QueryCanceled):
                    raise DeadlineError("The query ran past its deadline. Narrow it.") from error
                if isinstance(error, psycopg.Error):
                    cause = " ".join(str(error).split())
                    raise LedgerError(f"The ledger {self.name} cannot be used: {cause}") from error
                raise
            self._idle.append(connection)

    @contextmanager
    def read(self) -> Iterator[PostgresSession]:
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        if (limit := deadline.get()) is not None:
            begin += (
                f"; SET LOCAL statement_timeout = {max(1, int((limit - time.monotonic()) * 1e3))}"
            )
        with self._transaction(begin) as session:
            yield session

    @contextmanager
    def write(self, *, exclusive: bool = True) -> Iterator[PostgresSession]:
        lock = f"; SELECT pg_advisory_xact_lock({_EXCLUSIVE})" if exclusive else ""
        with self._transaction(f"BEGIN{lock}") as session:
            yield session

    def index_text(self) -> bool:
        return False

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
