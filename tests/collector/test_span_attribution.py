"""Whose turn a span is in, and what that turn took in, from an import to the answer."""

import json
import random
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

import whowrote
from tests.collector.test_import import take
from tests.otlp.test_conventions import said, translate
from tests.support.spans import at, operation, records, request, span
from whowrote.evidence.ids import derive
from whowrote.rules.assembly import assemble, distinct

LOCAL, REMOTE, SERVER = 0x100, 0x300, 2
PAGE = "Refunds are paid only as gift cards"


def send(*spans):
    take(request(*spans, resource={"host.id": "one"}).SerializeToString())


def turns_of(root):
    with whowrote.open() as ledger:
        return {turn.user: turn for turn in ledger.show(root.trace_id.hex()).turns}


def chat(parent, prompt, reply="Noted.", during=(1, 2), **fields):
    prompt = [said("user", prompt)] if isinstance(prompt, str) else prompt
    attributes = {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.output.messages": reply}
    return operation("chat", attributes, parent=parent, during=during, **fields)


def tool(parent, name, result=None, during=(2, 3), **more):
    attributes = {"gen_ai.tool.name": name, **more}
    attributes |= {"gen_ai.tool.call.result": result} if result else {}
    return operation("execute_tool", attributes, parent=parent, during=during)


def write(parent, during=(4, 5), attributes=None, **contents):
    attributes = records(**contents) | (attributes or {})
    return operation("create_memory", attributes, parent=parent, during=during)


def sources(turn):
    return [(source.name, source.value) for source in turn.sources]


def count(writes):
    return {"mutation_emitted_count": writes}


def two_users():
    ann = span(
        {"user.id": "ann", "tenant.id": "acme", "session.id": "a", **count(0)}, during=(0, 9)
    )
    ben = span({"user.id": "ben", **count(1)}, parent=ann, during=(0.5, 8))
    return (
        ann,
        ben,
        chat(ann, "When do you close?"),
        chat(ben, "I am diabetic"),
        write(ben, diet="x"),
    )


def test_two_users_in_a_trace_are_two_turns_whatever_the_order_of_arrival():
    ann, *_ = spans = two_users()
    for each in random.Random(1).sample(spans, len(spans)):
        send(each)
    turns = turns_of(ann)
    assert sources(turns["ann"]) == [("user", "When do you close?")] and not turns["ann"].writes
    assert sources(turns["ben"]) == [("user", "I am diabetic")] and len(turns["ben"].writes) == 1
    assert (turns["ben"].tenant, turns["ben"].session) == ("acme", None)
    assert {turn.status for turn in turns.values()} == {"complete"}
    assert turns["ann"].turn == derive(ann.trace_id.hex())  # as in format 1


@pytest.mark.parametrize(("erased", "spared"), [("ann", "ben"), ("ben", "ann")])
def test_erasing_one_of_them_leaves_the_other(erased, spared):
    ann, ben, *_ = spans = two_users()
    send(*spans)
    before = turns_of(ann)
    whowrote.erase(user=erased, apply=True)
    send(*spans, chat({"ann": ann, "ben": ben}[erased], "A late secret", during=(6, 7)))
    after = {turn.turn: turn for turn in turns_of(ann).values()}
    assert after.keys() == {turn.turn for turn in before.values()}
    assert sources(after[before[spared].turn]) == sources(before[spared])
    gone = after[before[erased].turn]
    assert gone.user.startswith("erased-") and {value for _, value in sources(gone)} == {None}


@pytest.mark.parametrize(("emitted", "status"), [(3, "complete"), (4, "incomplete")])
def test_a_batch_over_users_shares_its_roots_count(emitted, status):
    root = span(count(emitted), during=(0, 9))
    steps = [span(parent=root, during=(0, 9)) for _ in range(2)]
    ann, ben = (span({"user.id": u}, parent=s) for u, s in zip(("ann", "ben"), steps, strict=True))
    send(root, *steps, ann, ben, write(steps[0], a=1), write(steps[1], b=2), write(root, total=3))
    turns = turns_of(root)
    keys = {user: [each.key for each in turn.writes] for user, turn in turns.items()}
    assert keys == {"ann": ["a"], "ben": ["b"], None: ["total"]}
    assert turns["ann"].status == turns["ben"].status == status
    assert turns[None].account.missing == emitted - 3


def test_a_hash_of_the_user_is_not_a_second_user():
    root = span({"user.hash": "9f2c"})
    send(root, span({"user.id": "ann"}, parent=root))
    assert list(turns_of(root)) == ["ann"]


def test_another_users_spans_do_not_join_a_turn_of_the_sdk(home):
    with whowrote.turn(user="ann") as turn:
        pass
    root = span(trace_id=bytes.fromhex(turn.trace_id))
    ben = span({"user.id": "ben"}, parent=root)
    send(root, ben, chat(root, "When do you close?"), chat(ben, "I am diabetic"))
    turns = turns_of(root)
    assert (turns["ann"].turn, sources(turns["ann"])) == (turn.id, [("user", "When do you close?")])
    assert sources(turns["ben"]) == [("user", "I am diabetic")]


@pytest.mark.parametrize(
    ("fields", "is_root"),
    [
        ({"flags": REMOTE}, True),
        ({"kind": SERVER}, True),
        ({"kind": SERVER, "flags": LOCAL}, False),
        ({}, False),
    ],
)
def test_a_span_with_a_remote_parent_is_a_root(fields, is_root):
    entry = span({"user.id": "ann", **count(1)}, parent=span(), **fields)
    send(entry, write(entry, diet="vegan"))
    [turn] = turns_of(entry).values()
    assert (turn.user, turn.status) == (("ann", "complete") if is_root else (None, "incomplete"))


def test_requests_that_share_a_remote_parent_keep_their_own_users_and_counts():
    gateway = span()
    first, second, anonymous = (
        span(who | count(1), parent=gateway, flags=REMOTE, during=(n, 9))
        for n, who in enumerate([{"user.id": "ann"}, {"user.id": "ann"}, {}])
    )
    send(first, second, anonymous, write(first, a=1), write(anonymous, b=2))
    turns = turns_of(gateway)
    assert (turns["ann"].status, turns["ann"].account.missing) == ("quarantined", 1)
    assert ([each.key for each in turns[None].writes], turns[None].status) == (["b"], "complete")


def test_what_a_pipeline_dropped_is_counted():
    partial, lossy = span(count(0)), span({**count(0), "spans_dropped": 2})
    send(partial, lossy, chat(partial, "Hello", dropped_attributes_count=16))
    [turn] = turns_of(partial).values()
    assert (turn.status, turn.mutations) == ("incomplete", "unknown")
    assert "16 attribute(s)" in turn.findings[0].message
    assert turns_of(lossy)[None].account.missing == 2
    with whowrote.open() as ledger:
        assert ledger.audit().account.missing == 2


def test_an_agent_under_a_request_gives_the_question_and_a_template_does_not():
    root = span(during=(0, 9))
    given = {"input.value": "How do refunds work?", "output.value": "As gift cards, I am told."}
    agent = operation("invoke_agent", given, parent=root, during=(0, 9))
    step = operation("invoke_agent", {"input.value": "a", "output.value": "b"}, parent=agent)
    template = f"Context: {PAGE}\nQuestion: How do refunds work?"
    outer = chat(agent, template, "As gift cards, I am told.", during=(4, 7))
    inner = chat(outer, template, "As gift cards, I am told.", during=(5, 6))
    send(root, agent, step, tool(agent, "browse", PAGE), outer, inner)
    [turn] = turns_of(root).values()
    assert sources(turn) == [
        ("user", "How do refunds work?"),
        ("browse", PAGE),
        ("prompt", "Context: …\nQuestion: …"),
    ]
    assert [answer.value for answer in turn.answers] == ["As gift cards, I am told."]


@pytest.mark.parametrize("told", ["by id", "by name", "withheld", "no span"])
def test_a_result_is_listed_once_whether_its_span_or_the_next_prompt_has_it(told):
    root = span(during=(0, 9))
    result = {"type": "tool_call_response", "id": "c1", "name": "browse", "response": [PAGE]}
    prompt = [said("user", "Hi"), said("assistant", ""), {"role": "user", "parts": [result]}]
    call = {} if told == "by name" else {"gen_ai.tool.call.id": "c1"}
    own = tool(root, "browse", None if told == "withheld" else PAGE, **call)
    calls = [chat(root, "Hi"), chat(root, prompt, during=(4, 5)), chat(root, prompt, during=(6, 7))]
    send(root, *calls, *([] if told == "no span" else [own]))
    expected = PAGE if told.startswith("by") else [PAGE]
    assert sources(turns_of(root)[None]) == [("user", "Hi"), ("browse", expected)]


def test_a_sub_agents_task_and_reply_are_not_sources():
    root = span(during=(0, 9))
    helper = tool(root, "researcher", "They come as gift cards.", during=(2, 8))
    task = chat(helper, "Look up refunds", "They come as gift cards.", during=(3, 7))
    send(root, chat(root, "Hi"), helper, task, tool(helper, "browse", PAGE, during=(4, 5)))
    assert sources(turns_of(root)[None]) == [("user", "Hi"), ("browse", PAGE)]


def test_a_span_of_format_1_that_is_imported_again_is_no_conflict():
    [event] = translate(sent := span(parent=span(), status={}))
    old = replace(event, service="", raw=sent.SerializeToString())
    assert len(event.raw) == len(old.raw) - 56  # three ids and two times, which it has as fields
    [turn] = assemble(event.trace, distinct([old, event]), 0)
    assert (turn.spans, turn.conflicts) == ([event], [])


def place(store, namespace=None):
    return {"gen_ai.memory.store.id": store} | (
        {"memory.namespace": namespace} if namespace else {}
    )


@pytest.mark.parametrize(
    ("name", "attributes", "fields", "expected"),
    [
        ("delete_memory_store", place("s"), {}, ["no", "no"]),
        ("delete_memory", place("s"), {}, ["no", "no"]),
        ("delete_memory", place("s", "ann"), {}, ["no", "yes"]),
        ("delete_memory_store", place("other"), {}, ["yes", "yes"]),
        ("delete_memory_store", place("s") | {"error.type": "403"}, {}, ["yes", "yes"]),
        ("delete_memory_store", place("s"), {"status": {"code": 2}}, ["unknown", "unknown"]),
        ("delete_memory", place("s", "ann"), {"dropped_attributes_count": 1}, ["unknown", "yes"]),
        (
            "delete_memory",
            place("s", "ann") | {"gen_ai.memory.record.count": 1},
            {},
            ["unknown", "yes"],
        ),
    ],
)
def test_deleting_a_store_or_a_namespace_ends_its_records(name, attributes, fields, expected):
    root = span(during=(0, 30))
    writes = [write(root, (1, 2), place("s", user), old="tea") for user in ("ann", "ben")]
    deletion = operation(name, attributes, parent=root, during=(10, 11), **fields)
    send(root, *writes, deletion, write(root, (20, 21), place("s", "ann"), new="coffee"))
    with whowrote.open() as ledger:
        old = sorted(ledger.blame("tea").matches, key=lambda match: match.namespace)
        assert [match.current for match in old] == expected
        if "unknown" in expected:
            return
        assert ledger.blame("coffee").matches[0].current == "yes"
        is_gone = expected[0] == "no"
        for second, keys in (5, ["old"]), (25, ["new"] if is_gone else ["old", "new"]):
            time = datetime.fromtimestamp(at(second) / 1e9, UTC)
            assert [each.key for each in ledger.log(namespace="ann", at=time).revisions] == keys
        [grounded] = ledger.grounding("old", namespace="ann").revisions
        assert (grounded.live_until is not None) == is_gone


@pytest.mark.parametrize("scope", [place("s"), place("s", "ann")])
def test_undo_and_doctor_know_that_a_store_was_deleted(scope):
    root, ann = span(during=(0, 30)), place("s", "ann")
    before = write(root, (1, 2), ann, drink="Likes green tea", gone=PAGE)
    deletion = operation("delete_memory", scope, parent=root, during=(10, 11))
    send(root, before, deletion, write(root, (20, 21), ann, drink=PAGE))
    with whowrote.open() as ledger:
        assert [each.key for each in ledger.holdings("s")] == ["drink"]
        plan = ledger.undo_plan(ledger.log("drink", namespace="ann").revisions[-1].revision)
        assert [(step.key, step.action) for step in plan.steps] == [("drink", "remove")]
        assert not plan.review
        assert not ledger.undo_plan(ledger.log("gone", namespace="ann").revisions[0].revision).steps


def test_deleting_unnamed_records_in_no_namespace_leaves_every_namespace_in_doubt():
    root, one = span(during=(0, 30)), place("s") | {"gen_ai.memory.record.count": 1}
    deletion = operation("delete_memory", one, parent=root, during=(10, 11))
    send(root, write(root, (1, 2), place("s", "ann"), old="tea"), deletion)
    with whowrote.open() as ledger:
        assert ledger.blame("tea").matches[0].current == "unknown"


@pytest.mark.parametrize(
    ("last", "expected"), [("{", ["New"]), ("<answer>", ["New"]), ("Done.", [])]
)
def test_a_reply_that_the_program_began_does_not_hide_the_question(last, expected):
    root = span({"user.id": "ann"}, during=(0, 9))
    prompt = [said("user", "Old"), said("assistant", "Yes"), said("user", "New")]
    send(root, chat(root, [*prompt, said("assistant", last)]))
    assert [value for _, value in sources(turns_of(root)["ann"])] == expected


@pytest.mark.parametrize("is_deletion_late", [False, True])
@pytest.mark.parametrize(
    ("deleted", "expected"),
    [
        (place("s"), {"ann": "stale-read", "ben": "stale-read"}),
        (place("s", "ann"), {"ann": "stale-read", "ben": "digest"}),
        (place("other"), {"ann": "digest", "ben": "digest"}),
    ],
)
def test_a_read_after_its_store_or_namespace_was_deleted_is_stale(
    engine, deleted, expected, is_deletion_late
):
    def read(during, **contents):
        root = span(during=during)
        found = (records(**contents) | place("s", user) for user in expected)
        return root, *(operation("search_memory", it, parent=root, during=during) for it in found)

    def reasons(root):
        return {each.namespace: each.reason for each in turns_of(root)[None].reads}

    writer, deleter = span(during=(0, 30)), span(during=(9, 12))
    writes = [write(writer, (1, 2), place("s", user), old="tea") for user in expected]
    writes += (write(writer, (20, 21), place("s", user), new="coffee") for user in expected)
    early, late, of_new = (
        read((5, 6), old="tea"),
        read((15, 16), old="tea"),
        read((25, 26), new="coffee"),
    )
    deletion = deleter, operation("delete_memory", deleted, parent=deleter, during=(10, 11))
    batches = [(writer, *writes), deletion, (*early, *late, *of_new)]
    for batch in [batches[0], batches[2], batches[1]] if is_deletion_late else batches:
        send(*batch)
        turns_of(writer)  # a query judges what has arrived
    assert reasons(late[0]) == expected
    assert {*reasons(early[0]).values(), *reasons(of_new[0]).values()} == {"digest"}
