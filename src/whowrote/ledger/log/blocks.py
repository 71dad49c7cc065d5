"""Blocks of evidence: the new events of a few traces, compressed together.

A block is a list of parts, and its digest is the SHA-256 of their digests. Removing a part leaves
its digest in its place. So the block's digest stays, and still vouches for every other part. Each
part has a random salt that goes with it, so what was removed cannot be guessed from its digest.
"""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Literal

import msgspec
from msgspec import Raw, Struct

from whowrote.evidence.events import Event
from whowrote.ledger.blobs import QUICK, Blob, compress, damaged
from whowrote.ledger.database import Session
from whowrote.ledger.log import entries
from whowrote.ledger.log.chunks import ChunkedValue, ValueReader, mark_absent, store_value
from whowrote.ledger.log.cutting import LARGE_CHARACTERS
from whowrote.ledger.log.entries import LogEntry, Removal
from whowrote.ledger.log.pieces import LargeValue, large_values, values_in

#: A larger block is hardly smaller on disk, and a query unpacks a whole one for each trace.
BLOCK_BYTES, BLOCK_PARTS = 96 << 10, 16
#: A trace's events are split among blocks if they take more than this.
PART_BYTES = 1 << 20
_SALT_BYTES = 16


class BlockPart(Struct, array_like=True, gc=False):
    trace: str
    salt: bytes
    events: memoryview  # as MessagePack
    values: list[ChunkedValue]

    @property
    def size(self) -> int:
        return len(self.events) + sum([value.size for value in self.values])


class Placement(Struct, array_like=True, gc=False):
    """Where in the log a trace's evidence is."""

    size: int = 0  # in bytes, unpacked
    blocks: list[int] = []


#: A trace's evidence on its way to the log. Format 1 stored it like this too.
EVIDENCE: Blob[list[Event]] = Blob(list[Event])
_PARTS: Blob[list[BlockPart | bytes]] = Blob(list[BlockPart | bytes])
_ENCODED_PARTS = Blob(list[Raw])
_decode_part = msgspec.msgpack.Decoder(BlockPart | bytes).decode
_encode = msgspec.msgpack.Encoder().encode


class ReadyBlock(Struct, array_like=True, gc=False):
    """A block that is built as its events arrive, so that they are compressed only once.

    It goes into the log unchanged if each of its parts turns out to be all that is new in its
    trace.
    """

    digest: bytes
    body: bytes
    sizes: dict[str, int]  # the trace and size of each part

    def encoded_events(self) -> dict[str, bytes]:
        parts = parts_in(self.body)
        return {part.trace: bytes(part.events) for part in parts if type(part) is BlockPart}


class Packed(list[Event]):
    """Distinct events, with the MessagePack and any block that they came from.

    Do not change them.
    """

    __slots__ = ("block", "encoded")

    def __init__(self, encoded: bytes, block: ReadyBlock | None = None) -> None:
        super().__init__(EVIDENCE.decode(encoded))
        self.encoded, self.block = encoded, block


def is_small(events: list[Event]) -> bool:
    """Say whether the events are known, without looking at them, to hold no large value."""
    return isinstance(events, Packed) and len(events.encoded) < LARGE_CHARACTERS


def prepare_blocks(
    evidence: Iterable[tuple[str, list[Event]]],
) -> tuple[list[ReadyBlock], dict[str, bytes]]:
    """Pack as many traces as possible into ready blocks, and compress each of the rest alone."""
    blocks, alone, size = [], {}, 0
    waiting: dict[str, bytes] = {}
    for trace, events in evidence:
        encoded = _encode(events)
        if len(encoded) > PART_BYTES or _large_values(events, encoded):
            alone[trace] = compress(encoded)
        elif len(encoded) > BLOCK_BYTES // 2:
            blocks.append(_ready_block({trace: encoded}))
        else:
            waiting[trace], size = encoded, size + len(encoded)
            if size + len(encoded) > BLOCK_BYTES or len(waiting) == BLOCK_PARTS:
                blocks.append(_ready_block(waiting))
                waiting, size = {}, 0
    if size > BLOCK_BYTES // 4:  # a judge gathers any less with other batches' parts
        return [*blocks, _ready_block(waiting)], alone
    return blocks, alone | {trace: compress(encoded, QUICK) for trace, encoded in waiting.items()}


def _ready_block(encoded: dict[str, bytes]) -> ReadyBlock:
    parts = [Raw(_encode(_salted(trace, events, []))) for trace, events in encoded.items()]
    return ReadyBlock(*_sealed(parts), {trace: len(events) for trace, events in encoded.items()})


def append_evidence(session: Session, evidence: Mapping[str, list[Event]]) -> dict[str, Placement]:
    """Add each trace's events, which are the result of `distinct`, and return where they are."""
    return add_blocks(session, *build_blocks(session, evidence))


def add_blocks(
    session: Session, blocks: list[LogEntry], placements: dict[str, Placement]
) -> dict[str, Placement]:
    """Put the result of `build_blocks` at the end of the log, and return where its traces are."""
    first = entries.next_position(session)
    entries.add_entries(session, (it._replace(position=first + it.position) for it in blocks))
    for placement in placements.values():
        placement.blocks = [first + at for at in placement.blocks]
    return placements


