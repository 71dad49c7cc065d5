"""Stores the large values of records as chunks, which all the record's revisions share."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import accumulate
from operator import eq

from msgspec import Struct

from whowrote.evidence.events import Event
from whowrote.ledger.blobs import compress, damaged, decompress
from whowrote.ledger.database import Session
from whowrote.ledger.log.cutting import cut
from whowrote.ledger.log.pieces import HeldPieces, LargeValue, SharedPieces, as_steps, values_in

CHUNKS = SharedPieces("chunks", "chunk_holders")
#: A walk through a long document's history meets the same chunks in every revision.
_decompress_once = lru_cache(maxsize=512)(decompress)
_RECORDS_KEPT = 32


class ChunkedValue(Struct, array_like=True, gc=False):
    """Stands in a block for a value that was taken out of one of its events."""

    event: int
    place: int
    record: str
    steps: list[int]  # between the numbers of its chunks
    digest: bytes  # the value's SHA-256, by which the block vouches for its chunks
    size: int


def store_value(session: Session, trace: str, value: LargeValue) -> ChunkedValue:
    data = (value.content.json or "").encode()
    numbers, new = CHUNKS.number(session, value.record, cut(data))
    rows = [(*key, compress(chunk)) for *key, chunk in new]
    session.insert("chunks", "record, number, digest, body", rows)
    steps, digest = as_steps(numbers), sha256(data).digest()
    stored = ChunkedValue(value.event, value.place, value.record, steps, digest, len(data))
    hold_value(session, trace, stored)
    return stored


def hold_value(session: Session, trace: str, value: ChunkedValue) -> None:
    CHUNKS.hold(session, value.record, HeldPieces(0, trace, set(accumulate(value.steps))))


def delete_unheld(session: Session, records: list[str]) -> None:
    for record in records:
        CHUNKS.delete(session, record, CHUNKS.unheld(session, record))


def mark_absent(events: list[Event], values: Sequence[ChunkedValue]) -> None:
    for value in values:
        if (content := values_in(events[value.event])[value.place]) is not None:
            content.absent = "oversized"


class ValueReader:
    """Reads values from their chunks. Use it only while no chunk can be deleted.

    A walk through a long document's history meets nearly the same value in every revision. So the
    reader keeps the last value of a few records, and fetches and hashes only what differs from it.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._last: dict[str, _LastValue] = {}

    def put_back(
        self, events: list[Event], values: Sequence[ChunkedValue], known: dict[bytes, str]
    ) -> None:
        """Put values into their events. Those with a digest in `known` share one string."""
        for value in values:
            if value.digest not in known:
                known[value.digest] = self.read(value).decode()
            if (content := values_in(events[value.event])[value.place]) is not None:
                content.json = known[value.digest]

    def read(self, value: ChunkedValue) -> bytes:
        if (last := self._last.get(value.record)) is None:
            if len(self._last) == _RECORDS_KEPT:
                self._last.clear()
            last = self._last[value.record] = _LastValue(value.record)
        last.change_to(self._session, value.steps)
        if last.hashes[-1].digest() != value.digest:
            raise damaged("a chunk of a large value is missing or has been changed")
        return b"".join(last.chunks)


class _LastValue:
    """The value of a record that was read last."""

    def __init__(self, record: str) -> None:
        self._record, self._steps, self._numbers = record, list[int](), list[int]()
        self.chunks: list[bytes] = []
        self.hashes = [sha256()]  # of the first 0, 1, 2 and more chunks

    def change_to(self, session: Session, steps: list[int]) -> None:
        shared = [*map(eq, steps, self._steps), False].index(False)
        numbers = [*accumulate(steps)]
        known = dict(zip(self._numbers[shared:], self.chunks[shared:], strict=True))
        if wanted := [number for number in numbers[shared:] if number not in known]:
            sql = "SELECT number, body FROM chunks WHERE record = ? AND number IN (?*)"
            rows = session.run(sql, self._record, wanted)
            known |= {number: _decompress_once(body) for number, body in rows}
        self._steps, self._numbers = steps, numbers
        del self.chunks[shared:], self.hashes[shared + 1 :]
        for number in numbers[shared:]:
            self.chunks.append(chunk := known.get(number, b""))
            self.hashes.append(running := self.hashes[-1].copy())
            running.update(chunk)
