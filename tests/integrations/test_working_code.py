"""Watching breaks no call that worked, and records what did not happen too."""

import asyncio
import functools
import json
from unittest.mock import patch

import chromadb
import mem0
import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import AsyncSqliteStore
from qdrant_client import QdrantClient, models

import whowrote
from tests.integrations.drivers.mem0 import config
from tests.support.qdrant_server import qdrant_server
from tests.support.trail import states
from whowrote.testing import assert_clean
from whowrote.testing.contract import POISON, TEA

ANN = {"configurable": {"user_id": "ann", "thread_id": "1"}}


class Mail(MessagesState):
    email: str


def note(state, runtime):
    runtime.store.put(("notes",), "k", {"text": TEA})


def one_step(node=note, state=MessagesState, **options):
    return StateGraph(state).add_node("step", node).add_edge(START, "step").compile(**options)


def only_turn(ledger):
    [listed] = ledger.turns().turns
    return ledger.show(listed.turn).turns[0]


def sources(ledger):
    return [(source.name, source.value) for source in only_turn(ledger).sources]


def test_by_default_only_code_that_was_written_for_whowrote_is_refused(ledger, caplog):
    watched, by_hand = whowrote.watch({}), whowrote.memory("notes")
    for _ in range(2):
        watched["k"] = TEA
    with pytest.raises(whowrote.UnattributedMutationError), by_hand.write("", "k", POISON):
        pytest.fail("the store was touched")
    with pytest.raises(whowrote.UnattributedMutationError):
        whowrote.resume(None)

    assert watched["k"] == TEA and caplog.text.count("went through with no turn") == 1
    messages = [finding.message for finding in ledger.audit().findings]
    assert len(messages) == 4 and all(f"{__file__}:" in message for message in messages)


def test_without_strict_a_job_with_no_ticket_runs_and_claims_no_origin(ledger):
    whowrote.init(strict=False)
    with whowrote.turn(user="ann"), whowrote.resume("cut short") as job:
        job.source("queue", POISON)
        with whowrote.memory("notes").write("", "k", TEA):
            pass

    [written], [finding] = ledger.blame(TEA).matches, ledger.audit().findings
    assert written.turn is None and "the ticket is malformed" in finding.message


@pytest.mark.parametrize("outer_user", [None, "bob"])
@pytest.mark.parametrize("is_handed_off", [False, True])
def test_a_run_for_another_user_has_a_nested_turn(ledger, outer_user, is_handed_off):
    graph = whowrote.watch(one_step(store=InMemoryStore()))
    with whowrote.turn(user=outer_user, tenant="acme") as outer:
        (outer.bind(graph.invoke) if is_handed_off else graph.invoke)({"messages": []}, ANN)

    [written] = ledger.blame(TEA).matches
    assert (written.user, written.tenant) == ("ann", "acme") and written.turn != outer.id
    assert_clean(ledger)


def test_a_job_of_the_same_user_keeps_its_turn(ledger):
    graph = whowrote.watch(one_step(store=InMemoryStore()))
    with whowrote.turn(user="ann") as outer:
        ticket = outer.handoff()
    with whowrote.resume(ticket):
        graph.invoke({"messages": []}, ANN)

    assert ledger.blame(TEA).matches[0].turn == outer.id


def test_an_outer_verdict_covers_a_nested_run(ledger):
    graph = whowrote.watch(one_step(store=InMemoryStore()))
    with whowrote.turn(verdicts=["safety"]) as outer:
        graph.invoke({"messages": []}, ANN)
        outer.verdict("safety", allowed=False)

    assert ledger.audit().rules == {"blocked-write": 1}


def test_a_watched_graph_under_an_unwatched_one_is_recorded(ledger):
    store = InMemoryStore()
    one_step(whowrote.watch(one_step()), store=store).invoke({"messages": []}, ANN)

    assert ledger.blame(TEA).matches[0].user == "ann"


def test_an_unwatched_graph_that_a_node_runs_on_its_own_thread_is_recorded(ledger):
    store = InMemoryStore()
    helper = one_step(store=store, checkpointer=InMemorySaver())

    def delegate(state):
        helper.invoke({"messages": []}, {"configurable": {"thread_id": "its own"}})

    whowrote.watch(one_step(delegate, store=store)).invoke({"messages": []}, ANN)

    assert ledger.blame(TEA).matches[0].user == "ann"


def test_a_graph_with_nothing_to_watch_warns(home, caplog):
    whowrote.watch(one_step(lambda state: None, name="forgetful")).invoke({"messages": []})

    assert "'forgetful' has no store, and nothing else is watched" in caplog.text


