"""The index from a trace to its evidence in the log, and to what was concluded from others."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from msgspec import Struct

from whowrote.evidence.events import Event
from whowrote.ledger.blobs import Plain
from whowrote.ledger.capacity import IN_AN_AGENT, capacity
from whowrote.ledger.database import Session
from whowrote.ledger.indexes.outlines import Outline, TraceTooLargeError, too_large
from whowrote.ledger.log.blocks import Placement, read_evidence
from whowrote.ledger.log.chunks import ValueReader
from whowrote.rules.assembly import distinct
from whowrote.rules.correlation import Reason


class Join(Struct, array_like=True, gc=False):
    """The result of matching a read to revisions: a reason, and each candidate's id and trace."""

    reason: Reason
    candidates: list[tuple[str, str]]


class Judgement(Struct, array_like=True, gc=False):
    """What was concluded about a trace, and the keys by which its rows in the indexes are deleted.

    To save room, an id in a key is held as the bytes that its hex spells.
    """

    joins: list[list[Join]] = []  # for each turn, for each of its reads
    breaches: dict[str, str] = {}
    texts: list[int] = []  # its rows in `texts`
    reads: list[tuple[bytes, int]] = []  # the (record, until) of its rows in `reads`
    awaited: list[tuple[bytes, int, str]] = []  # (record, number, version) in `awaited_versions`
    sessions: list[tuple[bytes, int]] = []  # (session, until) in `sessions`
    older: list[tuple[str, int]] = []  # (record, ended) in `older_reads`


class StoredTrace(Struct, gc=False):
    events: list[Event]
    judgement: Judgement
    placement: Placement


class LargeTrace(NamedTuple):
    trace: str
    size: int


# Neither is compressed, as both are short and mostly random.
JUDGEMENT, _PLACEMENT = Plain(Judgement), Plain(Placement)


def store_traces(session: Session, traces: Iterable[tuple[str, bytes, Placement]]) -> None:
    """Add traces that have no row, each with its judgement in stored form."""
    rows = [*traces]
    encoded = [(id, judgement, _PLACEMENT.dump(placement)) for id, judgement, placement in rows]
    session.insert("traces", "trace, judgement, placement", encoded)
    if large := [(id, it.size, time.time_ns()) for id, _, it in rows if it.size > IN_AN_AGENT]:
        session.insert("large_traces", "trace, size, time", large)


def delete_traces(session: Session, ids: list[str]) -> None:
    for table in ("traces", "large_traces") if ids else ():
        session.run(f"DELETE FROM {table} WHERE trace IN (?*)", ids)


def read_in_outline(session: Session, since: int = 0) -> list[LargeTrace]:
    """Return the traces too large for this process that grew after `since`, newest first."""
    sql = "SELECT trace, size FROM large_traces WHERE size > ? AND time >= ? ORDER BY time DESC, 1"
    return [LargeTrace(*row) for row in session.run(sql, capacity(), since)]


def stored_among(session: Session, ids: Iterable[str]) -> set[str]:
    return {id for (id,) in session.run("SELECT trace FROM traces WHERE trace IN (?*)", [*ids])}


def load_placements(session: Session, ids: Iterable[str]) -> dict[str, Placement]:
    rows = session.run("SELECT trace, placement FROM traces WHERE trace IN (?*)", [*ids])
    return {trace: _PLACEMENT.load(placement) for trace, placement in rows}


def stored_sizes(session: Session, ids: Iterable[str]) -> dict[str, int]:
    """Return how many bytes the evidence of each stored trace unpacks to, without loading it."""
    return {trace: placement.size for trace, placement in load_placements(session, ids).items()}


def load_judgements(session: Session, ids: Iterable[str]) -> dict[str, Judgement]:
    rows = session.run("SELECT trace, judgement FROM traces WHERE trace IN (?*)", [*ids])
    return {trace: JUDGEMENT.load(judgement) for trace, judgement in rows}


def load_events(
    session: Session,
    placements: Mapping[str, Placement],
    *,
    or_outlines: bool = False,
    reader: ValueReader | None = None,
) -> dict[str, list[Event]]:
    """Load the events of some traces.

    A trace that is too large raises `TraceTooLargeError`. With `or_outlines`, its outline is loaded
    instead.
    """
    outlines, most = {}, capacity()
    for trace, placement in placements.items():
        if placement.size > most:
            if not or_outlines:
                raise too_large(trace, placement.size)
            with suppress(TraceTooLargeError):  # it contradicts itself, so it must be read whole
                outlines[trace] = Outline(session, trace, placement).events
    if outlines:
        placements = {trace: it for trace, it in placements.items() if trace not in outlines}
    return outlines | {
        trace: parts[0] if len(parts) == 1 else distinct(chain(*parts))
        for trace, parts in read_evidence(session, placements, reader=reader).items()
    }


def load_traces(
    session: Session,
    ids: Iterable[str],
    *,
    or_outlines: bool = False,
    reader: ValueReader | None = None,
) -> dict[str, StoredTrace]:
    rows = session.run("SELECT trace, placement, judgement FROM traces WHERE trace IN (?*)", [*ids])
    placements = {trace: _PLACEMENT.load(placement) for trace, placement, _ in rows}
    events = load_events(session, placements, or_outlines=or_outlines, reader=reader)
    return {
        trace: StoredTrace(events[trace], JUDGEMENT.load(judgement), placements[trace])
        for trace, _, judgement in rows
    }
