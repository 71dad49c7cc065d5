"""The rows of `texts` on SQLite, where neighbours are compressed together.

A row holds either its text, or the position of the block of the log that has its events.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple, TypeVar

from whowrote.ledger.blobs import Blob
from whowrote.ledger.database import Session
from whowrote.ledger.log.blocks import Placement, read_evidence
from whowrote.ledger.text.search import text_of

SCHEMA = (
    "DROP TABLE texts",
    """CREATE TABLE text_blocks (
        last INTEGER PRIMARY KEY, -- it holds the ids up to this one, from the block before
        began INTEGER NOT NULL, -- of its oldest row
        size INTEGER NOT NULL,
        body BLOB NOT NULL)""",
    "CREATE INDEX text_blocks_by_time ON text_blocks (began)",
)
#: Larger blocks are hardly smaller on disk, and a search unpacks one for each candidate.
BLOCK_CHARACTERS = 10_000
_WEIGHT_IN_LOG = 200  # a row whose text is in the log counts as this many characters

Text = tuple[int, str, int, str]  # id, trace, began, body
StoredText = tuple[int, str, int, str | int]
AnyText = TypeVar("AnyText", Text, StoredText)
_BLOCK = Blob(list[StoredText])


class LoggedText(str):
    """The text of a row that only names its block of the log."""


class Block(NamedTuple):
    last: int
    body: bytes

    def rows(self) -> list[StoredText]:
        return _BLOCK.load(self.body)


def with_text(session: Session, rows: Iterable[StoredText]) -> Iterator[Text]:
    for body, neighbours in groupby(rows, lambda row: row[3]):
        if isinstance(body, str):
            yield from ((id, trace, began, body) for id, trace, began, _ in neighbours)
            continue
        alike = list(neighbours)
        parts = read_evidence(session, {row[1]: Placement(0, [body]) for row in alike})
        yield from (
            (id, trace, began, LoggedText(text_of(parts[trace][0])))
            for id, trace, began, _ in alike
        )


def _next(session: Session, id: int) -> Block | None:
    found = session.run(
        "SELECT last, body FROM text_blocks WHERE last > ? ORDER BY last LIMIT 1", id
    )
    return Block(*found[0]) if found else None


def after(session: Session, id: int) -> Iterator[Block]:
    while block := _next(session, id):
        yield block
        id = block.last


def holding(session: Session, ids: Iterable[int]) -> Iterator[Block]:
    """Yield, once each, the blocks whose ranges cover these ids, which must be in rising order."""
    last = 0
    for id in ids:
        if id > last:
            if not (block := _next(session, id - 1)):
                return
            yield block
            last = block.last


def rows_after(session: Session, id: int) -> Iterator[Text]:
    rows = (row for block in after(session, id) for row in block.rows() if row[0] > id)
    return with_text(session, rows)


def numbered(session: Session, ids: list[int], *, only_short: bool) -> list[Text]:
    """Return the rows with these rising ids. A long row has a block of its own."""
    if only_short:
        sql = "SELECT size > 1 OR length(body) < ? FROM text_blocks WHERE last >= ? ORDER BY last"
        found = session.each(f"{sql} LIMIT 1", [(BLOCK_CHARACTERS // 4, id) for id in ids])
        ids = [id for id, rows in zip(ids, found, strict=True) if rows and rows[0][0]]
    wanted = set(ids)
    rows = (row for block in holding(session, ids) for row in block.rows() if row[0] in wanted)
    return list(with_text(session, rows))


def count(session: Session) -> int:
    return int(session.run("SELECT COALESCE(SUM(size), 0) FROM text_blocks")[0][0])


def add(session: Session, rows: Iterable[StoredText]) -> None:
    """Add rows. The block before them is filled first, as rows may come one at a time."""
    if not (by_id := {row[0]: row for row in rows}):
        return
    first, last = min(by_id), max(by_id)
    keys = session.run(
        "SELECT last FROM text_blocks WHERE length(body) < ?"
        " AND last = (SELECT MAX(last) FROM text_blocks WHERE last < ?)"
        " UNION SELECT last FROM text_blocks WHERE last BETWEEN ? AND ?",
        *(BLOCK_CHARACTERS, first, first, last),
    )
    for block in holding(session, sorted([last, *(key for (key,) in keys)])):
        by_id |= {row[0]: row for row in _take(session, block)}
    _store(session, sorted(by_id.values()))


def remove(session: Session, ids: Iterable[int]) -> Iterator[StoredText]:
    """Remove the rows with these ids, and yield each as it goes."""
    doomed = set(ids)
    for block in holding(session, sorted(doomed)):
        rows = _take(session, block)
        _store(session, [row for row in rows if row[0] not in doomed])
        yield from (row for row in rows if row[0] in doomed)


def batches(rows: Iterable[AnyText], characters: int) -> Iterator[list[AnyText]]:
    """Group rows into batches of at most this many characters.

    A longer row is a batch by itself.
    """
    batch: list[AnyText] = []
    size = 0
    for row in rows:
        text = row[3]
        weight = len(row[1]) + (len(text) if isinstance(text, str) else _WEIGHT_IN_LOG)
        if batch and size + weight > characters:
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += weight
    if batch:
        yield batch


def _take(session: Session, block: Block) -> list[StoredText]:
    session.run("DELETE FROM text_blocks WHERE last = ?", block.last)
    return block.rows()


def _store(session: Session, rows: list[StoredText]) -> None:
    blocks = (
        (batch[-1][0], min([row[2] for row in batch]), len(batch), _BLOCK.dump(batch))
        for batch in batches(rows, BLOCK_CHARACTERS)
    )
    session.insert("text_blocks", "last, began, size, body", blocks)
