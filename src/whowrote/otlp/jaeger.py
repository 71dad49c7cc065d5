"""Translates the JSON that Jaeger's "Download JSON" button and its `/api/traces` give to OTLP."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from whowrote.otlp.building import Translated, key_values, translated_batches
from whowrote.otlp.wire import ItemBatch

_MICROSECOND = 1000
_KINDS = {name.removeprefix("SPAN_KIND_").lower(): number for name, number in Span.SpanKind.items()}
# Jaeger leaves out the leading zeros of an id.
_TraceId = Annotated[str, Meta(pattern="^[0-9a-fA-F]{1,32}$")]
_SpanId = Annotated[str, Meta(pattern="^[0-9a-fA-F]{0,16}$")]


class _Tag(Struct):
    key: str
    value: Any = None


class _JaegerProcess(Struct, rename="camel"):
    service_name: str | None = None
    tags: list[_Tag] | None = None


class _Reference(Struct):
    traceID: _TraceId
    spanID: _SpanId
    refType: str = "CHILD_OF"


class _JaegerLog(Struct):
    timestamp: int = 0
    fields: list[_Tag] | None = None


class _JaegerSpan(Struct):
    traceID: _TraceId
    spanID: _SpanId
    startTime: int
    duration: int = 0
    operationName: str | None = None
    parentSpanID: _SpanId | None = None
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_JaegerLog] | None = None
    processID: str | None = None
    process: _JaegerProcess | None = None


class _JaegerTrace(Struct):
    traceID: str
    spans: list[Raw]
    processes: dict[str, Raw] | None = None


def jaeger_batches(text: Raw) -> Iterator[ItemBatch] | None:
    """Return the spans of one trace, or None if the text is not a trace of Jaeger's."""
    try:
        trace = msgspec.json.decode(text, type=_JaegerTrace)
    except (ValueError, RecursionError):
        return None
    translate = partial(_translate, processes=trace.processes or {})
    return translated_batches(trace.spans, translate, "a Jaeger span")


def _values(tags: list[_Tag] | None) -> dict[str, Any]:
    return {tag.key: tag.value for tag in tags or ()}


def _translate(text: Raw, processes: dict[str, Raw]) -> Translated:
    given = msgspec.json.decode(text, type=_JaegerSpan, strict=False)
    process = given.process or msgspec.json.decode(
        processes.get(given.processID or "", b"{}"), type=_JaegerProcess
    )
    tags = _values(given.tags)
    has_failed = tags.pop("otel.status_code", None) == "ERROR" or tags.get("error") in (
        True,
        "true",
    )
    span = Span(
        trace_id=bytes.fromhex(given.traceID.zfill(32)),
        span_id=bytes.fromhex(given.spanID.zfill(16)),
        parent_span_id=_parent(given),
        name=given.operationName or "",
        kind=_KINDS.get(str(tags.pop("span.kind", None)), Span.SPAN_KIND_INTERNAL),
        start_time_unix_nano=given.startTime * _MICROSECOND,
        end_time_unix_nano=(given.startTime + given.duration) * _MICROSECOND,
        dropped_attributes_count=_count(tags.pop("otel.dropped_attributes_count", 0)),
        dropped_events_count=_count(tags.pop("otel.dropped_events_count", 0)),
        attributes=key_values(tags),
        events=map(_event, given.logs or ()),
        status=Status(code=Status.STATUS_CODE_ERROR if has_failed else Status.STATUS_CODE_UNSET),
    )
    return {**_values(process.tags), "service.name": process.service_name}, span


def _count(value: Any) -> int:
    return msgspec.convert(value, int, strict=False)


def _parent(span: _JaegerSpan) -> bytes:
    """Return a span's parent id. As in Jaeger, a span with no parent takes the one it follows."""
    trace = int(span.traceID, 16)
    own = [each for each in span.references or () if int(each.traceID, 16) == trace]
    own.sort(key=lambda reference: reference.refType != "CHILD_OF")
    parent = own[0].spanID if own else span.parentSpanID
    return bytes.fromhex(parent.zfill(16)) if parent else b""


def _event(log: _JaegerLog) -> Span.Event:
    fields = _values(log.fields)
    name, time = str(fields.pop("event", "log")), log.timestamp * _MICROSECOND
    return Span.Event(time_unix_nano=time, name=name, attributes=key_values(fields))
