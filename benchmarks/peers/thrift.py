"""OTLP spans as a `Batch` of jaeger.thrift, in the binary protocol: Jaeger 1.31 takes no OTLP."""

from struct import pack

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks.span_load import SERVICE

DOUBLE, I32, I64, STRING, STRUCT, LIST = 4, 8, 10, 11, 12, 15
STOP = b"\0"


def _field(kind, number, value):
    return pack("!bh", kind, number) + value


def _string(number, text):
    return _field(STRING, number, pack("!i", len(data := text.encode())) + data)


def _i32(number, value):
    return _field(I32, number, pack("!i", value))


def _i64(number, value):
    return _field(I64, number, pack("!q", value))


def _structs(number, items):
    return _field(LIST, number, pack("!bi", STRUCT, len(items)) + b"".join(items))


def _tag(attribute):
    value = attribute.value
    match value.WhichOneof("value"):
        case "string_value":
            typed = _i32(2, 0) + _string(3, value.string_value)
        case "double_value":
            typed = _i32(2, 1) + _field(DOUBLE, 4, pack("!d", value.double_value))
        case "int_value":
            typed = _i32(2, 3) + _i64(6, value.int_value)
        case other:
            raise ValueError(f"The span generator made an attribute of a new kind: {other}.")
    return _string(1, attribute.key) + typed + STOP


def _span(span):
    ids = span.trace_id[8:], span.trace_id[:8], span.span_id, span.parent_span_id or bytes(8)
    return b"".join(
        [
            *(_field(I64, number, id) for number, id in enumerate(ids, 1)),
            _string(5, span.name),
            _i32(7, 1),  # sampled
            _i64(8, span.start_time_unix_nano // 1000),
            _i64(9, (span.end_time_unix_nano - span.start_time_unix_nano) // 1000),
            _structs(10, [_tag(attribute) for attribute in span.attributes]),
            STOP,
        ]
    )


def encode(spans):
    process = _field(STRUCT, 1, _string(1, SERVICE) + STOP)
    return process + _structs(2, [_span(Span.FromString(span)) for span in spans]) + STOP
