import gzip
import json
import random
import zlib
from contextlib import suppress

import msgspec
import pytest

from tests.support.spans import as_json, at, log, operation, records, request, span
from whowrote.evidence.encoding import EVENT_NAME, encode_event
from whowrote.evidence.events import Close, ForeignSpan, Rejection, Watermark
from whowrote.otlp import conventions, wire
from whowrote.otlp.exporter import log_records
from whowrote.otlp.requests import MAX_BODY_BYTES, Request
from whowrote.otlp.translate import Tally, Translator
from whowrote.otlp.wire import JSON, PROTOBUF, MalformedError, TooLargeError, sized


def decode(body, media_type=PROTOBUF, encoding="identity", signal="traces"):
    batches = Request(signal, body, media_type, encoding).batches()
    return [item for batch in batches for item in Translator()(batch, Tally())]


def json_request(*spans):
    return b'{"resourceSpans":[{"scopeSpans":[{"spans":[%b]}]}]}' % b",".join(spans)


def json_span(**fields):
    ids = {"traceId": "ab" * 16, "spanId": "cd" * 8}
    return json.dumps({**ids, "startTimeUnixNano": "1", "endTimeUnixNano": 2, **fields}).encode()


def reasons(items):
    return [item.reason for item in items if isinstance(item, Rejection)]


def rich_span():
    attributes = {**records(a="é"), "b": b"\xff", "f": 1.5, "t": False, "z": 0, "l": [{"k": []}]}
    link = {"trace_id": b"t" * 16, "span_id": b"s" * 8}
    return operation("create_memory", attributes, kind=3, links=[link], events=[{"name": "e"}])


def test_a_span_is_equal_in_every_encoding():
    message = request(rich_span())
    body = message.SerializeToString()
    expected = decode(body)
    assert len(expected) == 1 and expected[0].changes
    assert decode(as_json(message), JSON) == expected
    assert decode(gzip.compress(body[:9]) + gzip.compress(body[9:]), encoding="gzip") == expected
    assert decode(zlib.compress(body), encoding="deflate") == expected


def test_defaults_that_an_exporter_spells_out_make_no_difference():
    item = span().SerializeToString()
    spelled = item + b"\x50\x00" + sized(15, b"")  # dropped_attributes_count: 0, status: {}
    assert decode(wire.encode_request(b"", [spelled])) == decode(wire.encode_request(b"", [item]))


@pytest.mark.parametrize(
    "fields",
    [
        {"traceId": "AB" * 16},
        {"traceId": "q6urq6urq6urq6urq6urqw==", "spanId": "zc3Nzc3Nzc0="},
        {"kind": "SPAN_KIND_UNSPECIFIED", "parentSpanId": "", "links": None, "newField": {"a": 1}},
        {"startTimeUnixNano": None, "start_time_unix_nano": 1.0},
    ],
)
def test_json_is_read_as_real_exporters_spell_it(fields):
    assert decode(json_request(json_span(**fields)), JSON) == decode(
        json_request(json_span()), JSON
    )


def test_a_lone_surrogate_from_javascript_is_kept_as_its_escape():
    [event] = decode(json_request(json_span(name="😀 \\ud83d cut \ud83d")), JSON)
    assert event.name == "😀 \\ud83d cut \\ud83d"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"trace_id": b""}, "trace id is empty"),
        ({"trace_id": bytes(16)}, "trace id is all zeros"),
        ({"span_id": b"short"}, "span id is not 8 bytes long"),
        ({"parent_span_id": b"short"}, "parent span id is not 8 bytes long"),
        ({"span_id": b"12345678", "parent_span_id": b"12345678"}, "its own parent"),
        ({"end_time_unix_nano": 2**64 - 1}, "Unix nanoseconds"),
        ({"end_time_unix_nano": 0}, "a time is missing"),
    ],
)
def test_a_bad_span_does_not_take_its_batch_with_it(fields, reason):
    message = request(span(), span(**fields), span())
    for items in decode(message.SerializeToString()), decode(as_json(message), JSON):
        assert len(items) == 3
        [given] = reasons(items)
        assert reason in given


