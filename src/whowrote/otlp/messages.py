"""Parses one OTLP item, as itself or as a view in which attributes are a map.

On the wire, a list of `KeyValue` is exactly a `map<string, AnyValue>`. Read as one, an attribute is
found in C, and those that nobody asks for never become Python objects.
"""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span

from whowrote.otlp.wire import SIZED, TooLargeError, fields

MAX_VALUES = 1 << 17
SMALL_BYTES = 1 << 20  # an item up to this size is safe to parse, whatever it holds
SCALAR_BYTES = 16
_UNSET_STATUS = b"\x7a\x00"  # some libraries send an empty status, and others none

# The fields of each view: name, number and type. A type in brackets is repeated. A message
# that is seldom needed is read as bytes, which makes no Python object for it.
_VIEWS = {
    "Resource": [("attributes", 1, "map")],
    "Event": [
        ("time", 1, "fixed64"),
        ("name", 2, "string"),
        ("attributes", 3, "map"),
        ("dropped_attributes", 4, "uint32"),
    ],
    "Span": [
        ("trace", 1, "bytes"),
        ("span", 2, "bytes"),
        ("parent", 4, "bytes"),
        ("name", 5, "string"),
        ("kind", 6, "int32"),
        ("began", 7, "fixed64"),
        ("ended", 8, "fixed64"),
        ("attributes", 9, "map"),
        ("dropped_attributes", 10, "uint32"),
        ("last_event", 11, "bytes"),
        ("dropped_events", 12, "uint32"),
        ("status", 15, "bytes"),
        ("flags", 16, "fixed32"),
    ],
    "Events": [("events", 11, "[Event]")],
    "Items": [("items", 2, "[bytes]")],
    "Spans": [("items", 2, "[Span]")],
    "Body": [("text", 1, "bytes"), ("data", 7, "bytes")],
    "Log": [
        ("time", 1, "fixed64"),
        ("body", 5, "Body"),
        ("attributes", 6, "map"),
        ("dropped_attributes", 7, "uint32"),
        ("trace", 9, "bytes"),
        ("span", 10, "bytes"),
        ("observed", 11, "fixed64"),
        ("name", 12, "string"),
    ],
}


def _build_views() -> dict[str, Any]:
    common = FileDescriptorProto.FromString(common_pb2.DESCRIPTOR.serialized_pb)
    file = FileDescriptorProto(name="views.proto", syntax="proto3", dependency=[common.name])

    def add(message: Any, name: str, number: int, kind: str) -> None:
        if kind == "map":
            entry = message.nested_type.add(name="AttributesEntry", options={"map_entry": True})
            add(entry, "key", 1, "string")
            add(entry, "value", 2, f".{common_pb2.AnyValue.DESCRIPTOR.full_name}")
            kind = f"[{message.name}.AttributesEntry]"
        label = "LABEL_REPEATED" if kind.startswith("[") else "LABEL_OPTIONAL"
        field = message.field.add(name=name, number=number, label=label)
        if kind.islower():
            field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.strip('[]').upper()}")
        else:
            field.type = FieldDescriptorProto.TYPE_MESSAGE
            field.type_name = "." + kind.strip("[.]")

    for name, members in _VIEWS.items():
        message = file.message_type.add(name=name)
        for member in members:
            add(message, *member)
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(common)
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _VIEWS
    }


_views = _build_views()
ResourceView, EventsView, LogView = _views["Resource"], _views["Events"], _views["Log"]
_Items, _Spans = _views["Items"], _views["Spans"]
MESSAGES: dict[str, Any] = {"resource": Resource, "traces": Span, "logs": LogRecord}


def check_size(data: bytes, message: Any) -> None:
    """Refuse an item with so many values that parsing it would take a hundred times its size."""
    if len(data) <= SMALL_BYTES:
        return
    count = 0
    waiting = [(message.DESCRIPTOR, 0, len(data))]
    while waiting:
        descriptor, *extent = waiting.pop()
        for number, kind, start, end in fields(data, *extent):
            if (count := count + 1) > MAX_VALUES:
                raise TooLargeError(f"it has more than {MAX_VALUES} fields and values")
            if kind == SIZED and end - start > SCALAR_BYTES:
                field = descriptor.fields_by_number.get(number)
                if field is not None and field.message_type is not None:
                    waiting.append((field.message_type, start, end))


def normalised_log(item: bytes) -> bytes:
    """Return the same bytes for a log record, whichever library or encoding brought it."""
    return LogRecord.FromString(item).SerializeToString()


def parse_spans(items: list[bytes]) -> tuple[list[bytes], list[Any]]:
    """Return each span's bytes, the same whichever library or encoding brought it, and its view.

    The spans are parsed as one list, which is quicker than allocating a message for each.
    """
    if max(map(len, items), default=0) > SMALL_BYTES:
        for item in items:
            check_size(item, Span)
    listed = _Items(items=[_UNSET_STATUS + item for item in items]).SerializeToString()
    normal = ScopeSpans.FromString(listed).SerializeToString()
    return _Items.FromString(normal).items[:], _Spans.FromString(normal).items[:]


def plain(value: Any) -> Any:
    """Return an `AnyValue` as Python data."""
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [plain(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: plain(pair.value) for pair in value.kvlist_value.values}
    return getattr(value, kind)
