"""Traces that were downloaded from Jaeger and Langfuse."""

import gzip
import json
from pathlib import Path

import pytest

from tests.otlp.test_files import read
from tests.support.spans import as_json, request, span
from whowrote.evidence.content import json_of
from whowrote.evidence.events import Rejection
from whowrote.rules.assembly import assemble, distinct

SAMPLES = Path(__file__).parents[3] / "shared/samples/traces"
QUESTION, RESULT, REPLY = "Где мой заказ? 📦", "已发货 on Tuesday", "طلبك في الطريق"
START = 1_760_000_000_000_000


def tags(values):
    return [{"key": key, "type": "string", "value": value} for key, value in values.items()]


def jaeger_span(id, parent, values, **fields):
    references = [{"refType": "CHILD_OF", "traceID": "abc1", "spanID": parent}] if parent else []
    times = {"startTime": START + int(id, 16), "duration": 5, "processID": "p1", "logs": None}
    names = {"traceID": "abc1", "spanID": id, "operationName": f"span {id}"}
    return {**names, **times, "references": references, "tags": tags(values), **fields}


def jaeger_trace(*more):
    root = {"span.kind": "server", "user.id": "4417", "mutation_emitted_count": 0}
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([{"role": "user", "content": QUESTION}]),
        "gen_ai.output.messages": REPLY,
    }
    tool = {"openinference.span.kind": "TOOL", "tool.name": "track", "output.value": RESULT}
    spans = [jaeger_span("a", "f0", root), jaeger_span("b", "a", chat), jaeger_span("c", "a", tool)]
    processes = {"p1": {"serviceName": "shop", "tags": tags({"host.id": "h1"})}}
    return {"traceID": "abc1", "spans": [*spans, *more], "processes": processes, "warnings": None}


def observation(id, parent, kind, second, **fields):
    times = {"startTime": f"2026-03-01T10:00:0{second}.250Z", "endTime": None}
    names = {"id": id, "traceId": "order-17", "parentObservationId": parent, "name": id}
    return {**names, **times, "type": kind, "level": "DEFAULT", **fields}


TRACE = {"id": "order-17", "timestamp": "2026-03-01T10:00:00.000Z", "userId": "4417"}
OBSERVATIONS = [
    observation("ask", None, "GENERATION", 1, input=[{"role": "user", "content": QUESTION}]),
    observation("track", None, "TOOL", 2, output=json.dumps(RESULT)),
    observation("reply", None, "GENERATION", 3, output={"role": "assistant", "content": REPLY}),
]
#: As newer versions give it: no trace, and one root observation.
WITHOUT_TRACE = [
    observation(
        "root", None, "SPAN", 0, userId="4417", metadata={"resourceAttributes.host.id": "h"}
    ),
    *(each | {"parentObservationId": "root"} for each in OBSERVATIONS),
]
DOWNLOADS = {
    "jaeger": {"data": [jaeger_trace()], "total": 0, "errors": None},
    "jaeger-one-trace": jaeger_trace(),
    "langfuse": {"trace": TRACE | {"input": QUESTION}, "observations": OBSERVATIONS},
    "langfuse-api": TRACE | {"observations": OBSERVATIONS},
    "langfuse-without-trace": {"observations": WITHOUT_TRACE, "scores": []},
}


def only_turn(events):
    [turn] = assemble(events[0].trace, distinct(events), 0)
    return turn


def saved_again(document):
    """The same document as editors, shells and archivers leave it."""
    indented = json.dumps(document, indent=2, ensure_ascii=False)
    yield b"\xef\xbb\xbf" + indented.replace("\n", "\r\n").encode()
    yield gzip.compress(indented.encode())
    yield indented.encode("utf-16")
    yield json.dumps([document], indent="\t").encode()


@pytest.mark.parametrize("form", DOWNLOADS)
def test_a_download_gives_its_turn_however_it_is_saved(form):
    events = read(json.dumps(DOWNLOADS[form]).encode())
    turn = only_turn(events)
    assert turn.identity.user == "4417"
    sources = [(source.name, json_of(source.content)) for source in turn.sources]
    assert sources == [("user", QUESTION), ("track", RESULT)]
    assert json_of(turn.answers[-1].content) == REPLY
    for data in saved_again(DOWNLOADS[form]):
        assert read(data) == events


@pytest.mark.parametrize("kind", [" Generation\u00a0", "", None, "LLM"])
def test_a_langfuse_call_with_an_odd_type_still_gives_its_question(kind):
    ask = OBSERVATIONS[0] | {"type": kind, "model": "gpt-4o"}
    [source] = only_turn(read(json.dumps({"trace": TRACE, "observations": [ask]}).encode())).sources
    assert json_of(source.content) == QUESTION


