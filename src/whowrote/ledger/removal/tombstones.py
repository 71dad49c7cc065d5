"""Remembers what was erased or pruned, by id alone."""

import time
from collections.abc import Iterable
from typing import NamedTuple, get_args

from whowrote.evidence.events import Event, ForeignSpan, TraceEvent
from whowrote.ledger.database import Session, read_meta, write_meta
from whowrote.ledger.indexes.traces import stored_among
from whowrote.rules.erasure import Erasure, Kind, time_of

PRUNED_BEFORE = "pruned_before"
#: In `meta`: how often tombstones have been added for an erasure.
HAS_ERASED = "has_erased"
_COLUMNS = "name, kind, subject, time"

Arrivals = dict[str, list[Event]]


class Tombstone(NamedTuple):
    name: str
    kind: Kind
    subject: str
    time: int


def tombstones_of(erasure: Erasure, subject: str) -> set[Tombstone]:
    return {
        Tombstone(id, kind, subject, at)
        for kind in get_args(Kind)
        for id, at in getattr(erasure, kind).items()
    }


def bury(session: Session, stones: Iterable[Tombstone]) -> None:
    session.insert("tombstones", _COLUMNS, sorted(stones))
    write_meta(session, HAS_ERASED, int(read_meta(session, HAS_ERASED) or 0) + 1)


def revisions_of(session: Session, subject: str) -> list[str]:
    """Return the revisions that were erased for a subject before."""
    sql = "SELECT DISTINCT name FROM tombstones WHERE subject = ? AND kind = 'revision'"
    return [id for (id,) in session.run(sql, subject)]


def find(session: Session, ids: Iterable[str]) -> list[Tombstone]:
    sql = f"SELECT {_COLUMNS} FROM tombstones WHERE name IN (?*) AND kind <> 'pruned'"
    return [Tombstone(*row) for row in session.run(sql, [*ids])]


def bury_pruned(session: Session, traces: list[str], before: int) -> None:
    now = time.time_ns()
    session.insert("tombstones", _COLUMNS, ((trace, "pruned", "", now) for trace in traces))
    write_meta(session, PRUNED_BEFORE, max(before, int(read_meta(session, PRUNED_BEFORE) or 0)))


def forget_pruned(session: Session, before: int, limit: int) -> int:
    sql = "SELECT name FROM tombstones WHERE kind = 'pruned' AND time < ? LIMIT ?"
    names = [name for (name,) in session.run(sql, before, limit)]
    session.run("DELETE FROM tombstones WHERE name IN (?*) AND kind = 'pruned'", names)
    return len(names)


def pruned_among(session: Session, traces: Iterable[str]) -> list[str]:
    sql = "SELECT name FROM tombstones WHERE name IN (?*) AND kind = 'pruned'"
    return [trace for (trace,) in session.run(sql, [*traces])]


def unpruned(session: Session, arrivals: Arrivals, before: int) -> Arrivals:
    """Return the arrivals without the events of turns that have been pruned."""
    if not (pruned := pruned_among(session, arrivals)):
        return arrivals
    revived = stored_among(session, pruned)
    admitted = dict(arrivals)
    for trace in pruned:
        newer = [event for event in admitted.pop(trace) if time_of(event) >= before]
        # A late verdict or watermark alone would look like a turn whose opening was lost.
        if newer and (trace in revived or any(map(_is_work, newer))):
            admitted[trace] = newer
    return admitted


def _is_work(event: Event) -> bool:
    if isinstance(event, ForeignSpan):
        return bool(event.changes or event.seen)
    return isinstance(event, TraceEvent) and event.n > 0
