"""Translates a trace that was downloaded from Langfuse, or fetched from its API, to OTLP.

Each observation becomes a span. It gets back the attributes that it was sent with, and those by
which Langfuse's own SDK states an observation's type, input and output.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw, Struct
from opentelemetry.proto.trace.v1.trace_pb2 import Span, SpanFlags, Status

from whowrote.evidence.encoding import MAX_TIME
from whowrote.otlp.building import Translated, key_values, translated_batches
from whowrote.otlp.from_json import structured, unquoted
from whowrote.otlp.wire import ItemBatch

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_IS_HEX = re.compile("[0-9a-fA-F]+").fullmatch
_REMOTE = (
    SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
)
_TYPES = frozenset(
    [
        "span",
        "event",
        "generation",
        "embedding",
        "agent",
        "chain",
        "tool",
        "retriever",
        "guardrail",
        "evaluator",
    ]
)
_KIND = "a Langfuse observation"


class _Described(Struct, rename="camel", kw_only=True):
    """What a trace and an observation have in common."""

    id: str
    name: str | None = None
    user_id: str | None = None
    session_id: str | None = None
    input: Any = None
    output: Any = None
    metadata: Any = None


class _Observation(_Described, kw_only=True):
    trace_id: str
    start_time: datetime
    end_time: datetime | None = None
    parent_observation_id: str | None = None
    type: str | None = None
    model: str | None = None
    level: str | None = None


class _LangfuseTrace(_Described, kw_only=True):
    timestamp: datetime
    project_id: str | None = None
    observations: list[Raw] | None = None


class _TraceDownload(Struct):
    """A downloaded file.

    Newer versions leave out the trace, and name the user on each observation.
    """

    observations: list[Raw]
    trace: _LangfuseTrace | None = None


def langfuse_batches(text: Raw) -> Iterator[ItemBatch] | None:
    """Return the spans of one trace, or None if the text is not a trace of Langfuse's."""
    if trace := _decoded(text, _LangfuseTrace):
        if trace.observations is None and trace.project_id is None and trace.input is None:
            return None  # any log line may have an id and a time stamp
        # A list of traces gives only the ids of their observations.
        observations = [each for each in trace.observations or () if bytes(each)[:1] != b'"']
    elif download := _decoded(text, _TraceDownload):
        trace, observations = download.trace, download.observations
    else:
        return None
    return _Translation(trace, observations).batches()


def _decoded(text: Raw, kind: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=kind)
    except (ValueError, RecursionError):
        return None


class _Translation:
    def __init__(self, trace: _LangfuseTrace | None, items: list[Raw]) -> None:
        self._trace, self._items = trace, items
        sound: list[_Observation] = [*filter(None, (_decoded(i, _Observation) for i in items))]
        self._ids = {each.id for each in sound}
        tops = [each for each in sound if each.parent_observation_id not in self._ids]
        #: Before Langfuse used OpenTelemetry, the trace itself was the root of its observations.
        self._root: _Observation | None = None
        if trace and (len(tops) != 1 or not _IS_HEX(tops[0].id)):
            stated = (time for each in sound for time in (each.start_time, each.end_time))
            times = [_utc(time) for time in stated if time and 0 < _nanoseconds(time) <= MAX_TIME]
            times.append(_utc(trace.timestamp))
            self._root = _Observation(
                id=f"trace {trace.id}",
                trace_id=trace.id,
                name=trace.name,
                start_time=min(times),
                end_time=max(times),
            )

    def batches(self) -> Iterator[ItemBatch]:
        roots = [Raw(msgspec.json.encode(self._root))] if self._root else []
        return translated_batches([*roots, *self._items], self._translate, _KIND)

    def _translate(self, text: Raw) -> Translated:
        given = msgspec.json.decode(text, type=_Observation)
        parent = given.parent_observation_id
        is_top = parent not in self._ids
        if is_top and self._root and given.id != self._root.id:
            parent, is_top = self._root.id, False
        resource, attributes = _attributes(given)
        if is_top and self._trace:
            of_resource, of_trace = _attributes(self._trace)
            resource, attributes = of_resource | resource, of_trace | attributes
        kind = _kind_of(given)
        attributes["langfuse.observation.type"] = "agent" if is_top and kind == "span" else kind
        span = Span(
            trace_id=_id(given.trace_id, 16),
            span_id=_id(given.id, 8),
            parent_span_id=_id(parent, 8) if parent else b"",
            flags=_REMOTE if is_top and parent else 0,
            name=given.name or kind,
            start_time_unix_nano=_nanoseconds(given.start_time),
            end_time_unix_nano=_nanoseconds(given.end_time or given.start_time),
            attributes=key_values(attributes),
            status=Status(code=Status.STATUS_CODE_ERROR) if given.level == "ERROR" else None,
        )
        return resource, span


def _kind_of(observation: _Observation) -> str:
    """Return an observation's type. One that has none of Langfuse's is a call if it has a model."""
    kind = (observation.type or "").strip().lower()
    if kind in _TYPES:
        return kind
    return "generation" if observation.model else kind or "span"


def _attributes(item: _Described) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return an item's resource attributes, and its own, which include its other metadata."""
    metadata = _mapping(item.metadata)
    resource = _take_group(metadata, "resourceAttributes")
    own = _take_group(metadata, "attributes")
    _take_group(metadata, "scope")
    stated = {
        "user.id": item.user_id or None,
        "session.id": item.session_id or None,
        "langfuse.observation.input": unquoted(item.input),
        "langfuse.observation.output": unquoted(item.output),
    }
    return resource, metadata | own | {k: value for k, value in stated.items() if value is not None}


def _mapping(value: Any) -> dict[str, Any]:
    value = structured(value)
    return dict(value) if type(value) is dict else {}


def _take_group(metadata: dict[str, Any], name: str) -> dict[str, Any]:
    """Remove a group from metadata, where it is either nested or spelled with a prefix."""
    prefixed = [key for key in metadata if key.startswith(f"{name}.")]
    flat = {key.removeprefix(f"{name}."): metadata.pop(key) for key in prefixed}
    return _mapping(metadata.pop(name, None)) | flat


def _id(id: str, size: int) -> bytes:
    """Convert a Langfuse id to bytes.

    An OpenTelemetry id or a UUID is kept, and any other hashed.
    """
    digits = id.replace("-", "")
    if len(digits) == 2 * size and _IS_HEX(digits):
        return bytes.fromhex(digits)
    return sha256(id.encode()).digest()[:size]


def _utc(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _nanoseconds(time: datetime) -> int:
    return (_utc(time) - _EPOCH) // timedelta(microseconds=1) * 1000
