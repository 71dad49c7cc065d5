"""Runs the shared SQL on PostgreSQL, with many rows in each round trip."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from itertools import islice
from typing import Any

from psycopg import errors

from whowrote.ledger.database import Row, seconds_left
from whowrote.ledger.postgres import citus, text_words
from whowrote.ledger.postgres.pool import Connection
from whowrote.ledger.savepoints import savepoint
from whowrote.rules.accents import with_any_accents
from whowrote.rules.pasted import Needle
from whowrote.rules.relevance import Term

_BULK_ROWS = 5000
_FEW = 8  # up to here, a statement for each row is as quick as one for all
_TEXT_STEP = 200
_SHORT_TEXT = 10_000
_TEXTS = "SELECT id, trace, began, body FROM texts"
_NEEDLE_CHARACTERS = 1000  # the server refuses a regular expression that is too complex
_ARRAYS = {str: "text[]", int: "bigint[]", bytes: "bytea[]", float: "float8[]"}


@lru_cache(maxsize=512)
def _translate(sql: str) -> Any:
    """Convert SQLite's parameter marks to psycopg's. Nothing else in the SQL differs."""
    sql = sql.replace("%", "%%").replace("NOT IN (?*)", "<> ALL(?)")
    return sql.replace("IN (?*)", "= ANY(?)").replace("?", "%s")


class _GivenRows:
    """Rows of parameters as a table named `given`, sent as one array for each column."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.arrays: list[list[Any]] = []
        self.columns: list[str] = []
        casts, names = [], []
        for number, values in enumerate(zip(*rows, strict=True)):
            sample = next((value for value in values if value is not None), None)
            if sample is None:  # an array would need a type, and a bare NULL does not
                self.columns.append("NULL")
                continue
            self.arrays.append(list(values))
            self.columns.append(f"given._{number}")
            kind = next(array for type, array in _ARRAYS.items() if isinstance(sample, type))
            casts.append(f"%b::{kind}")
            names.append(f"_{number}")
        self.sql = f"unnest({', '.join(casts)}) WITH ORDINALITY given({', '.join(names)}, _row)"

    def put_into(self, sql: str) -> str:
        """Return the statement with a column of this table in place of each parameter."""
        pieces = zip(sql.replace("%", "%%").split("?"), [*self.columns, ""], strict=True)
        return "".join(piece + column for piece, column in pieces)


