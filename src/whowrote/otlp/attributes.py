"""Reads the attributes of a stored span, for a person to look at."""

from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from whowrote.otlp.messages import plain


def attributes_of(raw: bytes) -> dict[str, Any]:
    """Return the attributes of a span as it was received. An erased span has none."""
    return {each.key: plain(each.value) for each in Span.FromString(raw).attributes}
