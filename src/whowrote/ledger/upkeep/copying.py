"""Copies a ledger, as of one moment, to another engine or place.

Both sides are walked in the order of their keys, and only what differs is written. So a copy that
was interrupted is resumed by running it again, however the source has changed since.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from whowrote.errors import LedgerError, UsageError
from whowrote.evidence.ids import mint
from whowrote.ledger.database import Database, Row, Session, read_meta, write_meta
from whowrote.ledger.intake import unspool
from whowrote.ledger.schema import COPYING
from whowrote.ledger.upkeep.tables import PAGE_BYTES, PAGE_ROWS, Table, all_tables, weight

#: Given a stage's name and its count of rows, gives a function that reports some more as done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
#: The source's row and the target's for one key. The side that lacks the key has None.
Pair = tuple[Row | None, Row | None]

_NOT_COPIED = {COPYING, "indexed_text"}  # rows of `meta` that describe one database


def _quietly(_stage: str, _rows: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda _: None)


class Copy:
    """Copies a ledger.

    After `run`, `rows` has each table's count, and `written` how many changed.
    """

    def __init__(self, source: Database, target: Database, progress: Progress = _quietly) -> None:
        self._source, self._target, self._progress = source, target, progress
        self._tables = all_tables()
        self._claim = mint()
        self.rows: dict[str, int] = {}
        self.written = 0

    def run(self) -> None:
        if self._source.name == self._target.name:
            raise UsageError(f"{self._source.name} is both the source and the target.")
        unspool(self._source)
        with self._source.read() as self._snapshot:
            self.rows = {table.name: _count(self._snapshot, table) for table in self._tables}
            if self._claim_target():
                self._transfer()
                if table := self._first_unlike():
                    raise LedgerError(
                        f"The copy in {self._target.name} differs from its source in the table "
                        f"{table}. Stop whatever else writes to the copy, and run this again."
                    )
                self._release_target()
            elif self._first_unlike():
                raise UsageError(
                    f"{self._target.name} is a ledger that has been used, and is left as it is. "
                    "Copy to a new file, database or schema."
                )

    def _claim_target(self) -> bool:
        """Mark the target as this copy's, unless it is in use.

        Even an empty ledger is in use once anything has opened it, as a collector may yet write to
        it.
        """
        with self._target.write() as session:
            if read_meta(session, COPYING) is None and (
                session.run("SELECT 1 FROM meta WHERE name <> 'format'")
                or any(_has_rows(session, table) for table in self._tables if table.name != "meta")
            ):
                return False
            write_meta(session, COPYING, self._claim)
            return True

    @contextmanager
    def _write(self) -> Iterator[Session]:
        with self._target.write() as session:
            if read_meta(session, COPYING) != self._claim:
                raise LedgerError(f"A later `whowrote copy` has taken over {self._target.name}.")
            yield session

    def _release_target(self) -> None:
        with self._write() as session:
            for table in self._tables:
                if table.is_serial:
                    session.advance_serial(table.name, table.key[0])
            session.run("DELETE FROM meta WHERE name = ?", COPYING)

    def _transfer(self) -> None:
        with_surplus = []
        with self._progress("Copying", sum(self.rows.values())) as advance:
            for table in self._tables:
                for page in _pages(self._pairs(table)):
                    self._put(table, [(row, old) for row, old in page if row and row != old])
                    if table not in with_surplus and any(row is None for row, _ in page):
                        with_surplus.append(table)
                    advance(sum(row is not None for row, _ in page))
        for table in reversed(with_surplus):  # rows that refer to others go first
            for page in _pages(pair for pair in self._pairs(table) if pair[0] is None):
                keys = [old[: len(table.key)] for _, old in page if old]
                with self._write() as session:
                    table.delete(session, keys)
                self.written += len(keys)

    def _put(self, table: Table, changes: list[tuple[Row, Row | None]]) -> None:
        if not changes:
            return
        with self._write() as session:
            session.insert(table.name, table.columns, [row for row, old in changes if not old])
            table.update(session, [row for row, old in changes if old])
        self.written += len(changes)

    def _first_unlike(self) -> str | None:
        """Compare every value of every row, and return the first table that differs."""
        with self._progress("Comparing", sum(self.rows.values())) as advance:
            for table in self._tables:
                alike = 0
                for page in _pages(self._pairs(table)):
                    if any(row != copied for row, copied in page):
                        return table.name
                    alike += len(page)
                    advance(len(page))
                if alike != self.rows[table.name]:
                    return table.name
        return None

    def _pairs(self, table: Table) -> Iterator[Pair]:
        width = len(table.key)
        source = _copied(table, table.rows(lambda: nullcontext(self._snapshot)))
        target = _copied(table, table.rows(self._target.read))
        old = next(target, None)
        for row in source:
            while old is not None and old[:width] < row[:width]:
                yield None, old
                old = next(target, None)
            if old is not None and old[:width] == row[:width]:
                yield row, old
                old = next(target, None)
            else:
                yield row, None
        while old is not None:
            yield None, old
            old = next(target, None)


def _copied(table: Table, rows: Iterator[Row]) -> Iterator[Row]:
    return (row for row in rows if row[0] not in _NOT_COPIED) if table.name == "meta" else rows


def _count(session: Session, table: Table) -> int:
    if table.name == "meta":
        return sum(1 for _ in _copied(table, iter(session.run("SELECT name FROM meta"))))
    return table.size(session)


def _has_rows(session: Session, table: Table) -> bool:
    return bool(table.page(session, (), 1))


def _pages(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    page, size = [], 0
    for pair in pairs:
        page.append(pair)
        size += weight(pair[0] or pair[1] or ())
        if size >= PAGE_BYTES or len(page) >= PAGE_ROWS:
            yield page
            page, size = [], 0
    if page:
        yield page
