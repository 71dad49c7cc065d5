"""The ledger's tables as the migrations define them, so that no list of them is kept by hand."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from typing import NamedTuple

from whowrote.ledger import schema
from whowrote.ledger.database import Row, Session
from whowrote.ledger.removal.retention import names_after
from whowrote.ledger.sqlite.database import TYPES
from whowrote.ledger.sqlite.session import SqliteSession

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
        last: Row = ()
        limit = 8
        while True:
            with read() as session:
                page = self.page(session, last, limit)
            yield from page
            if len(page) < limit:
                return
            last = page[-1][: len(self.key)]
            fitting = limit * PAGE_BYTES // sum(map(weight, page))
            limit = max(1, min(fitting, 8 * limit, PAGE_ROWS))

    def page(self, session: Session, last: Row, limit: int) -> list[Row]:
        key = ", ".join(self.key)
        after = f"WHERE ({key}) > ({', '.join('?' * len(last))})" if last else ""
        sql = f"SELECT {self.columns} FROM {self.name} {after} ORDER BY {key} LIMIT ?"
        return session.run(sql, *last, limit)

    def size(self, session: Session) -> int:
        return int(session.run(f"SELECT COUNT(*) FROM {self.name}")[0][0])

    def update(self, session: Session, rows: list[Row]) -> None:
        width, settings = len(self.key), ", ".join(f"{column} = ?" for column in self.rest)
        sql = f"UPDATE {self.name} SET {settings} WHERE {self.has_key}"
        session.each(sql, [row[width:] + row[:width] for row in rows])

    def delete(self, session: Session, keys: list[Row]) -> None:
        session.delete(self.name, ", ".join(self.key), keys)


class _Texts(Table):
    """The table `texts`, which each engine stores in its own way."""

    def page(self, session: Session, last: Row, limit: int) -> list[Row]:
        rows = session.read_text(last[0] if last else 0, limit)
        return [(*row[:3], str(row[3])) for row in rows]  # a `LoggedText` cannot be stored

    def size(self, session: Session) -> int:
        return session.count_text()

    def update(self, session: Session, rows: list[Row]) -> None:
        self.delete(session, rows)
        session.insert(self.name, self.columns, rows)

    def delete(self, session: Session, keys: list[Row]) -> None:
        session.forget_text([key[0] for key in keys])


class _Names(Table):
    """The table `names`, which needs its own way of paging.

    On SQLite, a name has a row in each of its segments until they are merged.
    """

    def page(self, session: Session, last: Row, limit: int) -> list[Row]:
        sql = "SELECT name, MIN(trace) FROM names WHERE name IN (?*) GROUP BY 1 ORDER BY 1"
        return session.run(sql, names_after(session, last[0] if last else "", limit))

    def size(self, session: Session) -> int:
        return int(session.run("SELECT COUNT(DISTINCT name) FROM names")[0][0])


def weight(row: Row) -> int:
    return 8 * len(row) + sum([len(value) for value in row if isinstance(value, bytes | str)])


def all_tables() -> list[Table]:
    """Return the tables in the order they were made, so each comes after any that it refers to."""
    with closing(sqlite3.connect(":memory:")) as connection:
        session = SqliteSession(connection)
        schema.migrate(session, 0, TYPES)
        made = session.run(
            "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
            " ORDER BY rowid"
        )
        return [_describe(session, name, sql) for name, sql in made]


def _describe(session: Session, name: str, sql: str) -> Table:
    columns = session.run("SELECT name, pk FROM pragma_table_info(?) ORDER BY pk, cid", name)
    key = tuple(column for column, place in columns if place)
    if not key:
        raise RuntimeError(f"A bug in whowrote: the table {name} has no primary key to page by.")
    rest = tuple(column for column, place in columns if not place)
    kind = {"texts": _Texts, "names": _Names}.get(name, Table)
    return kind(name, key, rest, TYPES["serial"] in sql)
