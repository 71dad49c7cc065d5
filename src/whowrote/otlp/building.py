"""Builds OTLP items from another format's values, for the translations of downloaded traces."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
from google.protobuf.message import Error as ProtobufError
from msgspec import Raw
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from whowrote.evidence.events import Rejection
from whowrote.otlp.wire import ItemBatch, batched

#: A span, with the attributes of its resource.
Translated = tuple[Mapping[str, Any], Span]

_INT64 = range(-(1 << 63), 1 << 63)


def key_values(attributes: Mapping[str, Any]) -> list[KeyValue]:
    """Convert attributes to OTLP.

    A structure becomes a JSON string, as instrumentations write it.
    """
    return [KeyValue(key=key, value=_any(v)) for key, v in attributes.items() if v is not None]


def _any(value: Any) -> AnyValue:
    if type(value) is str:
        return AnyValue(string_value=value)
    if type(value) is bool:
        return AnyValue(bool_value=value)
    if type(value) is int and value in _INT64:
        return AnyValue(int_value=value)
    if type(value) is float:
        return AnyValue(double_value=value)
    return AnyValue(string_value=msgspec.json.encode(value).decode())


def translated_batches(
    items: Iterable[Raw], translate: Callable[[Raw], Translated], kind: str
) -> Iterator[ItemBatch]:
    """Translate each item alone, so that a bad one spoils no other. `kind` names one in errors."""

    def serialised(item: Raw) -> tuple[Mapping[str, Any], bytes | Rejection]:
        try:
            resource, span = translate(item)
            return resource, span.SerializeToString()
        except (ValueError, OverflowError, RecursionError, ProtobufError) as error:
            # Only a validation error is known to describe the value without quoting it.
            is_safe = isinstance(error, msgspec.ValidationError)
            cause = error if is_safe else "a value is malformed or out of range"
            return {}, Rejection(f"it is not {kind}: {cause}", bytes(item))

    for attributes, group in groupby(map(serialised, items), itemgetter(0)):
        resource = Resource(attributes=key_values(attributes)).SerializeToString()
        yield from batched("traces", resource, map(itemgetter(1), group))
