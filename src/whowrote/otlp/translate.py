"""Turns batches of OTLP items into evidence. A bad item is rejected without affecting the rest."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError

from whowrote.errors import UsageError
from whowrote.evidence.content import Capture
from whowrote.evidence.encoding import EVENT_NAME, MAX_TIME, decode_event
from whowrote.evidence.events import UNKNOWN_SERVICE, Event, ForeignSpan, Rejection
from whowrote.evidence.ids import derive
from whowrote.evidence.span_bytes import without_ids_and_times
from whowrote.otlp import conventions
from whowrote.otlp.facts import Facts, facts_of, resource_facts
from whowrote.otlp.meaning import interpret, name_in
from whowrote.otlp.messages import (
    MESSAGES,
    EventsView,
    LogView,
    ResourceView,
    check_size,
    normalised_log,
    parse_spans,
)
from whowrote.otlp.wire import ItemBatch, MalformedError, TooLargeError

Item = Event | Rejection

MAX_REASONS = 3
MAX_RESOURCE_BYTES = 1 << 18
_RECENT_RESOURCES = 16  # a sender repeats its resource in every request
_FAULTS = (DecodeError, UsageError)
_NO_TRACE, _NO_SPAN = "0" * 32, "0" * 16
_STATUS_ERROR = b"\x18\x02"  # the field that holds its code
_AT_ONCE = 64  # this many spans fit in the processor's cache
_KNOWS_REMOTE, _IS_REMOTE = 0x100, 0x200  # the flags that describe a span's parent
_ENTRY_KINDS = 2, 5  # a server and a consumer
_DAMAGED = "its protobuf is damaged, nested too deeply, or has text that is not UTF-8"


@dataclass
class Tally:
    """How many items were read, and what became of those that are not evidence."""

    spans: int = 0
    logs: int = 0
    rejected: int = 0
    ignored: int = 0  # log records that say nothing of memory or verdicts
    reasons: Counter[str] = field(default_factory=Counter)

    def reject(self, reason: str) -> None:
        self.rejected += 1
        if reason in self.reasons or len(self.reasons) < MAX_REASONS:
            self.reasons[reason] += 1

    @property
    def why(self) -> str:
        return "; ".join(f"{reason} ({count})" for reason, count in self.reasons.items())


class _ResourceFacts:
    """What a resource says of all its items."""

    def __init__(self, resource: bytes) -> None:
        if len(resource) > MAX_RESOURCE_BYTES:
            raise TooLargeError(f"it is larger than {MAX_RESOURCE_BYTES >> 10} KiB")
        facts = resource_facts(ResourceView.FromString(resource).attributes)
        host, service = name_in(facts, "host") or "", name_in(facts, "service") or ""
        self.host = "" if host in conventions.ANONYMOUS_HOSTS else host
        self.service = service or UNKNOWN_SERVICE
        self.clock = derive(service)[:8]  # with no host, it names the clock within a trace
        self.identity: Facts = {fact: facts[fact] for fact in conventions.IDENTITY if fact in facts}


class Translator:
    def __init__(self, digest_key: str | None = None) -> None:
        self._capture = Capture(digest_key)
        self._origin_of = lru_cache(_RECENT_RESOURCES)(_ResourceFacts)

    def __call__(self, batch: ItemBatch, tally: Tally) -> list[Item]:
        if batch.signal == "traces":
            tally.spans += len(batch.items)
        else:
            tally.logs += len(batch.items)
        sound = [item for item in batch.items if type(item) is not Rejection]
        items: list[Item] = [item for item in batch.items if type(item) is Rejection]
        try:
            origin = self._origin_of(batch.resource)
        except _FAULTS as error:
            items += (Rejection(f"its resource is bad: {_reason(error)}", item) for item in sound)
        else:
            if batch.signal == "traces":
                for at in range(0, len(sound), _AT_ONCE):
                    items += self._sift_spans(sound[at : at + _AT_ONCE], origin)
            else:
                items += self._sift_logs(sound, origin, tally)
        for item in items:
            if type(item) is Rejection:
                tally.reject(item.reason)
        return items

    def _sift_spans(self, items: list[bytes], origin: _ResourceFacts) -> Sequence[Item]:
        """Translate spans together, and one by one only if some of them are bad."""
        try:
            return self._spans(items, origin)
        except _FAULTS as error:
            if len(items) == 1:
                return [Rejection(_reason(error), items[0])]
        return [result for item in items for result in self._sift_spans([item], origin)]

    def _spans(self, items: list[bytes], origin: _ResourceFacts) -> list[ForeignSpan]:
        # One step at a time over all the spans: with warm caches, that is a quarter faster.
        raws, views = parse_spans(items)
        spans = [_span(view, raw, origin) for view, raw in zip(views, raws, strict=True)]
        stated = [facts_of(view.attributes) for view in views]
        capture, identity = self._capture, origin.identity
        for span, (role, facts) in zip(spans, stated, strict=True):
            interpret(span, role, identity | facts if identity else facts, capture)
        eventful = [span for span, view in zip(spans, views, strict=True) if view.last_event]
        return spans + [record for span in eventful for record in self._events(span)]

    def _sift_logs(self, records: list[bytes], origin: _ResourceFacts, tally: Tally) -> list[Item]:
        items = []
        for record in records:
            try:
                item = self._log(record, origin)
            except _FAULTS as error:
                item = Rejection(_reason(error), record)
            if item is None:
                tally.ignored += 1
            else:
                items.append(item)
        return items

    def _events(self, span: ForeignSpan) -> Iterable[ForeignSpan]:
        for index, event in enumerate(EventsView.FromString(span.raw).events):
            if (role := conventions.EVENT_ROLES.get(event.name)) is None:
                continue
            _, facts = facts_of(event.attributes, role)
            span.dropped += event.dropped_attributes
            if role == "retrieval":
                interpret(span, role, facts, self._capture)
                continue
            own, time = derive(f"{span.span}/{index}"), _time(event.time or span.ended)
            record = ForeignSpan(
                span.trace, own, span.span, event.name, time, time, span.host, log=True
            )
            record.service = span.service
            interpret(record, role, facts, self._capture)
            yield record

    def _log(self, data: bytes, origin: _ResourceFacts) -> Item | None:
        check_size(data, MESSAGES["logs"])
        view = LogView.FromString(data)
        # Pipelines older than the field carry the name as an attribute.
        name = view.name or view.attributes["event.name"].string_value
        if name == EVENT_NAME:
            body = view.body
            if text := body.text or body.data:
                return decode_event(text)
            raise MalformedError("the body of evidence must be JSON in a string")
        if name.startswith(EVENT_NAME.rpartition(".")[0]):
            raise MalformedError(f"its evidence is not {EVENT_NAME}. Upgrade the collector")
        role = conventions.EVENT_ROLES.get(name)
        if role is None or role == "retrieval":
            return None
        raw = normalised_log(data)
        trace, time = (
            _check_id(view.trace.hex(), _NO_TRACE, "trace"),
            _time(view.time or view.observed),
        )
        host = origin.host or f"{trace}/{origin.clock}"
        own, parent = derive(raw.hex()), _parent(view.span.hex())
        record = ForeignSpan(trace, own, parent, name, time, time, host, raw, log=True)
        record.service, record.dropped = origin.service, view.dropped_attributes
        interpret(record, *facts_of(view.attributes, role), self._capture)
        return record


def _span(view: Any, raw: bytes, origin: _ResourceFacts) -> ForeignSpan:
    trace, own, parent = view.trace.hex(), view.span.hex(), view.parent.hex()
    if len(trace) != 32 or len(own) != 16 or trace == _NO_TRACE or own == _NO_SPAN:
        _check_id(trace, _NO_TRACE, "trace")
        _check_id(own, _NO_SPAN, "span")
    if parent and (len(parent) != 16 or parent == _NO_SPAN):
        parent = _parent(parent)
    if parent == own:
        raise MalformedError("it is its own parent")
    began, ended = view.began, view.ended
    if not began <= ended <= MAX_TIME or not ended:
        began, ended = _time(ended), _time(began)  # a clock that was set back, or nonsense
    host = origin.host or f"{trace}/{origin.clock}"
    error = "error" if view.status.endswith(_STATUS_ERROR) else None  # its message may quote memory
    raw = without_ids_and_times(raw, began, ended)
    span = ForeignSpan(trace, own, parent, view.name, began, ended, host, raw, False, error)
    span.service, span.dropped = origin.service, view.dropped_attributes + view.dropped_events
    if parent:
        # Older SDKs and Jaeger do not say whether a parent is remote, so the span's kind decides.
        flags = view.flags
        span.remote = flags & _IS_REMOTE > 0 if flags & _KNOWS_REMOTE else view.kind in _ENTRY_KINDS
    return span


def _reason(error: Exception) -> str:
    return _DAMAGED if isinstance(error, DecodeError) else str(error)


def _check_id(id: str, zeros: str, name: str) -> str:
    if len(id) == len(zeros) and id != zeros:
        return id
    fault = "all zeros" if id == zeros else f"not {len(zeros) // 2} bytes long" if id else "empty"
    raise MalformedError(f"its {name} id is {fault}")


def _parent(id: str) -> str:
    return "" if id in ("", _NO_SPAN) else _check_id(id, _NO_SPAN, "parent span")


def _time(time: int) -> int:
    if 0 < time <= MAX_TIME:
        return time
    raise MalformedError("a time is missing, or is not in Unix nanoseconds between 1970 and 2100")
