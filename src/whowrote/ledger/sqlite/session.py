"""Runs the shared SQL on SQLite."""

import math
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from types import NoneType
from typing import TYPE_CHECKING

import msgspec

from whowrote.ledger.database import Row
from whowrote.ledger.savepoints import savepoint
from whowrote.ledger.sqlite import segments, text_blocks, text_search
from whowrote.ledger.sqlite.spool import Take
from whowrote.rules.accents import unaccented
from whowrote.rules.lazy import lazy

if TYPE_CHECKING:
    from whowrote.ledger.sqlite.text_words import WordSearch
    from whowrote.rules.relevance import Term

#: Filing adds to these tables and seldom reads them. Their new rows wait until they are needed, and
#: go in together, so that a page is changed while it is in the cache, and is written out only once.
_DEFERRED = "turns", "writes", "names", "sessions"
_MOST_DEFERRED = 30_000
_needs_deferred = lru_cache(maxsize=512)(
    re.compile(rf"(?:FROM|JOIN|UPDATE)\s+(?:{'|'.join(_DEFERRED)})\b").search
)


def bind_quickly() -> None:
    """Spare `sqlite3` a slow search for an adapter at each None. This affects the whole process."""
    sqlite3.register_adapter(NoneType, lambda _: None)


class SqliteSession:
    is_shredding = False
    reads_text_from_log = True

    def __init__(self, connection: sqlite3.Connection, take: Take = lambda _: iter(())) -> None:
        self._connection, self._take = connection, take
        self._deferred: dict[tuple[str, str], list[Row]] = {}  # by table and columns

    def run(self, sql: str, *parameters: object) -> list[Row]:
        if self._deferred and _needs_deferred(sql):
            self.flush()
        if segments.is_segmented(sql):
            sql = segments.in_segments(sql, self._segments)
        if "(?*)" in sql:
            sql = sql.replace("(?*)", "(SELECT value FROM json_each(?))")
            parameters = tuple(
                msgspec.json.encode(p).decode() if isinstance(p, list) else p for p in parameters
            )
        return self._connection.execute(sql, parameters).fetchall()

    def each(self, sql: str, parameters: Sequence[Row]) -> list[list[Row]]:
        if parameters and self._deferred and _needs_deferred(sql):
            self.flush()
        if parameters and segments.is_segmented(sql):
            among = self._segments
            if len(among) > 2 and segments.is_about_reads_since(sql):
                among = segments.with_reads_since(self, min([row[1] for row in parameters]))
            sql = segments.in_segments(sql, among)
        execute = self._connection.cursor().execute
        return [execute(sql, row).fetchall() for row in parameters]

    def insert(self, table: str, columns: str, rows: Iterable[Row]) -> None:
        if table == "texts":
            text_blocks.add(self, rows)
        elif table in _DEFERRED:
            self._deferred.setdefault((table, columns), []).extend(rows)
            if sum(map(len, self._deferred.values())) > _MOST_DEFERRED:
                self.flush()
        else:
            self._insert(table, columns, rows)

    def flush(self) -> None:
        """Insert the rows that were deferred. Call this before a commit."""
        deferred, self._deferred = self._deferred, {}
        for table, columns in sorted(deferred, key=lambda key: _DEFERRED.index(key[0])):
            rows = deferred[table, columns]
            if table != "turns":  # its rows are kept in order of arrival
                rows.sort(key=itemgetter(0))
            self._insert(table, columns, rows)

    def _insert(self, table: str, columns: str, rows: Iterable[Row]) -> None:
        values = "?" + ", ?" * columns.count(",")
        if table in segments.TABLES:
            if not (rows := list(rows)):
                return
            segments.count_in(self, newest := self._segments[-1], table, columns, rows)
            columns, values = f"segment, {columns}", f"{newest}, {values}"
        sql = f"INSERT INTO {table} ({columns}) VALUES ({values}) ON CONFLICT DO NOTHING"
        self._connection.executemany(sql, rows)

    @lazy
    def _segments(self) -> tuple[int, ...]:
        return segments.listed(self)

    def delete(self, table: str, columns: str, keys: Sequence[Row]) -> None:
        condition = " AND ".join(f"{name} = ?" for name in columns.split(", "))
        self.each(f"DELETE FROM {table} WHERE {condition}", keys)

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        self.flush()
        with savepoint(self, (sqlite3.Error,), (sqlite3.DataError, sqlite3.IntegrityError)):
            try:
                yield
                self.flush()
            finally:
                self._deferred = {}

    def unspool(self, events: float = math.inf) -> bool:
        before = self._connection.total_changes
        self.insert("inbox", "size, body", self._take(events))
        return self._connection.total_changes > before

    def advance_serial(self, table: str, column: str) -> None:
        """Do nothing, as SQLite advances a serial column by itself."""

    def find_text(self, needle: str, limit: int) -> Iterable[Row]:
        return islice(text_search.find(self, needle), limit)

    def texts_with(self, groups: Sequence[Sequence["Term"]], limit: int) -> list[int]:
        return self._by_word.holding(groups, limit)

    @lazy
    def _by_word(self) -> "WordSearch":
        from whowrote.ledger.sqlite.text_words import WordSearch  # ingest needs no stemmer

        return WordSearch(self)

    def unindexed_texts_with(self, spellings: Sequence[str]) -> Iterable[Row]:
        rows = text_search.unindexed(self)
        return (row for row in rows if any(map(unaccented(row[3]).__contains__, spellings)))

    def texts_numbered(self, ids: list[int], *, only_short: bool = False) -> list[Row]:
        return text_blocks.numbered(self, ids, only_short=only_short)

    def read_text(self, after: int, limit: int) -> list[Row]:
        return list(islice(text_blocks.rows_after(self, after), limit))

    def count_text(self) -> int:
        return text_blocks.count(self)

    def forget_text(self, ids: list[int]) -> None:
        text_search.forget(self, ids)

    def clear_text(self) -> None:
        text_search.clear(self)

    def shred(self) -> None:
        self.is_shredding = True
        self.run("PRAGMA secure_delete = ON")
