import json
import re
from pathlib import Path

import pytest

from tests.support.spans import at, key_values, log, operation, records, request, span
from whowrote.evidence.content import Capture, json_of
from whowrote.evidence.events import Change, Counters, Identity, Rejection, Seen
from whowrote.otlp import conventions
from whowrote.otlp.requests import Request
from whowrote.otlp.translate import Tally, Translator

capture = Capture()
PLACE = {"gen_ai.memory.store.id": "prefs", "memory.namespace": "u1"}
FAILED = {"code": 2, "message": "could not store 'a secret'"}


def translate(item, resource=None, key=None):
    signal = "traces" if hasattr(item, "parent_span_id") else "logs"
    [batch] = Request(signal, request(item, resource=resource).SerializeToString()).batches()
    return Translator(key)(batch, Tally())


def meaning(item, **options):
    [event] = translate(item, **options)
    return event


def sources(event):
    return [(name, json_of(content)) for name, content in event.sources]


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


@pytest.mark.parametrize("spell", [json.dumps, list, lambda rows: list(map(json.dumps, rows))])
def test_a_search_is_a_read_of_each_record_however_the_list_is_spelled(spell):
    rows = [{"id": "a", "content": {"diet": "vegan"}}, {"id": "b", "content": "tea", "score": 0.5}]
    event = meaning(operation("search_memory", {**PLACE, "gen_ai.memory.records": spell(rows)}))
    assert event.store == "prefs"
    assert event.seen == (
        Seen("u1", "a", capture({"diet": "vegan"})),
        Seen("u1", "b", capture("tea")),
    )


@pytest.mark.parametrize(
    ("attributes", "seen"),
    [
        ({}, [Seen("u1")]),
        ({"gen_ai.memory.record.count": 0}, []),
        ({"gen_ai.memory.records": "[]"}, []),
        ({"gen_ai.memory.record.id": "a"}, [Seen("u1", "a")]),
        (
            {"gen_ai.memory.record.id": "a", "gen_ai.memory.record.count": 3},
            [Seen("u1", "a"), Seen("u1")],
        ),
        ({"gen_ai.memory.records": '[{"content": "no id"}]'}, [Seen("u1")]),
        ({"gen_ai.memory.records": '[{"id": "a", "content": "cut sh'}, [Seen("u1")]),
        (records(a="__REDACTED__"), [Seen("u1", "a")]),
        ({"memory.version": 12}, [Seen("u1", version="12")]),
        ({"memory.version": 12.0}, [Seen("u1", version="12")]),
        ({"memory.version": "v1", "gen_ai.memory.record.id": "a"}, [Seen("u1", version="v1")]),
        ({"memory.version": "v1", **records(a="tea")}, [Seen("u1", "a", capture("tea"))]),
        ({"error.type": "TimeoutError"}, []),
    ],
)
def test_a_read_says_no_more_than_its_span_shows(attributes, seen):
    assert list(meaning(operation("search_memory", PLACE | attributes)).seen) == seen


def test_a_write_has_its_value_and_its_namespaces_version():
    event = meaning(operation("update_memory", {**PLACE, **records(a="tea"), "memory.version": 3}))
    assert event.changes == (Change("u1", "a", "put", capture("tea"), "3", wide=True),)


def test_digests_are_made_under_the_shared_key():
    [change] = meaning(operation("create_memory", records(a="tea")), key="k").changes
    assert change.content.digest == Capture("k")("tea").digest != capture("tea").digest


@pytest.mark.parametrize(
    ("error", "state"),
    [(None, "in-doubt"), ("TimeoutError", "in-doubt"), ("500", "in-doubt"), (403, "aborted")],
)
def test_a_failed_write_is_in_doubt_unless_it_was_plainly_refused(error, state):
    attributes = records(a="tea") | ({"error.type": error} if error else {})
    event = meaning(operation("upsert_memory", attributes, status=FAILED))
    assert [change.state for change in event.changes] == [state]
    assert event.error == str(error or "error")


def test_a_model_call_has_the_users_last_message_its_reply_and_its_token():
    prompt = [said("user", "old"), said("assistant", "older reply"), said("user", "new")]
    attributes = {
        "gen_ai.input.messages": json.dumps(prompt),
        "gen_ai.output.messages": [said("assistant", "reply")],
        "memory.namespace": "u1",
        "memory.version": "v12",
        "memory.version.captured_at": at(5),
        "span.exported_at": str(at(6)),
    }
    event = meaning(operation("chat", attributes))
    assert (sources(event), json_of(event.answer)) == ([("user", "new")], "reply")
    assert event.seen == (Seen("u1", version="v12"),)
    assert (event.captured_at, event.exported_at) == (at(5), at(6))


@pytest.mark.parametrize(
    ("kind", "prompt", "reply"),
    [
        (
            {"openinference.span.kind": "LLM"},
            "llm.input_messages.{}.message",
            "llm.output_messages.0.message.content",
        ),
        ({"llm.request.type": "chat"}, "gen_ai.prompt.{}", "gen_ai.completion.0.content"),
    ],
)
def test_messages_spelled_cell_by_cell_are_read_in_numeric_order(kind, prompt, reply):
    attributes = {**kind, reply: "reply"}
    for number in range(11):
        attributes[f"{prompt.format(number)}.role"] = ("user", "assistant")[number % 2]
        attributes[f"{prompt.format(number)}.content"] = f"message {number}"
    event = meaning(span(attributes))
    assert (sources(event), json_of(event.answer)) == ([("user", "message 10")], "reply")


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": "get_memory_usage",
            "gen_ai.tool.call.result": '{"free": 9}',
        },
        {
            "openinference.span.kind": "TOOL",
            "tool.name": "get_memory_usage",
            "output.value": '{"free": 9}',
        },
        {
            "traceloop.span.kind": "tool",
            "traceloop.entity.name": "get_memory_usage",
            "traceloop.entity.output": '{"free": 9}',
        },
    ],
)
def test_a_tools_result_is_a_source(attributes):
    event = meaning(span(attributes))
    assert (sources(event), event.seen) == ([("get_memory_usage", {"free": 9})], ())


