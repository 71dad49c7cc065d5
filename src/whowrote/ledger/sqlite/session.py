"""Runs the shared SQL on SQLite."""

import math
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import islice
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


class SqliteSession:
    is_shredding = False
    reads_text_from_log = True

    def __init__(self, connection: sqlite3.Connection, take: Take = lambda _: iter(())) -> None:
        self._connection, self._take = connection, take

    def run(self, sql: str, *parameters: object) -> list[Row]:
        if segments.is_segmented(sql):
            sql = segments.in_segments(sql, self._segments)
        if "(?*)" in sql:
            sql = sql.replace("(?*)", "(SELECT value FROM json_each(?))")
            parameters = tuple(
                msgspec.json.encode(p).decode() if isinstance(p, list) else p for p in parameters
            )
        return self._connection.execute(sql, parameters).fetchall()

    def each(self, sql: str, parameters: Sequence[Row]) -> list[list[Row]]:
        if parameters and segments.is_segmented(sql):
            among = self._segments
            if len(among) > 2 and segments.is_about_reads_since(sql):
                among = segments.with_reads_since(self, min([row[1] for row in parameters]))
            sql = segments.in_segments(sql, among)
        execute = self._connection.cursor().execute
        return [execute(sql, row).fetchall() for row in parameters]

    def insert(self, table: str, columns: str, rows: Iterable[Row]) -> None:
        if table == "texts":
            return text_blocks.add(self, rows)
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

    def savepoint(self) -> AbstractContextManager[None]:
        return savepoint(self, (sqlite3.Error,), (sqlite3.DataError, sqlite3.IntegrityError))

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
