"""Text search on SQLite. The index picks blocks to read. What it has not reached is scanned."""

from collections import deque
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import islice
from math import inf

from whowrote.ledger.database import Row, Session, read_meta, write_meta
from whowrote.ledger.sqlite import text_blocks, text_index
from whowrote.ledger.sqlite.text_blocks import Block, Text
from whowrote.rules.lazy import lazy
from whowrote.rules.pasted import Needle

SCHEMA = (*text_blocks.SCHEMA, *text_index.SCHEMA)
STEP_CHARACTERS = 1_000_000
#: This many blocks can be read in about the time that it takes to ask the index.
FEW_BLOCKS = 32
_PAGE = 500

_LATECOMERS = """SELECT began, last FROM text_blocks INDEXED BY text_blocks_by_time
    WHERE began > ? AND began <= ? AND last >= ? ORDER BY began"""


def find(session: Session, needle: str) -> Iterator[Row]:
    """Yield the time and trace of each row that holds the needle, oldest first.

    Rows arrive roughly in order of time. So a match is held back only until the late blocks that
    could have an older match are read. Those are read in alternation with the rest, as they may be
    many.
    """
    found: list[Row] = []
    read: set[int] = set()
    is_in, candidates = Needle(needle).is_in, _Candidates(session, needle)

    def search(block: Block) -> None:
        if block.last not in read:
            read.add(block.last)
            # Text that is in the log is slow to get, so the index is asked about it first.
            rows = (row for row in block.rows() if type(row[3]) is str or row[0] in candidates)
            for _, trace, began, body in text_blocks.with_text(session, rows):
                if is_in(body):
                    heappush(found, (began, trace))

    late: deque[Row] = deque()  # the time and key of each block ahead that began by `until`
    until = -inf
    for block in _likely_blocks(session, candidates):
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


class _Candidates:
    """The ids of the rows that may hold a needle. The index is asked for a page at a time."""

    def __init__(self, session: Session, needle: str) -> None:
        self._session, self._needle = session, needle
        self.indexed = _indexed_until(session)
        self._page: set[int] = set()
        self._covered = range(0)

    @lazy
    def few(self) -> list[int] | None:
        """All the indexed candidates, if a rough query leaves only a few, as for most phrases."""
        if not (query := text_index.with_needle(self._session, self._needle, is_rough=True)):
            return None
        ids = list(islice(text_index.matching(self._session, query, 0, FEW_BLOCKS), FEW_BLOCKS))
        return ids if len(ids) < FEW_BLOCKS else None

    @lazy
    def query(self) -> str:
        """The index query for the needle. It is empty if the index cannot narrow the search."""
        return text_index.with_needle(self._session, self._needle)

    def __contains__(self, id: int) -> bool:
        if id <= self.indexed and self.few is not None:
            return id in self.few
        if id > self.indexed or not self.query:
            return True
        if id not in self._covered:
            page = list(islice(text_index.matching(self._session, self.query, id - 1), _PAGE))
            last = page[-1] if len(page) == _PAGE else self.indexed
            self._page, self._covered = set(page), range(id, last + 1)
        return id in self._page


def _likely_blocks(session: Session, candidates: _Candidates) -> Iterator[Block]:
    """Yield, in order of arrival, every block that holds the needle, and perhaps others."""
    last, indexed = 0, candidates.indexed
    if candidates.few is not None:
        for block in text_blocks.holding(session, candidates.few):
            yield block
            last = block.last
        yield from text_blocks.after(session, max(last, indexed))
        return
    for block in islice(text_blocks.after(session, last), FEW_BLOCKS):
        yield block
        last = block.last
    if last < indexed and candidates.query:
        ids = text_index.matching(session, candidates.query, last)
        for block in text_blocks.holding(session, ids):
            yield block
            last = block.last
        last = max(last, indexed)
    yield from text_blocks.after(session, last)


def forget(session: Session, ids: list[int]) -> None:
    indexed = _indexed_until(session)
    removed = (row for row in text_blocks.remove(session, ids) if row[0] <= indexed)
    for batch in text_blocks.batches(text_blocks.with_text(session, removed), STEP_CHARACTERS):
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