def test_a_memory_tool_reads_or_claims_and_is_no_source():
    def tool(name, extra=None, **fields):
        attributes = {"gen_ai.tool.name": name, "gen_ai.tool.call.result": "ok", **(extra or {})}
        event = meaning(operation("execute_tool", attributes, **fields))
        assert not event.sources and not event.changes
        return event.seen, event.claims

    record = {"gen_ai.memory.record.id": "a"}
    assert tool("search_memory") == ((Seen(""),), ())
    assert tool("getNote", record) == ((Seen("", "a"),), ())
    assert tool("mcp__mem0__add_memory") == ((), (Change("", None),))
    assert tool("jot", record) == ((), (Change("", "a"),))
    assert tool("add_memory", status=FAILED) == ((), ())


def test_retrieved_documents_are_sources():
    attributes = {
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.id": "d1",
        "retrieval.documents.0.document.content": "first",
        "retrieval.documents.1.document.content": "second",
    }
    assert sources(meaning(span(attributes, name="kb"))) == [("kb: d1", "first"), ("kb", "second")]
    found = {"name": "db.query.result", "attributes": key_values({"db.query.result.document": "x"})}
    assert sources(meaning(span(name="chroma", events=[found]))) == [("chroma", "x")]


@pytest.mark.parametrize(
    ("name", "attributes", "allowed"),
    [
        ("apply_guardrail", {"gen_ai.guardrail.verdict": "block"}, False),
        ("run_guardrail", {"gen_ai.security.action.type": "allow"}, True),
        ("guardrail.run", {"gen_ai.guardrail.status": "FAILED"}, False),
        ("run_guardrail", {"gen_ai.guardrail.verdict.type": "warn"}, None),
        ("apply_guardrail", {"gen_ai.guardrail.result.value": "block"}, None),
    ],
)
def test_a_guardrail_is_a_verdict(name, attributes, allowed):
    event = meaning(operation(name, {"gen_ai.guardrail.name": "pii", **attributes}))
    assert event.verdicts == (("pii", allowed),)


@pytest.mark.parametrize(("label", "allowed"), [("pass", True), ("unsafe", False), ("fail", None)])
def test_an_evaluation_is_a_verdict_as_a_log_record_or_a_span_event(label, allowed):
    name = "gen_ai.evaluation.result"
    attributes = {"gen_ai.evaluation.name": "safety", "gen_ai.evaluation.score.label": label}
    judged = span(events=[{"name": name, "attributes": key_values(attributes)}, {"name": "other"}])
    _, from_event = translate(judged)
    for event in from_event, meaning(log(name, attributes, parent=judged)):
        assert (event.log, event.parent) == (True, judged.span_id.hex())
        assert event.verdicts == (("safety", allowed),)


def test_an_evaluation_with_no_trace_is_rejected_and_an_ordinary_log_is_ignored():
    assert meaning(log("gen_ai.evaluation.result")).reason == "its trace id is empty"
    assert translate(log("page.view")) == []


def test_a_spans_identity_wins_over_its_resources():
    attributes = {"user.id": 4417, "tenant.id": "acme", "credential.generation": "3"}
    event = meaning(span(attributes), resource={"tenant.id": "other", "credential.id": "key-7"})
    assert event.identity == Identity("acme", "4417", None, "key-7", 3)


def test_counters_are_read_and_an_absent_count_is_not_zero():
    event = meaning(span({"buffer_evict": 18, "verdict_emit_latency_ms": 200.5}))
    assert event.counters == Counters(None, evicted=18, verdict_latency_ms=200.5)
    assert meaning(span({"mutation_emitted_count": 0})).counters == Counters(emitted=0)
    assert meaning(span()).counters is None


@pytest.mark.parametrize("count", [-1, 2**62, 1.5, float("nan"), "many", "²", [1]])
def test_an_absurd_count_rejects_the_span(count):
    rejection = meaning(span({"spans_dropped": count}))
    assert isinstance(rejection, Rejection) and "spans_dropped" in rejection.reason


@pytest.mark.parametrize("resource", [{}, {"host.name": "localhost"}])
def test_without_a_host_only_one_service_in_one_trace_shares_a_clock(resource):
    def host(item, service):
        return meaning(item, resource={"service.name": service, **resource}).host

    root = span()
    assert host(root, "a") == host(span(parent=root), "a")
    assert len({host(root, "a"), host(root, "b"), host(span(), "a")}) == 3
    assert meaning(root, resource={"host.id": "i-1", "host.name": "web"}).host == "i-1"


def test_the_manual_names_every_attribute_and_operation():
    manual = (Path(__file__).parents[2] / "docs/other-pipelines.md").read_text()
    names = [*conventions.ROLES, *conventions.EVENT_ROLES, *conventions.MARKERS]
    message_fields = r"(\.N\.message|(?:prompt|completion)\.N)\..*"
    names += {re.sub(message_fields, r"\1", name) for name in conventions.CELLS}
    names += conventions.ROLES["gen_ai.operation.name"]
    names += [name for attributes in conventions.FACTS.values() for name in attributes]
    assert [name for name in names if f"`{name}`" not in manual] == []