def test_jaegers_ids_times_processes_errors_and_losses_are_kept():
    failed = {"error": True, "otel.dropped_attributes_count": 7}
    found = tags({"event": "db.query.result", "db.query.result.document": "a page"})
    more = jaeger_span("d", "a", failed, logs=[{"timestamp": START, "fields": found}])
    root, *_, last = read(json.dumps(jaeger_trace(more)).encode())
    assert (root.trace, root.span, root.remote) == ("abc1".zfill(32), "a".zfill(16), True)
    assert (root.began, root.ended) == ((START + 10) * 1000, (START + 15) * 1000)
    assert (root.service, root.host, root.counters.emitted) == ("shop", "h1", 0)
    assert (last.error, last.dropped, json_of(last.sources[0][1])) == ("error", 7, "a page")


def test_langfuse_gives_back_the_attributes_that_a_span_was_sent_with():
    attributes = {
        "gen_ai.operation.name": "create_memory",
        "gen_ai.memory.records": json.dumps([{"id": "diet", "content": "vegan"}]),
    }
    metadata = json.dumps({"attributes": attributes, "resourceAttributes": {"service.name": "s"}})
    trace = TRACE | {"id": "ab" * 16, "metadata": {"mutation_emitted_count": "1"}}
    write = observation("cd" * 8, None, "SPAN", 1, metadata=metadata, traceId="ab" * 16)
    [event] = read(json.dumps({"trace": trace, "observations": [write]}).encode())
    assert (event.trace, event.span, event.service) == ("ab" * 16, "cd" * 8, "s")
    assert ([change.key for change in event.changes], event.counters.emitted) == (["diet"], 1)


@pytest.mark.parametrize(
    "bad",
    [
        7,
        {"spanID": "not hex"},
        {"spanID": ""},
        {"startTime": -5},
        {"startTime": 10**30},
        {"tags": {"a": "b"}},
        {"tags": tags({"otel.dropped_attributes_count": "many"})},
    ],
    ids=str,
)
def test_one_bad_span_of_jaegers_spoils_no_other(bad):
    bad = jaeger_span("d", "a", {}) | bad if isinstance(bad, dict) else bad
    items = read(json.dumps({"data": [jaeger_trace(bad)]}).encode())
    assert [item for item in items if type(item) is not Rejection] == read(
        json.dumps(jaeger_trace()).encode()
    )
    assert len(items) == 4


@pytest.mark.parametrize(
    "bad",
    [None, {"startTime": "yesterday"}, {"id": 5}, {"startTime": "0001-01-01T00:00:00Z"}],
    ids=str,
)
def test_one_bad_observation_spoils_no_other(bad):
    bad = bad and observation("bad", None, "SPAN", 1) | bad
    items = read(json.dumps({"trace": TRACE, "observations": [bad, *OBSERVATIONS]}).encode())
    assert sum(type(item) is Rejection for item in items) == 1
    turn = only_turn([item for item in items if type(item) is not Rejection])
    assert (turn.identity.user, len(turn.sources)) == ("4417", 2)


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public samples are absent")
@pytest.mark.parametrize(
    ("name", "spans", "sources", "reply"),
    [
        ("agentevals-adk-default-otlp.json", 4, ["user"], "I am a helpful assistant built"),
        ("agentevals-adk-jaeger.json", 125, ["user", "helm_list_releases"], "Got it"),
        ("langfuse-crewai.json", 6, ["user"], "I now can give a great answer"),
    ],
)
def test_public_downloads_list_each_thing_once(name, spans, sources, reply):
    data = (SAMPLES / name).read_bytes()
    turn = only_turn(events := read(data))
    assert (len(events), [source.name for source in turn.sources]) == (spans, sources)
    texts = [text for each in turn.answers if type(text := json_of(each.content)) is str]
    assert len(texts) == 1 and texts[0].startswith(reply)
    assert all(read(variant) == events for variant in saved_again(json.loads(data)))


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public samples are absent")
def test_the_vercel_sdks_public_spans_give_each_question_once():
    """The sample is a test fixture in a shape of its own, so its attributes are put in OTLP."""
    dump = json.loads((SAMPLES / "openinference-vercel-v6.json").read_text())
    events = read(as_json(request(*(span(each["attributes"]) for each in dump))))
    asked = [json_of(text) for event in events for _, text in event.sources]
    assert asked[:2] == ["Write a haiku about programming.", "And what is 3 + 3?"]
    assert len(asked) == sum(event.answer is not None for event in events) == 4
