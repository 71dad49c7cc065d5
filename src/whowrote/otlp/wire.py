"""The envelope of an OTLP request, read and written without parsing what is inside it.

Traces and logs share one envelope: resources, their scopes, and the scopes' items. Cutting it here
lets each item be parsed alone, so that one bad item spoils no other and memory stays bounded. It
also spares an agent from importing protobuf.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from whowrote.errors import UsageError
from whowrote.evidence.events import Rejection

Signal = Literal["traces", "logs"]
PROTOBUF = "application/x-protobuf"
JSON = "application/json"
VARINT, FIXED64, SIZED, FIXED32 = 0, 1, 2, 5
MAX_FIELDS = 1 << 18
BATCH_ITEMS, BATCH_BYTES = 1024, 1 << 19


class MalformedError(UsageError):
    """The data is not OTLP."""


class TooLargeError(UsageError):
    """The data is past a stated limit."""


class ItemBatch(NamedTuple):
    """Serialised spans or log records of one resource. It is what every format decodes to."""

    signal: Signal
    resource: bytes
    items: list[bytes | Rejection]
    size: int = 0  # of the items, in bytes


def batched(
    signal: Signal, resource: bytes, items: Iterable[bytes | Rejection]
) -> Iterator[ItemBatch]:
    """Group items so that what is parsed at once, and all that is made of it, stays small."""
    group, size = [], 0
    for item in items:
        group.append(item)
        size += len(item) if isinstance(item, bytes) else len(item.payload)
        if size >= BATCH_BYTES or len(group) == BATCH_ITEMS:
            yield ItemBatch(signal, resource, group, size)
            group, size = [], 0
    if group:
        yield ItemBatch(signal, resource, group, size)


def varint(number: int) -> bytes:
    if number < 0x80:
        return b"%c" % number
    if number < 0x4000:
        return b"%c%c" % (number & 0x7F | 0x80, number >> 7)
    return b"%c" % (number & 0x7F | 0x80) + varint(number >> 7)


def sized(number: int, payload: bytes) -> bytes:
    """Encode a string, bytes or message field, whose number is below 16."""
    return b"%c%b%b" % (number << 3 | SIZED, varint(len(payload)), payload)


def encode_request(resource: bytes, items: Iterable[bytes]) -> bytes:
    scope = b"".join([b"\x12%b%b" % (varint(len(item)), item) for item in items])
    return sized(1, sized(1, resource) + sized(2, scope))


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """Return the number that starts at an offset, and the offset after it."""
    number = 0
    for count, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    raise MalformedError(f"the protobuf is cut short or damaged at byte {at}")


def fields(data: bytes, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield the number, wire type, start and end of each field of the message in a range."""
    while at < end:
        tag = data[at]
        if (
            8 < tag < 0x80
            and tag & 7 == SIZED
            and at + 2 < end
            and data[at + 1] & data[at + 2] < 0x80
        ):
            size = data[at + 1]  # nearly every field is a short one with a short tag
            start = at + 2 if size < 0x80 else at + 3
            at = start + (size if size < 0x80 else size & 0x7F | data[at + 2] << 7)
        else:
            tag, start = read_varint(data, at)
            if tag < 8 or tag & 7 not in (VARINT, FIXED64, SIZED, FIXED32):
                raise MalformedError(f"the data is not protobuf at byte {at}")
            if tag & 7 == SIZED:
                size, start = read_varint(data, start)
                at = start + size
            elif tag & 7 == VARINT:
                at = read_varint(data, start)[1]
            else:
                at = start + (8 if tag & 7 == FIXED64 else 4)
        if at > end:
            raise MalformedError(f"the protobuf is cut short: a field ends {at - end} bytes late")
        yield tag >> 3, tag & 7, start, at


def protobuf_batches(body: bytes, signal: Signal, limit: int = MAX_FIELDS) -> Iterator[ItemBatch]:
    """Cut an export request into its items. `limit` bounds the fields of the envelope."""
    left = limit

    def children(start: int, end: int, wanted: int) -> Iterator[tuple[int, int]]:
        nonlocal left
        for number, kind, begins, ends in fields(body, start, end):
            if (left := left - 1) < 0:
                raise TooLargeError(f"it has more than {limit} items. Send smaller batches")
            if number == wanted and kind == SIZED:
                yield begins, ends

    for group in children(0, len(body), 1):
        resource = b"".join(body[start:end] for start, end in children(*group, 1))
        extents = (extent for scope in children(*group, 2) for extent in children(*scope, 2))
        yield from batched(signal, resource, (body[start:end] for start, end in extents))
