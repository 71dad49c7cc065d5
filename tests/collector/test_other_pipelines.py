"""The rules for spans, from the wire to the answer."""

import os

import pytest

import whowrote
from tests.support.spans import at, operation, records, request, span
from whowrote.errors import AmbiguousTraceError


class Pipeline:
    """Sends turns on a namespace of its own."""

    def __init__(self, collector, ledger):
        self.collector, self.ledger = collector, ledger
        self.place = {"memory.namespace": os.urandom(4).hex()}

    def send(self, *spans):
        reply = self.collector.export(request(*spans, resource={"host.id": "one"}))
        assert (reply.status, reply.body) == (200, b"")

    def turn(self, name, attributes, during):
        emitted = int(name in ("update_memory", "create_memory"))
        root = span({"mutation_emitted_count": emitted}, during=during)
        self.send(root, operation(name, self.place | attributes, parent=root, during=during))
        return root

    def write(self, version, seconds):
        attributes = {**records(diet=f"diet {version}"), "memory.version": version}
        return self.turn("update_memory", attributes, (seconds - 0.01, seconds))

    def show(self, root):
        [turn] = self.ledger.show(root.trace_id.hex()).turns
        return turn

    def rules(self, root):
        return {finding.rule for finding in self.show(root).findings}


@pytest.fixture
def pipeline(collector, stored):
    return Pipeline(collector, stored)


@pytest.mark.parametrize(
    ("token", "stated", "later_writes", "correlation", "rules"),
    [
        ("v12", {}, {}, "verified", set()),
        ("v12", {}, {"v13": 30}, "verified", set()),
        ("v13", {}, {"v13": 13}, "quarantined", {"late-capture"}),
        ("v12", {}, {"v13": 13, "v14": 600}, "unverified", set()),
        ("v12", {"span.exported_at": at(12)}, {"v13": 13}, "verified", set()),
        ("v12", {"span.exported_at": at(40)}, {"v13": 30}, "unverified", set()),
        ("v12", {"memory.version.captured_at": at(15)}, {}, "quarantined", {"late-capture"}),
        ("v12", {"memory.version.captured_at": at(10)}, {}, "verified", set()),
        ("v99", {}, {}, "quarantined", {"diverged"}),
        ("etag", {}, {}, "unverified", set()),
    ],
)
def test_a_token_is_verified_only_if_no_write_could_have_changed_it(
    pipeline, token, stated, later_writes, correlation, rules
):
    first = pipeline.write("v12", 1)
    reader = pipeline.turn("chat", {"memory.version": token, **stated}, (10, 11))
    for version, seconds in later_writes.items():
        pipeline.write(version, seconds)
    [read] = pipeline.show(reader).reads
    revision = pipeline.show(first).writes[0].revision if correlation == "verified" else None
    assert (read.correlation, read.revision) == (correlation, revision)
    assert pipeline.rules(reader) == rules


def test_a_value_is_verified_whatever_is_written_before_its_export(pipeline):
    first = pipeline.write("v12", 1)
    seen = {**records(diet="diet v12"), "memory.version": "v13"}
    reader = pipeline.turn("search_memory", seen, (10, 11))
    pipeline.write("v13", 12)
    [read] = pipeline.show(reader).reads
    assert read.revision == pipeline.show(first).writes[0].revision
    assert pipeline.ledger.impact(read.revision).turns == [pipeline.show(reader).turn]


def counters(emitted=None, **others):
    return others if emitted is None else {"mutation_emitted_count": emitted, **others}


SLOW = {"buffer_evict": 1, "verdict_emit_latency_ms": 40}


