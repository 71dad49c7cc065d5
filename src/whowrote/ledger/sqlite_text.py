"""Text search on SQLite. The index picks blocks to read. What it has not reached is scanned."""

from bisect import insort
from collections.abc import Iterator
from itertools import islice

from whowrote.ledger import text_blocks, text_index
from whowrote.ledger.database import Row, Session, read_meta, write_meta
from whowrote.ledger.text_blocks import Block, Streaming

SCHEMA = (*text_blocks.SCHEMA, *text_index.SCHEMA)
STEP_CHARACTERS = 1_000_000
#: So many blocks are read in about the time that it takes to ask the index.
FEW_BLOCKS = 64


def find(session: Streaming, needle: str, limit: int) -> list[Row]:
    """Rows arrive roughly in order of time, so the oldest are the first but for latecomers."""
    oldest: list[Row] = []

    def search(block: Block) -> None:
        if len(oldest) < limit or block.began <= oldest[-1][0]:
            for _, trace, began, body in block.rows():
                if needle in body:
                    insort(oldest, (began, trace))
            del oldest[limit:]

    blocks = _likely_blocks(session, needle)
    for block in blocks:
        search(block)
        if len(oldest) == limit:
            late = _latecomers(session, block, oldest[-1][0])
            for other in blocks if late is None else late:
                search(other)
            break
    return oldest


def _likely_blocks(session: Streaming, needle: str) -> Iterator[Block]:
    """Yield, in order of arrival, at least all those that hold the needle."""
    last, indexed = 0, _indexed_until(session)
    for block in islice(text_blocks.after(session, last), FEW_BLOCKS):
        yield block
        last = block.last
    if last < indexed and (ids := text_index.candidates(session, needle, last)) is not None:
        for block in text_blocks.holding(session, ids):
            yield block
            last = block.last
        last = max(last, indexed)
    yield from text_blocks.after(session, last)


def _latecomers(session: Session, after: Block, until: int) -> Iterator[Block] | None:
    """Return the later blocks that have a row so old, or None if there are many."""
    sql = (
        "SELECT last FROM text_blocks INDEXED BY text_blocks_by_time"
        " WHERE began <= ? AND last > ? LIMIT ?"
    )
    many = 16 * FEW_BLOCKS
    keys = sorted(key for (key,) in session.run(sql, until, after.last, many))
    return text_blocks.holding(session, keys) if len(keys) < many else None


def forget(session: Session, ids: list[int]) -> None:
    indexed = _indexed_until(session)
    removed = (row for row in text_blocks.remove(session, ids) if row[0] <= indexed)
    for batch in text_blocks.batches(removed, STEP_CHARACTERS):
        text_index.remove(session, batch)


def has_unindexed(session: Session) -> bool:
    sql = "SELECT 1 FROM text_blocks WHERE last > ? LIMIT 1"
    return bool(session.run(sql, _indexed_until(session)))


def index(session: Streaming) -> bool:
    """Index the next few rows. Return whether there are more."""
    rows = text_blocks.rows_after(session, _indexed_until(session))
    if batch := next(text_blocks.batches(rows, STEP_CHARACTERS), None):
        text_index.add(session, batch)
        write_meta(session, "indexed_text", batch[-1][0])
    return has_unindexed(session)


def _indexed_until(session: Session) -> int:
    return int(read_meta(session, "indexed_text") or 0)