def build_blocks(
    session: Session, evidence: Mapping[str, list[Event]]
) -> tuple[list[LogEntry], dict[str, Placement]]:
    """Return blocks that are numbered from 0. It stores nothing but the chunks of large values."""
    ready = _reusable(evidence.values())
    placements = {
        trace: Placement(size, [at])
        for at, block in enumerate(ready)
        for trace, size in block.sizes.items()
    }
    blocks, size = list[list[Raw]](), BLOCK_BYTES
    for trace, events in evidence.items():
        if trace in placements:
            continue
        placement = placements[trace] = Placement()
        for part in _parts(session, trace, events):
            encoded = _encode(part)
            is_full = size + len(encoded) > BLOCK_BYTES or len(blocks[-1]) == BLOCK_PARTS
            if is_full or placement.blocks:
                blocks.append([])
                size = 0
            blocks[-1].append(Raw(encoded))
            size += len(encoded)
            placement.size += part.size
            placement.blocks.append(len(ready) + len(blocks) - 1)
    sealed = [*((block.digest, block.body) for block in ready), *map(_sealed, blocks)]
    return [LogEntry(at, "block", *each) for at, each in enumerate(sealed)], placements


def _reusable(evidence: Iterable[list[Event]]) -> list[ReadyBlock]:
    """Return the ready blocks whose parts are all in `evidence`, unchanged since they arrived."""
    origins = [events.block for events in evidence if isinstance(events, Packed) and events.block]
    counts = Counter([block.digest for block in origins])
    return [*{it.digest: it for it in origins if counts[it.digest] == len(it.sizes)}.values()]


def _parts(session: Session, trace: str, events: list[Event]) -> Iterator[BlockPart]:
    if not events:
        return
    encoded = events.encoded if isinstance(events, Packed) else _encode(events)
    if len(encoded) > PART_BYTES and (half := len(events) // 2):
        del encoded
        yield from _parts(session, trace, events[:half])
        yield from _parts(session, trace, events[half:])
        return
    values = []
    if large := _large_values(events, encoded):
        values, copied = [store_value(session, trace, it) for it in large], EVIDENCE.decode(encoded)
        for value in values:
            if (content := values_in(copied[value.event])[value.place]) is not None:
                content.json = None
        encoded = _encode(copied)
    yield _salted(trace, encoded, values)


def _large_values(events: list[Event], encoded: bytes) -> list[LargeValue]:
    return list(large_values(events)) if len(encoded) > LARGE_CHARACTERS else []


def _salted(trace: str, encoded: bytes, values: list[ChunkedValue]) -> BlockPart:
    return BlockPart(trace, os.urandom(_SALT_BYTES), memoryview(encoded), values)


def _sealed(parts: list[Raw]) -> tuple[bytes, bytes]:
    """Return a block's digest and body."""
    digest = sha256(b"".join([sha256(part).digest() for part in parts])).digest()
    return digest, _ENCODED_PARTS.dump(parts)


def parts_in(body: bytes) -> list[BlockPart | bytes]:
    """Return a block's parts, with a digest for each removed one. An emptied block has none."""
    return _PARTS.load(body) if body else []


def digest_of(body: bytes) -> bytes:
    """Compute the digest of a block that still holds something."""
    digests = (
        left if type(left := _decode_part(part)) is bytes else sha256(part).digest()
        for part in _ENCODED_PARTS.load(body)
    )
    return sha256(b"".join(digests)).digest()


def read_evidence(
    session: Session,
    placements: Mapping[str, Placement],
    *,
    with_chunks: bool = True,
    reader: ValueReader | None = None,
) -> dict[str, list[list[Event]]]:
    """Return each trace's parts. Without chunks, the large values of records are absent."""
    found: dict[str, list[list[Event]]] = {trace: [] for trace in placements}
    reader, values = reader or ValueReader(session), dict[bytes, str]()
    positions = sorted({at for placement in placements.values() for at in placement.blocks})
    for _, body in entries.bodies_at(session, positions):
        for part in parts_in(body):
            if type(part) is BlockPart and part.trace in found:
                found[part.trace].append(events := EVIDENCE.decode(part.events))
                if part.values and with_chunks:
                    reader.put_back(events, part.values, values)
                elif part.values:
                    mark_absent(events, part.values)
    for trace, placement in placements.items():
        if len(found[trace]) < len(placement.blocks):
            raise damaged(f"the log lacks some of the evidence of trace {trace}")
    return found


def remove_evidence(
    session: Session,
    placements: Mapping[str, Placement],
    cause: Literal["erase", "prune"],
    operator: str | None,
) -> None:
    """Take these traces out of their blocks, and say so in the log. Their chunks stay."""
    if not placements:
        return
    erased = sorted(placements) if cause == "erase" else []
    removal = Removal(cause, time.time_ns(), operator, len(placements), erased, {}, [])
    traces_in = defaultdict[int, set[str]](set)
    for trace, placement in placements.items():
        for position in placement.blocks:
            traces_in[position].add(trace)
    for position, body in entries.bodies_at(session, sorted(traces_in)):
        parts, encoded = parts_in(body), _ENCODED_PARTS.load(body) if body else []
        held = {at: part.trace for at, part in enumerate(parts) if type(part) is BlockPart}
        doomed = [at for at, trace in held.items() if trace in traces_in[position]]
        if not doomed:
            continue
        if len(doomed) == len(held):
            removal.blocks.append(position)
            entries.replace_body(session, position, b"")
            continue
        for at in doomed:
            encoded[at] = Raw(_encode(sha256(encoded[at]).digest()))
        removal.parts[position] = doomed
        entries.replace_body(session, position, _ENCODED_PARTS.dump(encoded))
    entries.add_notes(session, [removal])
