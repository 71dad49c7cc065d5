"""Stores the large values of records as chunks, which all the record's revisions share."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import accumulate, filterfalse
from operator import attrgetter

from msgspec import Struct

from whowrote.evidence.events import Event
from whowrote.ledger.blobs import compress, damaged, decompress
from whowrote.ledger.database import Session
from whowrote.ledger.log.cutting import cut
from whowrote.ledger.log.pieces import HeldPieces, LargeValue, SharedPieces, as_steps, values_in

CHUNKS = SharedPieces("chunks", "chunk_holders")
_RECORDS_KEPT = 32


class ChunkedValue(Struct, array_like=True, gc=False):
    """Stands in a block for a value that was taken out of one of its events."""

    event: int
    place: int
    record: str
    steps: list[int]  # between the numbers of its chunks
    #: The SHA-256 of its chunks' SHA-256s, by which the block vouches for them. So a chunk that
    #: many revisions share is hashed only once.
    digest: bytes
    size: int


class _Chunk(Struct, gc=False):
    text: str
    digest: bytes


_TEXT, _DIGEST = attrgetter("text"), attrgetter("digest")


def store_value(session: Session, trace: str, value: LargeValue) -> ChunkedValue:
    data = (value.content.json or "").encode()
    numbers, new = CHUNKS.number(session, value.record, chunks := cut(data))
    rows = [(*key, compress(chunk)) for *key, chunk in new]
    session.insert("chunks", "record, number, digest, body", rows)
    steps, digest = as_steps(numbers), _digest_of(sha256(chunk).digest() for chunk in chunks)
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
    """Reads values from their chunks.

    A walk through a long document's history meets nearly the same value in every revision. So the
    reader keeps the chunks of the last value of a few records, and fetches only the others.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._chunks: dict[str, dict[int, _Chunk]] = {}

    def put_back(
        self, events: list[Event], values: Sequence[ChunkedValue], known: dict[bytes, str]
    ) -> None:
        """Put values into their events. Those with a digest in `known` share one string."""
        for value in values:
            if value.digest not in known:
                known[value.digest] = self.read(value)
            if (content := values_in(events[value.event])[value.place]) is not None:
                content.json = known[value.digest]

    def read(self, value: ChunkedValue) -> str:
        numbers, known = [*accumulate(value.steps)], self._chunks.pop(value.record, {})
        if wanted := [*filterfalse(known.__contains__, numbers)]:
            sql = "SELECT number, body FROM chunks WHERE record = ? AND number IN (?*)"
            rows = self._session.run(sql, value.record, wanted)
            known |= {number: _unpacked(body) for number, body in rows}
        chunks = [*filter(None, map(known.get, numbers))]
        if _digest_of(map(_DIGEST, chunks)) != value.digest:
            if len(wanted) < len(numbers):  # an erasure may have given a kept number a new chunk
                return self.read(value)
            raise damaged("a chunk of a large value is missing or has been changed")
        if len(self._chunks) == _RECORDS_KEPT:
            self._chunks.clear()
        is_stale = len(known) > 2 * len(numbers)
        self._chunks[value.record] = dict(zip(numbers, chunks, strict=True)) if is_stale else known
        return "".join(map(_TEXT, chunks))


@lru_cache(maxsize=512)
def _unpacked(body: bytes) -> _Chunk:
    data = decompress(body)
    return _Chunk(data.decode(errors="replace"), sha256(data).digest())


def _digest_of(chunk_digests: Iterable[bytes]) -> bytes:
    return sha256(b"".join(chunk_digests)).digest()
