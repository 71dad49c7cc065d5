"""Tracks what has been erased, and extends an erasure to evidence that arrives late."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from whowrote.evidence import events as ev
from whowrote.evidence.ids import NAMESPACE_WIDTH, derive, pseudonym, record_id, store_id
from whowrote.rules.assembly import assemble, distinct
from whowrote.rules.facts import AttemptFact, TurnFacts
from whowrote.rules.lineage import derived_in_turn, written_after
from whowrote.rules.span_tree import turn_id_for

ERASED = ev.Content(absent="erased")

Kind = Literal["subject", "turn", "trace", "record", "revision", "name"]
EventId = tuple[str, int]


class Erasure(Struct):
    """What has been erased.

    The first six fields are tombstones, which map ids to the time of their erasure.
    """

    subject: dict[str, int] = {}  # people, and records that are erased whole
    turn: dict[str, int] = {}  # turns whose content is all erased, whenever it was made
    trace: dict[str, int] = {}  # traces whose sources, answers and spans may repeat erased content
    record: dict[str, int] = {}  # records that held an erased value
    revision: dict[str, int] = {}  # revisions that must be removed from their stores
    name: dict[str, int] = {}  # records, namespaces and stores whose names are erased too
    #: The erased values, by record and digest. They are never stored, and last for one scrubbing.
    values: dict[tuple[str, str], ev.Content] = {}
    #: For late evidence: the values that were not erased. Any other might have been.
    spared: set[tuple[str, str]] | None = None
    #: For each turn that read an erased value, the time from which it may repeat that value.
    echoes: dict[str, int] = {}
    #: As `echoes`, but these turns' sources are kept, because live records came from them.
    quotes: dict[str, int] = {}

    def covers(self, record: str, seen: ev.Seen, time: int) -> bool:
        """Say whether a read saw an erased value."""
        value = record, seen.content.digest if seen.content else ""
        if seen.content == ERASED or value in self.values:
            return True
        is_unknown = seen.partial or (self.spared is not None and value not in self.spared)
        return is_unknown and time <= self.record.get(record, -1)


def person_id(tenant: str | None, user: str | None) -> str:
    return derive(f"person {tenant and pseudonym(tenant)} {user and pseudonym(user)}")


def people_of(who: ev.Identity | None) -> set[str]:
    if who is None:
        return set()
    return {person_id(*p) for p in ((who.tenant, who.user), (who.tenant, None), (None, who.user))}


def time_of(event: ev.Event) -> int:
    return event.began if isinstance(event, ev.ForeignSpan) else event.time


def id_of(event: ev.Event) -> EventId:
    return (event.span, 0) if isinstance(event, ev.ForeignSpan) else (event.producer, event.seq)


def turn_of(event: ev.Event) -> str:
    if isinstance(event, ev.Intent):
        return event.turn or event.closed_turn or ""
    if isinstance(event, ev.ForeignSpan):
        return derive(event.trace)
    return event.turn if isinstance(event, ev.TraceEvent) else ""


def ids_in(events: Iterable[ev.Event]) -> set[str]:
    """Return every id whose tombstone would bear on these events."""
    ids, records = set[str](), set[str]()
    for event in events:
        ids.add(turn_of(event))
        if isinstance(event, ev.Open | ev.ForeignSpan):
            ids |= people_of(event.identity)
        if isinstance(event, ev.ForeignSpan) and event.identity:
            ids.add(turn_id_for(event.trace, event.identity.user))
        if isinstance(event, ev.Intent):
            records.add(record_id(event.store, event.namespace, event.key))
        if isinstance(event, ev.ReadEvent | ev.ForeignSpan):
            records.update(record_id(event.store, e.namespace, e.key) for e in event.seen)
        if isinstance(event, ev.ForeignSpan):
            records.update(record_id(event.store, e.namespace, e.key) for e in event.changes)
            if event.store:
                ids.add(store_id(event.store))
    return ids | records | {record[:NAMESPACE_WIDTH] for record in records}


def extend(erasure: Erasure, trace: str, events: list[ev.Event], late: set[EventId]) -> set[str]:
    """Extend an erasure to cover one trace, and return the records with newly erased values."""
    records = set()
    for turn in assemble(trace, distinct(events), 0):
        for attempt, until, is_theirs in _condemned(erasure, turn, late):
            erasure.trace.setdefault(trace, until)
            if attempt.content is None or attempt.content == ERASED:
                continue
            record, until = attempt.record, max(until, attempt.time)
            if is_theirs:
                erasure.revision[attempt.id] = until
            if (record, attempt.content.digest) not in erasure.values:
                erasure.values[record, attempt.content.digest] = attempt.content
                erasure.record[record] = max(until, erasure.record.get(record, 0))
                records.add(record)
    return records


def _condemned(
    erasure: Erasure, turn: TurnFacts, late: set[EventId]
) -> Iterator[tuple[AttemptFact, int, bool]]:
    """Yield each attempt to erase, the erasure's time, and whether it is surely the subject's."""
    erased_at = max((erasure.subject.get(id, 0) for id in people_of(turn.identity)), default=0)
    if turn.began <= erased_at:
        erasure.turn.setdefault(turn.id, erased_at)
    if until := erasure.turn.get(turn.id):
        erasure.trace.setdefault(turn.trace, until)
    for attempt in turn.attempts:
        if until:
            yield attempt, until, True
        elif attempt.time <= (whole := erasure.subject.get(attempt.record, -1)):
            erasure.echoes[turn.id] = 0
            yield attempt, whole, True
    late_seqs = {seq for _, seq in late}
    for read in turn.reads:
        if read.record not in erasure.record or not erasure.covers(
            read.record, read.seen, read.time
        ):
            continue
        until = erasure.record[read.record]
        erasure.trace.setdefault(turn.trace, until)
        erasure.echoes[turn.id] = min(read.began, erasure.echoes.get(turn.id, read.began))
        value = erasure.values.get((read.record, read.digest))
        for attempt in derived_in_turn(turn, read, value):
            yield attempt, until, True
        # With the erased text gone, a copy of it cannot be told from any other write.
        is_late = (read.cited_as or (0,))[0] in late_seqs
        for attempt in written_after(turn, read) if value is None else ():
            if is_late or (attempt.intent.seq if attempt.intent else 0) in late_seqs:
                yield attempt, until, False