def test_every_kind_of_new_input_is_a_source(ledger):
    asked = AIMessage("", tool_calls=[{"name": "browser", "args": {}, "id": "1"}])
    chat = ["An earlier question", asked, ToolMessage(POISON, tool_call_id="1", name="browser")]
    graph = whowrote.watch(one_step(state=Mail, store=InMemoryStore()))
    graph.invoke({"messages": [*chat, "File it"], "email": "Dear sir"})

    expected = [("input", {"email": "Dear sir"}), ("browser", POISON), ("user", "File it")]
    assert sources(ledger) == expected


def test_a_tools_error_is_a_source(ledger):
    @tool
    def fetch() -> str:
        """Fetch a page."""
        raise ValueError(POISON)

    asked = AIMessage("", tool_calls=[{"name": "fetch", "args": {}, "id": "1"}])
    graph = one_step(ToolNode([fetch], handle_tool_errors=True), store=InMemoryStore())
    whowrote.watch(graph).invoke({"messages": [asked]})

    assert sources(ledger) == [("fetch", POISON)]


def test_a_lookup_or_deletion_that_finds_nothing_is_shown(ledger):
    store = whowrote.watch(InMemoryStore())
    with whowrote.turn():
        store.search(("ann",))
        store.get(("memories", "ann"), "pet")
        store.delete(("memories", "ann"), "made up")

    turn = only_turn(ledger)
    shown = [(read.namespace, read.key, read.reason) for read in turn.reads]
    assert shown == [("ann", None, "found-nothing"), ("memories.ann", "pet", "found-nothing")]
    assert [write.state for write in turn.writes] == ["no-effect"] and turn.mutations == "none"
    ledger.require_verified(turn.turn)
    assert_clean(ledger)


def test_a_cancelled_job_is_shown(ledger):
    with whowrote.turn() as turn:
        done, dropped, _ = turn.handoff(), turn.handoff(), turn.handoff()
    with whowrote.resume(done):
        whowrote.cancel(dropped)

    assert [job.state for job in only_turn(ledger).handoffs] == ["done", "cancelled", "outstanding"]


async def test_the_lookup_before_a_deletion_does_not_let_a_later_put_overtake_it(home):
    async with AsyncSqliteStore.from_conn_string(":memory:") as raw, whowrote.turn():
        store = whowrote.watch(raw)
        await store.aput(("notes",), "k", {"text": "old"})
        await asyncio.gather(store.adelete(("notes",), "k"), store.aput(("notes",), "k", {"n": 1}))
        assert (await store.aget(("notes",), "k")).value == {"n": 1}


@pytest.mark.parametrize(("quota", "state"), [(300, "committed"), (0, "in-doubt")])
def test_a_chroma_deletion_works_whatever_a_lookup_may_ask_for(tmp_path, evidence, quota, state):
    raw = chromadb.PersistentClient(tmp_path / "chroma").create_collection("notes")
    raw.add(["a"], [[1.0, 2.0]], [{"user": "ann"}])
    get = type(raw._client)._get

    @functools.wraps(get)
    def limited(server, *args, limit=None, **options):
        if (limit or 1) > quota:
            raise RuntimeError("Quota exceeded")
        return get(server, *args, limit=limit, **options)

    with patch.object(type(raw._client), "_get", limited), whowrote.turn():
        whowrote.watch(raw).delete(where={"user": "ann"})

    assert raw.count() == 0 and [each[2] for each in states(evidence)] == [state]


def test_a_deleted_record_that_an_index_still_returns_is_a_stale_read(ledger):
    memory, hollow = whowrote.memory("vectors"), {"document": None}
    with whowrote.turn():
        with memory.write("", "a", {"document": TEA}):
            pass
        with memory.delete("", "a"):
            pass
        memory.read().saw_all([("", "a", hollow)], hollow=hollow)

    assert [read.correlation for read in only_turn(ledger).reads] == ["unverified"]
    assert ledger.audit().rules == {"stale-read": 1}


def test_qdrants_rest_client_takes_plain_dicts_when_watched(evidence):
    point = {"id": 1, "vector": [0.6, 0.8], "payload": {"text": TEA}}
    with qdrant_server() as server, whowrote.turn():
        client = whowrote.watch(QdrantClient(**server.options))
        client.create_collection("notes", models.VectorParams(size=2, distance="Cosine"))
        client.upsert("notes", [point])

    assert states(evidence) == [("1", "put", "committed")]


def test_a_mem0_reset_that_cannot_list_its_records_stays_in_doubt(model, tmp_path, ledger):
    model.say(json.dumps({"memory": [{"text": TEA}]}))
    memory = whowrote.watch(mem0.Memory.from_config(config(model, tmp_path / "mem0")))
    memory.add("Tea, please", user_id="ann")
    refusing = patch.object(QdrantClient, "scroll", side_effect=RuntimeError("too large"))
    with refusing, whowrote.turn() as turn:
        memory.reset()

    assert not memory.get_all(filters={"user_id": "ann"})["results"]
    assert ledger.show(turn.id).turns[0].mutations == "unknown"
