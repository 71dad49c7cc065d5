"""The ledger's tables as the migrations define them, so that no list of them is kept by hand."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from typing import NamedTuple

from whowrote.ledger import schema, sqlite_text
from whowrote.ledger.database import Row, Session
from whowrote.ledger.sqlite import TYPES, SqliteSession

PAGE_BYTES = 4 << 20
PAGE_ROWS = 5000


class Table(NamedTuple):
    name: str
    key: tuple[str, ...]
    rest: tuple[str, ...]
    is_serial: bool

    @property
    def columns(self) -> str:
        return ", ".join(self.key + self.rest)

    @property
    def has_key(self) -> str:
        return " AND ".join(f"{column} = ?" for column in self.key)

    def rows(self, read: Callable[[], AbstractContextManager[Session]]) -> Iterator[Row]:
        """Yield every row in the order of its key, which is the same on all engines."""
        key = ", ".join(self.key)
        last: Row = ()
        limit = 8
        while True:
            after = f"WHERE ({key}) > ({', '.join('?' * len(last))})" if last else ""
            with read() as session:
                sql = f"SELECT {self.columns} FROM {self.name} {after} ORDER BY {key} LIMIT ?"
                page = session.run(sql, *last, limit)
            if self.name == "texts":
                page = [(*row[:-1], sqlite_text.unpack(row[-1])) for row in page]
            yield from page
            if len(page) < limit:
                return
            last = page[-1][: len(self.key)]
            fitting = limit * PAGE_BYTES // sum(map(weight, page))
            limit = max(1, min(fitting, 8 * limit, PAGE_ROWS))


def weight(row: Row) -> int:
    return 8 * len(row) + sum([len(value) for value in row if isinstance(value, bytes | str)])


def all_tables() -> list[Table]:
    """Return them in the order of their making, so each comes after any that it refers to."""
    with closing(sqlite3.connect(":memory:")) as connection:
        session = SqliteSession(connection)
        schema.migrate(session, 0, TYPES)
        made = session.run(
            "SELECT name, sql FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
            " ORDER BY rowid"
        )
        return [_describe(session, name, sql) for name, sql in made]


def _describe(session: Session, name: str, sql: str) -> Table:
    columns = session.run("SELECT name, pk FROM pragma_table_info(?) ORDER BY pk, cid", name)
    key = tuple(column for column, place in columns if place)
    if not key:
        raise RuntimeError(f"the table {name} needs a primary key, for its rows to be paged by")
    rest = tuple(column for column, place in columns if not place)
    return Table(name, key, rest, TYPES["serial"] in sql)