class PostgresSession:
    reads_text_from_log = False

    def __init__(self, connection: Connection, *, is_sharded: bool = False) -> None:
        self._connection, self._is_sharded = connection, is_sharded

    def _execute(self, sql: Any, parameters: Sequence[object]) -> list[Row]:
        cursor = self._connection.execute(sql, parameters, binary=True)
        return cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else []

    def send(self, statements: Any) -> None:
        """Run statements in one message, so that this process cannot hang between them."""
        self._connection.execute(statements)

    def run(self, sql: str, *parameters: object) -> list[Row]:
        return self._execute(_translate(sql), parameters)

    def each(self, sql: str, parameters: Sequence[Row]) -> list[list[Row]]:
        if len(parameters) > _FEW and sql.startswith("SELECT") and "(?*)" not in sql:
            if not (self._is_sharded and citus.reads_shards(sql)):
                return self._select_all(sql, parameters)
            if table := citus.table_looked_up(sql, parameters):
                return self._select_by_shard(table, sql, parameters)
        if len(parameters) < 2:
            return [self.run(sql, *row) for row in parameters]
        cursor = self._connection.cursor(binary=True)
        cursor.executemany(_translate(sql), parameters, returning=True)
        results = []
        for _ in parameters:
            results.append(cursor.fetchall() if cursor.pgresult and cursor.pgresult.nfields else [])
            cursor.nextset()
        return results

    def _select_all(
        self, sql: str, parameters: Sequence[Row], start: str = "", *values: object
    ) -> list[list[Row]]:
        """Run a query for each row of parameters in one round trip.

        `OFFSET 0` makes the server run it for each row in turn, and so keep its order.
        """
        results: list[list[Row]] = []
        for rows in _slices(parameters):
            given, own = _GivenRows(rows), [list[Row]() for _ in rows]
            for row in self._execute(
                f"{start} SELECT given._row, found.* FROM {given.sql},"
                f" LATERAL (SELECT * FROM ({given.put_into(sql)}) own OFFSET 0) found",
                [*values, *given.arrays],
            ):
                own[row[0] - 1].append(row[1:])
            results += own
        return results

    def _select_by_shard(self, table: str, sql: str, parameters: Sequence[Row]) -> list[list[Row]]:
        """Run a query for each row of parameters, one shard at a time.

        A `WITH` clause makes the table's name stand for the part with that shard's keys.
        """
        part = f"SELECT * FROM {table} WHERE {citus.has_keys(table)}"
        start, found = f"WITH {table} AS NOT MATERIALIZED ({part})", dict[Row, list[Row]]()
        for rows in citus.by_shard(self, table, parameters):
            keys = [row[0] for row in rows]
            found.update(zip(rows, self._select_all(sql, rows, start, keys), strict=True))
        return [found[row] for row in parameters]

    def delete(self, table: str, columns: str, keys: Sequence[Row]) -> None:
        names = columns.split(", ")
        condition = " AND ".join(f"{name} = ?" for name in names)
        is_sharded = self._is_sharded and table in citus.SHARDED_BY
        if len(keys) <= _FEW or (is_sharded and not citus.is_text_key(table, names[0], keys[0][0])):
            self.each(f"DELETE FROM {table} WHERE {condition}", keys)
            return
        for own in citus.by_shard(self, table, keys) if is_sharded else [keys]:
            for rows in _slices(own):
                given = _GivenRows(rows)
                sql = f"DELETE FROM {table} USING {given.sql} WHERE {given.put_into(condition)}"
                if is_sharded:
                    sql += f" AND {citus.has_keys(table)}"
                    given.arrays.append([row[0] for row in rows])
                self._execute(sql, given.arrays)

    def insert(self, table: str, columns: str, rows: Iterable[Row]) -> None:
        """Insert rows as arrays.

        `COPY` cannot skip a taken key, and no time-out ends a hung one.
        """
        for given in map(_GivenRows, _slices(rows)):
            self._execute(
                f"INSERT INTO {table} ({columns}) SELECT {', '.join(given.columns)}"
                f" FROM {given.sql} ON CONFLICT DO NOTHING",
                given.arrays,
            )

    def savepoint(self) -> AbstractContextManager[None]:
        about_values = errors.DataError, errors.IntegrityError, errors.ProgramLimitExceeded
        return savepoint(self, (errors.Error,), about_values)

    def unspool(self, events: float = 0) -> bool:
        """Do nothing, as appends never wait on PostgreSQL and so none is spooled."""
        return False

    def advance_serial(self, table: str, column: str) -> None:
        self.run(
            f"SELECT setval(pg_get_serial_sequence(?, ?), (SELECT MAX({column}) FROM {table}))",
            table,
            column,
        )

    def find_text(self, needle: str, limit: int) -> list[Row]:
        select = "SELECT began, trace FROM texts WHERE {} ORDER BY began, trace LIMIT ?"
        wanted = Needle(needle[:_NEEDLE_CHARACTERS])
        pieces = (re.sub(r"[\\%_]", r"\\\g<0>", piece) for piece in wanted.pieces)
        condition, values = "body LIKE ?", [f"%{'%'.join(pieces)}%"]
        if not wanted.is_exact:  # in a CASE, so that the index is asked only about the pieces
            condition += " AND CASE WHEN body ~ ? THEN true END"
            values.append(wanted.pattern)
        rows = self.run(select.format(f"indexed AND {condition}"), *values, limit)
        rows += self.run(select.format(f"NOT indexed AND {condition}"), *values, limit)
        return sorted(rows)[:limit]

    def texts_with(self, groups: Sequence[Sequence[Term]], limit: int) -> list[int]:
        return text_words.holding(self, groups, limit)

    def unindexed_texts_with(self, spellings: Sequence[str]) -> Iterator[Row]:
        holds_any = " OR ".join(["strpos(body, ?) > 0"] * len(spellings))
        if words := [with_any_accents(each) for each in spellings if each.isalpha()]:
            holds_any += " OR (octet_length(body) > length(body) AND body ~ ?)"
            spellings = [*spellings, "|".join(words)]
        sql = f"{_TEXTS} WHERE NOT indexed AND id > ? AND ({holds_any}) ORDER BY id LIMIT ?"
        after = 0
        while rows := self.run(sql, after, *spellings, _TEXT_STEP):
            yield from rows
            after = rows[-1][0]

    def texts_numbered(self, ids: list[int], *, only_short: bool = False) -> list[Row]:
        is_short = f" AND octet_length(body) < {_SHORT_TEXT}" * only_short
        return self.run(f"{_TEXTS} WHERE id IN (?*){is_short} ORDER BY id", ids)

    def read_text(self, after: int, limit: int) -> list[Row]:
        return self.run(f"{_TEXTS} WHERE id > ? ORDER BY id LIMIT ?", after, limit)

    def count_text(self) -> int:
        return int(self.run("SELECT COUNT(*) FROM texts")[0][0])

    def forget_text(self, ids: list[int]) -> None:
        if ids:
            self.run("DELETE FROM texts WHERE id IN (?*)", ids)
            text_words.remove(self, ids)

    def clear_text(self) -> None:
        for table in "texts", "text_words":
            self.run(f"DELETE FROM {table}")

    def shred(self) -> None:
        """Do nothing.

        The server keeps old rows until it vacuums them, and a client cannot wipe them.
        """

    def unindexed_text(self, limit: int) -> list[int]:
        sql = "SELECT id FROM texts WHERE NOT indexed ORDER BY id LIMIT ?"
        return [id for (id,) in self.run(sql, limit)]

    def index_text(self) -> bool:
        ids = self.unindexed_text(_TEXT_STEP)
        sql = "UPDATE texts SET indexed = true WHERE id IN (?*) RETURNING id, body"
        text_words.add(self, self.run(sql, ids))
        return len(ids) == _TEXT_STEP


class ReadingSession(PostgresSession):
    """A read transaction that checks the query's deadline.

    The server times only single statements.
    """

    def _execute(self, sql: Any, parameters: Sequence[object]) -> list[Row]:
        seconds_left(0)
        return super()._execute(sql, parameters)


def _slices(rows: Iterable[Row]) -> Iterator[list[Row]]:
    rest = iter(rows)
    while some := list(islice(rest, _BULK_ROWS)):
        yield some