def test_a_clock_that_was_set_back_gives_an_interval_that_covers_both_times():
    [event] = decode(request(span(during=(2, 1))).SerializeToString())
    assert (event.began, event.ended) == (at(1), at(2))


def nested(depth):
    value = b""
    for _ in range(depth):
        value = sized(5, sized(1, value))
    return sized(9, sized(1, b"k") + sized(2, value))


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (sized(5, b"\xff"), "not UTF-8"),
        (b"\x4a\x7f", "damaged"),
        (nested(500), "nested too deeply"),
        (b"\x6a\x00" * 600_000, "more than 131072 fields"),
    ],
    ids=["text", "cut", "deep", "wide"],
)
def test_damaged_protobuf_inside_one_span_rejects_that_span(damage, reason):
    good, bad = span().SerializeToString(), span().SerializeToString() + damage
    first, second = decode(wire.encode_request(b"", [good, bad]))
    assert isinstance(first, ForeignSpan) and second.payload == bad and reason in second.reason


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (b"7", "where a JSON object belongs"),
        (json_span(traceId="zz"), "traceId has the wrong type"),
        (json_span(name=5), "name has the wrong type"),
        (json_span(kind=[]), "kind has the wrong type"),
        (json_span(attributes={"a": 1}), "attributes is not a list"),
        (json_span(endTimeUnixNano=-1), "out of range"),
        (json_span(endTimeUnixNano="9" * 5000), "wrong type"),
        (json_span(endTimeUnixNano=1)[:-2] + b"1e999}", "out of range"),
        (json_span(links=[{}] * 300_000), "more than 131072 fields"),
        (
            b'{"attributes":[{"value":%b{}%b}]}' % (b'{"arrayValue":{"values":[' * 99, b"]}}" * 99),
            "nested too deeply",
        ),
    ],
    ids=range(10),
)
def test_bad_json_inside_one_span_rejects_that_span(text, reason):
    items = decode(json_request(json_span(), text), JSON)
    [given] = reasons(items)
    assert len(items) == 2 and reason in given


def test_a_name_that_would_be_copied_to_every_item_or_record_has_a_limit():
    long = "x" * 2000
    for message in (
        request(span(), resource={"host.id": long}),
        request(span(), resource={"tenant.id": long}),
        request(operation("create_memory", {"memory.namespace": long})),
    ):
        [reason] = reasons(decode(message.SerializeToString()))
        assert "longer than 1024 characters" in reason


def test_a_bad_resource_rejects_only_its_own_spans():
    item = span().SerializeToString()
    items = decode(wire.encode_request(b"\x0a\x7f", [item]) + wire.encode_request(b"", [item]))
    assert len(items) == 2 and reasons(items)[0].startswith("its resource is bad")


@pytest.mark.parametrize(
    ("body", "media_type", "encoding", "error", "message"),
    [
        (request(span()).SerializeToString()[:-3], PROTOBUF, "identity", MalformedError, "cut"),
        (b"\x0a" + b"\xff" * 20, PROTOBUF, "identity", MalformedError, "damaged"),
        (b'{"resourceSpans": []}', PROTOBUF, "identity", MalformedError, "not protobuf"),
        (b"\x0a\x00" * 300_000, PROTOBUF, "identity", TooLargeError, "smaller batches"),
        (b'{"resourceSpans": [', JSON, "identity", MalformedError, "truncated"),
        (b'{"resourceSpans": 1}', JSON, "identity", MalformedError, "resourceSpans"),
        (b'{"a":' * 100_000, JSON, "identity", MalformedError, "nested too deeply"),
        (json_request(*[b"1"] * 300_000), JSON, "identity", TooLargeError, "smaller batches"),
        (b"[" + b"{}," * 3_000_000, JSON, "identity", TooLargeError, "smaller batches"),
        (as_json(request(log("x"))), JSON, "identity", MalformedError, "/v1/logs"),
        (gzip.compress(b"x" * 99)[:-9], PROTOBUF, "gzip", MalformedError, "gzip"),
        (zlib.compress(b"x" * 99)[:-5], PROTOBUF, "deflate", MalformedError, "deflate"),
    ],
    ids=range(12),
)
def test_an_unusable_request_is_refused_with_the_cause(body, media_type, encoding, error, message):
    with pytest.raises(error, match=message):
        decode(body, media_type, encoding)


