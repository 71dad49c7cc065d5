"""Stores the large values of records as chunks, which all the record's revisions share."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import accumulate

from msgspec import Struct

from whowrote.evidence.events import Event
from whowrote.ledger.blobs import compress, damaged, decompress
from whowrote.ledger.database import Session
from whowrote.ledger.log.cutting import cut
from whowrote.ledger.log.pieces import HeldPieces, LargeValue, SharedPieces, as_steps, values_in

CHUNKS = SharedPieces("chunks", "chunk_holders")
#: A walk through a long document's history meets the same chunks in every revision.
_decompress_once = lru_cache(maxsize=512)(decompress)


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
    """Reads values from their chunks, and caches them for revisions that are loaded together."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._chunks: dict[str, dict[int, bytes]] = {}
        self._values: dict[bytes, str] = {}

    def put_back(self, events: list[Event], values: Sequence[ChunkedValue]) -> None:
        for value in values:
            if value.digest not in self._values:
                self._values[value.digest] = self.read(value).decode()
            if (content := values_in(events[value.event])[value.place]) is not None:
                content.json = self._values[value.digest]

    def read(self, value: ChunkedValue) -> bytes:
        chunks, numbers = self._chunks.setdefault(value.record, {}), [*accumulate(value.steps)]
        if wanted := [number for number in numbers if number not in chunks]:
            sql = "SELECT number, body FROM chunks WHERE record = ? AND number IN (?*)"
            rows = self._session.run(sql, value.record, wanted)
            chunks |= {number: _decompress_once(body) for number, body in rows}
        data = b"".join([chunks.get(number, b"") for number in numbers])
        if sha256(data).digest() != value.digest:
            raise damaged("a chunk of a large value is missing or has been changed")
        return data
