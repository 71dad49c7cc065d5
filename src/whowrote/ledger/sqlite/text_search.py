"""Text search on SQLite. The index picks blocks to read. What it has not reached is scanned."""

from collections import deque
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import islice
from math import inf

from whowrote.ledger.database import Row, Session, read_meta, write_meta
from whowrote.ledger.sqlite import text_blocks, text_index
from whowrote.ledger.sqlite.text_blocks import Block, Text
from whowrote.rules.pasted import Needle

SCHEMA = (*text_blocks.SCHEMA, *text_index.SCHEMA)
STEP_CHARACTERS = 1_000_000
#: So many blocks are read in about the time that it takes to ask the index.
FEW_BLOCKS = 32

_LATECOMERS = """SELECT began, last FROM text_blocks INDEXED BY text_blocks_by_time
    WHERE began > ? AND began <= ? AND last >= ? ORDER BY began"""


def find(session: Session, needle: str) -> Iterator[Row]:
    """Yield the time and trace of each row that holds the needle, oldest first.

    Rows arrive roughly in order of time. So a match is held back only until the latecomers that
    could have an older one are read. They take turns with the rest, as they may be very many.
    """
    found: list[Row] = []
    read: set[int] = set()
    is_in = Needle(needle).is_in

    def search(block: Block) -> None:
        if block.last not in read:
            read.add(block.last)
            for _, trace, began, body in block.rows():
                if is_in(body):
                    heappush(found, (began, trace))

    late: deque[Row] = deque()  # the time and key of each block ahead that began by `until`
    until = -inf
    for block in _likely_blocks(session, needle):
        while found:
            if (oldest := found[0][0]) > until:
                late += session.run(_LATECOMERS, until, oldest, block.last)
                until = oldest
            if late and late[0][0] <= oldest:
                search(*text_blocks.holding(session, [late.popleft()[1]]))
                break
            yield heappop(found)
        search(block)
    yield from sorted(found)


def _likely_blocks(session: Session, needle: str) -> Iterator[Block]:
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


def forget(session: Session, ids: list[int]) -> None:
    indexed = _indexed_until(session)
    removed = (row for row in text_blocks.remove(session, ids) if row[0] <= indexed)
    for batch in text_blocks.batches(removed, STEP_CHARACTERS):
        text_index.remove(session, batch)


def clear(session: Session) -> None:
    session.run("DELETE FROM text_blocks")
    text_index.clear(session)


def unindexed(session: Session) -> Iterator[Text]:
    return text_blocks.rows_after(session, _indexed_until(session))


def has_unindexed(session: Session) -> bool:
    sql = "SELECT 1 FROM text_blocks WHERE last > ? LIMIT 1"
    return bool(session.run(sql, _indexed_until(session)))


def index(session: Session) -> bool:
    """Index the next few rows. Return whether there are more."""
    if batch := next(text_blocks.batches(unindexed(session), STEP_CHARACTERS), None):
        text_index.add(session, batch)
        write_meta(session, "indexed_text", batch[-1][0])
    return has_unindexed(session)


def _indexed_until(session: Session) -> int:
    return int(read_meta(session, "indexed_text") or 0)