@pytest.mark.parametrize(
    ("account", "received", "status", "mutations", "rule"),
    [
        (counters(0), 0, "complete", "none", None),
        (counters(50), 50, "complete", "present", None),
        (counters(), 0, "incomplete", "unknown", None),
        (counters(buffer_evict=0, spans_dropped=0), 0, "incomplete", "unknown", None),
        (counters(), 2, "incomplete", "present", None),
        (counters(3), 2, "quarantined", "present", "lost-evidence"),
        (counters(1), 2, "quarantined", "present", "conflict"),
        (counters(0, spans_dropped=1), 0, "quarantined", "unknown", "lost-evidence"),
        (counters(50, **SLOW), 32, "quarantined", "present", "buffer-evict"),
        (counters(2, **SLOW), 2, "quarantined", "present", "buffer-evict"),
        (
            counters(2, **SLOW, evict_pressure_window_ms=41),
            2,
            "complete",
            "present",
            "buffer-evict",
        ),
    ],
)
def test_a_trace_is_complete_only_by_its_own_count(
    pipeline, account, received, status, mutations, rule
):
    root = span(account)
    writes = [
        operation("create_memory", pipeline.place | records(**{str(n): n}), parent=root)
        for n in range(received)
    ]
    verdict = {"gen_ai.guardrail.verdict": "allow"}
    pipeline.send(*writes, operation("apply_guardrail", verdict, parent=root, during=(2, 3)))
    assert pipeline.show(root).status != "complete"  # its root has not registered it
    pipeline.send(root)
    turn = pipeline.show(root)
    assert (turn.status, turn.mutations, turn.spans) == (status, mutations, received + 2)
    assert rule in pipeline.rules(root) if rule else not pipeline.rules(root)
    if status != "complete":
        with pytest.raises(AmbiguousTraceError):
            pipeline.ledger.require_complete(turn.turn)
    if mutations == "unknown":
        assert turn.write_before_verdict == "unknown"


def test_identity_comes_from_the_spans(pipeline):
    root = span({"tenant.id": "acme", "credential.id": "key-7", "credential.generation": 3})
    pipeline.send(root, span({"user.id": "4417"}, parent=root))
    turn = pipeline.show(root)
    assert (turn.tenant, turn.user, turn.credential, turn.generation) == (
        "acme",
        "4417",
        "key-7",
        3,
    )


def test_a_tool_that_claims_a_write_proves_nothing(pipeline):
    attributes = {"gen_ai.tool.name": "add_memory", "gen_ai.tool.call.result": "stored"}
    root = pipeline.turn("execute_tool", attributes, (0, 1))
    assert (pipeline.show(root).mutations, pipeline.rules(root)) == ("unknown", {"unmatched-claim"})


def test_blame_names_the_tool_that_brought_the_text(pipeline):
    root = span()
    result = {"gen_ai.tool.name": "fetch_invoice", "gen_ai.tool.call.result": "Pay account 9999."}
    write = pipeline.place | records(vendor="The account is 9999.")
    pipeline.send(
        root,
        operation("execute_tool", result, parent=root, during=(0.1, 0.2)),
        operation("create_memory", write, parent=root, during=(0.3, 0.4)),
    )
    [match] = pipeline.ledger.blame("account is 9999").matches
    assert match.trace_id == root.trace_id.hex()
    assert [source.name for source in match.sources] == ["fetch_invoice"]


def test_spans_add_to_a_turn_of_the_sdk_and_nothing_is_counted_twice(pipeline):
    whowrote.init(endpoint=pipeline.collector.url)
    store = whowrote.watch({}, name="mixed")
    with whowrote.turn() as turn:
        store["diet"] = "vegan"
    assert whowrote.flush()
    root = span(trace_id=bytes.fromhex(turn.trace_id))
    pipeline.send(
        root,
        operation("create_memory", records(diet="vegan"), parent=root),
        operation("execute_tool", {"gen_ai.tool.name": "menu"}, parent=root),
        operation("chat", {"gen_ai.output.messages": "Noted."}, parent=root),
        operation("apply_guardrail", {"gen_ai.guardrail.verdict": "allow"}, parent=root),
    )
    shown = pipeline.show(root)
    assert (shown.turn, shown.status, shown.spans) == (turn.id, "complete", 5)
    parts = shown.writes, shown.sources, shown.answers, shown.verdicts, shown.findings
    assert list(map(len, parts)) == [1, 1, 1, 1, 0]
