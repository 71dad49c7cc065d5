"""Takes erased content out of events, and leaves their numbering, so that nothing looks lost.

A scrubbed write has no digest, so reads near it are `unverified`, and never a bypass.
"""

from collections.abc import Container
from typing import TypeVar

from msgspec.structs import replace

from whowrote.evidence import events as ev
from whowrote.evidence.ids import NAMESPACE_WIDTH, pseudonym, record_id, store_id
from whowrote.evidence.source_names import without_place
from whowrote.rules.assembly import assemble, distinct
from whowrote.rules.erasure import (
    ERASED,
    Erasure,
    EventId,
    id_of,
    people_of,
    person_id,
    turn_of,
)
from whowrote.rules.facts import TurnFacts
from whowrote.rules.history import number

Placed = TypeVar("Placed", ev.Intent, ev.Seen, ev.Change)
Valued = TypeVar("Valued", ev.Seen, ev.Change, ev.Outcome)


class Scrubber:
    """Scrubs the events of one trace. `events` must be all the trace's known events."""

    def __init__(
        self, trace: str, events: list[ev.Event], erasure: Erasure, late: Container[EventId] = ()
    ) -> None:
        self._late = late
        self._erasure, self._until = erasure, erasure.trace.get(trace, -1)
        self._has_steps = any(isinstance(event, ev.TraceEvent) for event in events)
        #: Where a trace has a turn for each of several users, the turn of each span.
        self._turn_of_span: dict[str, TurnFacts] = {}
        if any(isinstance(event, ev.ForeignSpan) and event.identity for event in events):
            turns = assemble(trace, distinct(events), 0)
            split = (turn for turn in turns if turn.foreign and len(turns) > 1)
            self._turn_of_span = {span.span: turn for turn in split for span in turn.spans}
        outcomes = {(e.producer, e.intent): e for e in events if isinstance(e, ev.Outcome)}
        intents = [event for event in events if isinstance(event, ev.Intent)]
        self._intents = {id_of(i) for i in intents if self._is_erased(i, outcomes.get(id_of(i)))}
        # A span's claim is matched to a write by its key alone.
        self._keys = {i.key for i in intents if self._renamed(i.store, i, i.time).key != i.key}

    def _echoes(self, event: ev.SourceEvent | ev.AnswerEvent | ev.VerdictEvent | ev.Intent) -> bool:
        erasure = self._erasure
        if turn_of(event) in erasure.turn:
            return True
        if id_of(event) in self._late and event.time <= self._until:
            return True
        starts = [erasure.echoes, *([] if isinstance(event, ev.SourceEvent) else [erasure.quotes])]
        return any(event.time >= since.get(event.turn, event.time + 1) for since in starts)

    def _holds(self, record: str, content: ev.Content | None) -> bool:
        return content is not None and (record, content.digest) in self._erasure.values

    def _is_erased(self, intent: ev.Intent, outcome: ev.Outcome | None) -> bool:
        record = record_id(intent.store, intent.namespace, intent.key)
        has_failed = intent.refused or (outcome and outcome.state in ("aborted", "no-effect"))
        if intent.content == ERASED or turn_of(intent) in self._erasure.turn:
            return True
        if has_failed:
            return self._echoes(intent) or intent.time <= self._erasure.record.get(record, -1)
        contents = intent.content, outcome.content if outcome else None
        return any(self._holds(record, content) for content in contents)

    def _renamed(self, store: str, item: Placed, time: int) -> Placed:
        record, names = record_id(store, item.namespace, item.key), self._erasure.name
        if time <= names.get(record[:NAMESPACE_WIDTH], -1):
            item = replace(item, namespace=pseudonym(item.namespace))
        is_range = isinstance(item, ev.Seen) and item.since is not None  # of positions, in order
        if item.key is not None and not is_range and time <= names.get(record, -1):
            item = replace(item, key=pseudonym(item.key))
        return item

    def _seen(self, store: str, seen: ev.Seen, time: int) -> ev.Seen:
        record = record_id(store, seen.namespace, seen.key)
        if self._erasure.covers(record, seen, time):
            seen = _blank(seen)
        elif record in self._erasure.record and seen.content and seen.content.json is not None:
            # The store may hold the erased value still. Any newer one came with its own write.
            seen = replace(seen, content=ev.Content(seen.content.digest, absent="erased"))
        return self._renamed(store, seen, time)

    def _missed(self, read: ev.ReadEvent, is_own: bool) -> ev.Seen | None:
        """Scrub a lookup that found nothing.

        What the erased user looked for may name them, even if no record ever had that name.
        """
        if (missed := read.missed) is None or not is_own:
            return missed and self._renamed(read.store, missed, read.time)
        key = missed.key and pseudonym(missed.key)
        return ev.Seen(missed.namespace and pseudonym(missed.namespace), key)

    def _identity(self, who: ev.Identity) -> ev.Identity:
        is_gone = person_id(who.tenant, None) in self._erasure.subject
        return replace(
            who,
            tenant=who.tenant and (pseudonym(who.tenant) if is_gone else who.tenant),
            user=who.user and pseudonym(who.user),
            session=who.session and pseudonym(who.session),
        )

    def __call__(self, event: ev.Event) -> ev.Event:
        is_own = turn_of(event) in self._erasure.turn
        match event:
            case ev.ForeignSpan():
                return self._span(event)
            case ev.Open() if is_own:
                return replace(event, identity=self._identity(event.identity))
            case ev.Conversation() if is_own:
                return replace(event, session=pseudonym(event.session))
            case ev.SourceEvent() if self._echoes(event):
                return replace(event, name=without_place(event.name), content=ERASED)
            case ev.AnswerEvent() if self._echoes(event):
                return replace(event, content=ERASED, found=None)
            case ev.VerdictEvent() if self._echoes(event):
                return replace(event, reason=None)
            case ev.Unknown():  # nobody can tell what it holds
                return replace(event, body=b"")
            case ev.Rotation():
                return self._rotation(event, is_own)
            case ev.ReadEvent():
                seen = [self._seen(event.store, each, event.time) for each in event.seen]
                return replace(event, seen=seen, missed=self._missed(event, is_own))
            case ev.Intent():
                return self._intent(event)
            case ev.Outcome() if is_own or (event.producer, event.intent) in self._intents:
                return _blank(event)
        return event

    def _intent(self, intent: ev.Intent) -> ev.Intent:
        if id_of(intent) in self._intents:
            key = intent.idempotency_key
            intent = replace(
                intent,
                content=intent.content and ERASED,
                idempotency_key=key and pseudonym(key),
                options=None,
                undoes=None,  # the id of a value that was only read is made from its digest
                restores=None,
            )
        return self._renamed(intent.store, intent, intent.time)

    def _rotation(self, rotation: ev.Rotation, is_own: bool) -> ev.Rotation:
        def hidden(name: str) -> str:
            if rotation.entity == "session":
                return pseudonym(name) if is_own else name
            is_gone = rotation.time <= self._erasure.subject.get(person_id(name, None), -1)
            return pseudonym(name) if is_gone else name

        name = hidden(rotation.name) if rotation.entity != "credential" else rotation.name
        return replace(rotation, name=name, to=rotation.to and hidden(rotation.to))

    def _may_repeat(self, span: ev.ForeignSpan, turn: TurnFacts | None) -> bool:
        """Say whether a span may hold what was erased from its trace. Another user's does not."""
        if turn and turn.identity and turn.identity.user and id_of(span) not in self._late:
            return turn.id in self._erasure.quotes and span.began <= self._until
        return span.began <= self._until

    def _span(self, span: ev.ForeignSpan) -> ev.ForeignSpan:
        store, time, turn = span.store, span.began, self._turn_of_span.get(span.span)
        turn_id = turn.id if turn else turn_of(span)
        is_own = turn_id in self._erasure.turn
        is_echo = is_own or turn_id in self._erasure.echoes or self._may_repeat(span, turn)
        # Beside the SDK's events, a span only repeats them.
        is_all = is_own or (is_echo and self._has_steps)

        def place(item: Placed) -> Placed:
            return replace(item, key=pseudonym(item.key or "")) if item.key in self._keys else item

        def seen(item: ev.Seen) -> ev.Seen:
            is_blank = is_all or (is_echo and item.key is None)
            return place(self._seen(store, _blank(item) if is_blank else item, time))

        def change(item: ev.Change, is_blank: bool) -> ev.Change:
            record = record_id(store, item.namespace, item.key)
            is_blank = is_blank or self._holds(record, item.content)
            return place(self._renamed(store, _blank(item) if is_blank else item, time))

        span = replace(
            span,
            store=pseudonym(store)
            if time <= self._erasure.name.get(store_id(store), -1)
            else store,
            seen=tuple(map(seen, span.seen)),
            changes=tuple(change(each, is_all) for each in span.changes),
            claims=tuple(change(each, is_echo) for each in span.claims),
        )
        if not is_echo:
            return span
        is_theirs = is_own or any(id in self._erasure.subject for id in people_of(span.identity))
        return replace(
            span,
            raw=b"",
            error=span.error and "error",
            identity=span.identity
            and (self._identity(span.identity) if is_theirs else span.identity),
            sources=tuple((name, ERASED) for name, _ in span.sources),
            answer=span.answer and ERASED,
        )


def _blank(item: Valued) -> Valued:
    """Remove an item's content, and its version unless that is a number.

    Later numbers would seem to diverge without it, but any other token may be a digest of the
    content.
    """
    version = item.version if item.version and number(item.version) is not None else None
    return replace(item, content=item.content and ERASED, version=version)