def test_decompression_stops_at_the_limit():
    with pytest.raises(TooLargeError, match="64 MiB"):
        decode(gzip.compress(bytes(MAX_BODY_BYTES // 8), 1) * 1000, encoding="gzip")


def test_commas_inside_strings_do_not_count_as_values():
    [event] = decode(json_request(json_span(name='\\",' * 400_000)), JSON)
    assert len(event.name) == 1_200_000


def test_evidence_crosses_the_wire_as_log_records_that_protobuf_itself_can_read():
    events = [
        Watermark("h-p", 1, 5, stores={"trace": ("x" * 20_000,)}),
        Close("h-p", 2, 6, "ab" * 16, "cd" * 8, "cd" * 8, 1),
    ]
    body = wire.encode_request(b"", log_records([encode_event(event) for event in events]))
    assert decode(body, signal="logs") == events
    message = type(request(log(""))).FromString(body)
    assert decode(as_json(message), JSON, signal="logs") == events
    last = message.resource_logs[0].scope_logs[0].log_records[-1]
    assert (last.event_name, last.trace_id.hex()) == (EVENT_NAME, "ab" * 16)


def test_evidence_named_by_an_attribute_is_read_and_a_later_version_is_not_ignored():
    event = Watermark("h-p", 1, 5)
    body = {"string_value": encode_event(event).decode()}
    message = request(log("", {"event.name": EVENT_NAME}, body=body), log("whowrote.evidence.v2"))
    read, refused = decode(message.SerializeToString(), signal="logs")
    assert read == event and "Upgrade the collector" in refused.reason


ODD_VALUES = [
    "", "x", "[", "[]", "{}", "[1]", "[[]]", '[{"id": [], "content": {}}]', '["\\ud800"]',
    '[{"role": [], "parts": [1, {"type": "text"}]}]', '[{"id": "\\ud800", "content": "\\ud800"}]',
    "[" * 2000 + "]" * 2000, "[NaN]", "9" * 5000, 0, 3, -1, 2.5, float("inf"), True,
    "__REDACTED__", b"\xff", [], [[1]], {}, {"role": "user"}, [{"role": "user", "content": b"x"}],
]  # fmt: skip


def test_no_attribute_of_any_type_breaks_the_conventions():

    chance = random.Random(0)
    names = [name for names in conventions.FACTS.values() for name in names]
    names += [name.replace(".N.", ".0.") for name in conventions.CELLS]
    operations = list(conventions.ROLES["gen_ai.operation.name"])
    spans = [
        operation(
            chance.choice(operations),
            {name: chance.choice(ODD_VALUES) for name in chance.sample(names, 6)},
        )
        for _ in range(3000)
    ]
    items = decode(request(*spans).SerializeToString())
    accepted = [item for item in items if isinstance(item, ForeignSpan)]
    assert len(items) == len(spans) and len(accepted) > 1000
    assert (
        msgspec.msgpack.decode(msgspec.msgpack.encode(accepted), type=list[ForeignSpan]) == accepted
    )


@pytest.mark.parametrize("media_type", [PROTOBUF, JSON])
def test_no_damage_to_a_request_raises_anything_but_a_refusal(media_type):
    message = request(rich_span(), rich_span(), resource={"host.id": "h"})
    body = as_json(message) if media_type == JSON else message.SerializeToString()
    chance, outcomes = random.Random(0), set()
    for _ in range(2000):
        start = chance.randrange(len(body))
        damaged = (
            body[:start] + chance.randbytes(1) + body[start + chance.choice((0, 1, 1, 1, 9)) :]
        )
        with suppress(MalformedError):
            outcomes.add(len(reasons(decode(damaged, media_type))))
    assert {0, 1} <= outcomes
