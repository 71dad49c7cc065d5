"""The rows of `texts` on SQLite, where neighbours are compressed together."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from whowrote.ledger.blobs import Blob
from whowrote.ledger.database import Session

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

Text = tuple[int, str, int, str]  # id, trace, began, body
_BLOCK = Blob(list[Text])


class Block(NamedTuple):
    last: int
    body: bytes

    def rows(self) -> list[Text]:
        return _BLOCK.load(self.body)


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
    """Yield, once each, the blocks where these rising ids belong."""
    last = 0
    for id in ids:
        if id > last:
            if not (block := _next(session, id - 1)):
                return
            yield block
            last = block.last


def rows_after(session: Session, id: int) -> Iterator[Text]:
    return (row for block in after(session, id) for row in block.rows() if row[0] > id)


def numbered(session: Session, ids: list[int], *, only_short: bool) -> list[Text]:
    """Return the rows with these rising ids. A long row has a block of its own."""
    if only_short:
        sql = "SELECT size > 1 OR length(body) < ? FROM text_blocks WHERE last >= ? ORDER BY last"
        found = session.each(f"{sql} LIMIT 1", [(BLOCK_CHARACTERS // 4, id) for id in ids])
        ids = [id for id, rows in zip(ids, found, strict=True) if rows and rows[0][0]]
    wanted = set(ids)
    return [row for block in holding(session, ids) for row in block.rows() if row[0] in wanted]


def count(session: Session) -> int:
    return int(session.run("SELECT COALESCE(SUM(size), 0) FROM text_blocks")[0][0])


def add(session: Session, rows: Iterable[Text]) -> None:
    """The block before them is filled first, as rows may come one at a time."""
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


def remove(session: Session, ids: Iterable[int]) -> Iterator[Text]:
    """Yield each row as it is removed."""
    doomed = set(ids)
    for block in holding(session, sorted(doomed)):
        rows = _take(session, block)
        _store(session, [row for row in rows if row[0] not in doomed])
        yield from (row for row in rows if row[0] in doomed)


def batches(rows: Iterable[Text], characters: int) -> Iterator[list[Text]]:
    """A batch has at most so many characters, or else one row."""
    batch: list[Text] = []
    size = 0
    for row in rows:
        weight = len(row[1]) + len(row[3])
        if batch and size + weight > characters:
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += weight
    if batch:
        yield batch


def _take(session: Session, block: Block) -> list[Text]:
    session.run("DELETE FROM text_blocks WHERE last = ?", block.last)
    return block.rows()


def _store(session: Session, rows: list[Text]) -> None:
    blocks = (
        (batch[-1][0], min([row[2] for row in batch]), len(batch), _BLOCK.dump(batch))
        for batch in batches(rows, BLOCK_CHARACTERS)
    )
    session.insert("text_blocks", "last, began, size, body", blocks)
