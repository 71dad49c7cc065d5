"""Takes a chunk of batches from the inbox, and sorts it by trace without unpacking its events."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

from whowrote.evidence.events import Rejection, Watermark
from whowrote.ledger.database import Session
from whowrote.ledger.indexes.producers import record_streams
from whowrote.ledger.intake import BATCH, Batch
from whowrote.ledger.judging.waiting import WaitingPart
from whowrote.ledger.log.blocks import EVIDENCE

#: A chunk is in memory at once, compressed. A trace is filed once for all its parts in one.
CHUNK_EVENTS = 12_000
CHUNK_BYTES = 6 << 20
#: Passed as the id of the last batch to judge, this means every batch.
ANY_ID = (1 << 63) - 1
_LOOK_AHEAD = 2000
_LOAD_STEP = 8
_FEW_REREAD = 2000


class Chunk:
    def __init__(self) -> None:
        self.ids: list[int] = []  # of its batches
        self.events = 0
        self.is_last = False
        self.watermarks: list[Watermark] = []
        self.rejections: list[Rejection] = []
        self.rejudge: set[str] = set()
        self.parts: dict[str, list[WaitingPart]] = {}

    def add(self, batch: Batch) -> None:
        self.watermarks += batch.watermarks
        self.rejections += batch.rejections
        self.rejudge.update(batch.rejudge)
        for block in batch.blocks:
            for trace, size in block.sizes.items():
                self._add_part(trace, WaitingPart(size, block))
        for trace, blob in chain(batch.traces.items(), *map(_by_trace, batch.watermarks)):
            self._add_part(trace, WaitingPart.alone(blob))

    def _add_part(self, trace: str, part: WaitingPart) -> None:
        """Add a part, and move its trace to the end.

        A turn writes late and its readers read later, so this order tends to put writers first.
        """
        self.parts[trace] = parts = self.parts.pop(trace, [])
        parts.append(part)


class Settled(NamedTuple):
    """How much work one transaction of judging did, which sets the size of the next chunk."""

    events: int = 0
    reread: int = 0  # stored events of the traces that it added to
    is_last: bool = False

    @property
    def next_size(self) -> int:
        """The size for the next chunk.

        Each chunk that adds to a huge trace rereads all of it, so chunks grow with the trace to
        keep the cost linear.
        """
        return max(CHUNK_EVENTS, self.reread)

    @property
    def was_wasteful(self) -> bool:
        return self.reread > max(_FEW_REREAD, self.events)


def next_chunk(session: Session, last: int, size: int, taken: Sequence[int] = ()) -> Chunk:
    """Read about `size` events from the oldest batches up to id `last`, except those `taken`."""
    look_ahead, most_bytes = (each * size // CHUNK_EVENTS for each in (_LOOK_AHEAD, CHUNK_BYTES))
    waiting = session.run(
        "SELECT id, size, length(body) FROM inbox WHERE id <= ? AND id NOT IN (?*)"
        " ORDER BY id LIMIT ?",
        *(last, [*taken], look_ahead),
    )
    chunk, weight = Chunk(), 0
    for id, events, length in waiting:
        if chunk.events >= size or weight >= most_bytes:
            break
        chunk.ids.append(id)
        chunk.events, weight = chunk.events + events, weight + length
    chunk.is_last = len(chunk.ids) == len(waiting) < look_ahead
    for at in range(0, len(chunk.ids), _LOAD_STEP):
        sql = "SELECT body FROM inbox WHERE id IN (?*) ORDER BY id"
        for (body,) in session.run(sql, chunk.ids[at : at + _LOAD_STEP]):
            chunk.add(BATCH.load(body))
    return chunk


def remove(session: Session, chunk: Chunk) -> None:
    """Delete a chunk's batches, and record what is in them apart from traces."""
    session.run("DELETE FROM inbox WHERE id IN (?*)", chunk.ids)
    record_streams(session, chunk.watermarks, chunk.rejections)


def newest(session: Session) -> int:
    return int(session.run("SELECT MAX(id) FROM inbox")[0][0] or 0)


def oldest_up_to(session: Session, last: int) -> int | None:
    found: int | None = session.run("SELECT MIN(id) FROM inbox WHERE id <= ?", last)[0][0]
    return found


def _by_trace(mark: Watermark) -> Iterator[tuple[str, bytes]]:
    """Yield a watermark for each trace that it lists as running, to restart its grace period."""
    for trace, running in groupby(sorted(mark.running), key=lambda pair: pair[0]):
        own = Watermark(mark.producer, mark.seq, mark.time, running=tuple(running))
        yield trace, EVIDENCE.dump([own])
