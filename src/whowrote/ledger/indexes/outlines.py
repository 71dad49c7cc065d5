"""Reads a trace that is too large for this process as an outline: its events without their bulk.

An outline lacks long values, long sources and the original bytes of spans. The rules use digests,
so they judge it just as they would the whole trace. It keeps its answers, as some are told apart by
their text. To a query, the missing parts look like content that was too large to capture.
"""

import math
from collections.abc import Iterator

import msgspec

from whowrote.errors import LedgerError
from whowrote.evidence.events import Content, Event, ForeignSpan, SourceEvent
from whowrote.ledger.capacity import mebibytes_for
from whowrote.ledger.database import Session
from whowrote.ledger.log.blocks import Placement, read_evidence
from whowrote.ledger.log.pieces import values_in
from whowrote.rules.assembly import distinct
from whowrote.rules.erasure import EventId, id_of

KEPT_CHARACTERS = 1000


class TraceTooLargeError(LedgerError, MemoryError):
    """Some work needs the whole of a trace, and this process has no room for it."""


def too_large(trace: str, size: int) -> TraceTooLargeError:
    return TraceTooLargeError(
        f"This needs the whole of trace {trace}, which is too large for this process. "
        f"Run it again in a process with {mebibytes_for(size):,} MiB of memory."
    )


class Outline:
    """A trace's events without their long texts, for judging a trace that does not fit in memory.

    It raises `TraceTooLargeError` if even these outgrow `room` bytes. It also raises if two events
    share an id and differ, as only their whole text can order them.
    """

    def __init__(
        self, session: Session, trace: str, placement: Placement, room: float = math.inf
    ) -> None:
        self._session, self._trace, self._room = session, trace, room
        self._size = placement.size
        self._events: dict[EventId, tuple[Event, list[int]]] = {}  # with the blocks it may be in
        for block in placement.blocks:
            self.add(self._read(block, with_chunks=False), [block])

    @property
    def events(self) -> list[Event]:
        return distinct(event for event, _ in self._events.values())

    def add(self, events: list[Event], blocks: list[int]) -> None:
        """Add events that are in these blocks of the log. Their bulk is cut out in place."""
        for event in events:
            _cut_bulk(event)
            known = self._events.setdefault(id_of(event), (event, blocks))[0]
            self._room -= len(msgspec.msgpack.encode(event))
            if self._room < 0 or known is not event:
                raise too_large(self._trace, self._size)

    def new_among(self, events: list[Event]) -> list[Event]:
        """Return the events that were not sent before.

        Only blocks that hold a resent id are read.
        """
        resent = {key: event for event in events if (key := id_of(event)) in self._events}
        blocks = sorted({block for key in resent for block in self._events[key][1]})
        stored = (event for block in blocks for event in self._read(block))
        same = {id(resent[id_of(it)]) for it in stored if resent.get(id_of(it)) == it}
        return [event for event in events if id(event) not in same]

    def _read(self, block: int, *, with_chunks: bool = True) -> list[Event]:
        placements = {self._trace: Placement(0, [block])}
        return read_evidence(self._session, placements, with_chunks=with_chunks)[self._trace][0]


def _cut_bulk(event: Event) -> None:
    if type(event) is ForeignSpan:
        event.raw = b""
    for content in _contents_in(event):
        if content is not None and len(content.json or "") > KEPT_CHARACTERS:
            content.json, content.absent = None, "oversized"


def _contents_in(event: Event) -> Iterator[Content | None]:
    yield from values_in(event)
    if type(event) is SourceEvent:
        yield event.content
    elif type(event) is ForeignSpan:
        yield from (content for _, content in event.sources)
        yield from (claim.content for claim in event.claims)
