"""Builds the spans and log records of another pipeline, and the requests that carry them."""

import base64
import json
import os
import time

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

SECOND = 10**9
AN_HOUR_AGO = time.time_ns() - 3600 * SECOND


def at(seconds):
    """A time so long ago that every grace period is over."""
    return AN_HOUR_AGO + int(seconds * SECOND)


def any_value(value):
    if isinstance(value, dict):
        return {"kvlist_value": {"values": key_values(value)}}
    if isinstance(value, list):
        return {"array_value": {"values": [any_value(item) for item in value]}}
    kinds = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}
    return {f"{kinds[type(value)]}_value": value}


def key_values(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in (attributes or {}).items()]


def span(attributes=None, *, parent=None, during=(0, 1), name="span", **fields):
    """A root span in a new trace, or a child of `parent`."""
    given = {
        "trace_id": parent.trace_id if parent else os.urandom(16),
        "span_id": os.urandom(8),
        "parent_span_id": parent.span_id if parent else b"",
        "start_time_unix_nano": at(during[0]),
        "end_time_unix_nano": at(during[1]),
    }
    return Span(name=name, attributes=key_values(attributes), **given | fields)


def operation(name, attributes=None, **options):
    return span({"gen_ai.operation.name": name, **(attributes or {})}, name=name, **options)


def records(**contents):
    rows = [{"id": key, "content": content} for key, content in contents.items()]
    return {"gen_ai.memory.records": json.dumps(rows)}


def log(name, attributes=None, *, parent=None, **fields):
    ids = {"trace_id": parent.trace_id, "span_id": parent.span_id} if parent else {}
    given = {"time_unix_nano": at(1), **ids, **fields}
    return LogRecord(event_name=name, attributes=key_values(attributes), **given)


def request(*items, resource=None):
    group = {"resource": {"attributes": key_values(resource)}}
    if items and isinstance(items[0], LogRecord):
        scopes = [{"log_records": items}]
        return ExportLogsServiceRequest(resource_logs=[{**group, "scope_logs": scopes}])
    return ExportTraceServiceRequest(resource_spans=[{**group, "scope_spans": [{"spans": items}]}])


def as_json(message):
    """OTLP/JSON, which differs from protobuf's own in its hex ids and numeric enums."""

    def with_hex_ids(data):
        ids = data.keys() & {"traceId", "spanId", "parentSpanId"}
        return data | {key: base64.b64decode(data[key]).hex() for key in ids}

    text = json.dumps(MessageToDict(message, use_integers_for_enums=True))
    return json.dumps(json.loads(text, object_hook=with_hex_ids)).encode()
