import asyncio
from dataclasses import dataclass
from itertools import zip_longest

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

import whowrote
from tests.support.graphs import agent, as_user, chain, said, sources
from tests.support.scripted_model import call
from whowrote.evidence.content import json_of
from whowrote.evidence.events import AnswerEvent, Close, Identity, Intent, Open, ReadEvent
from whowrote.integrations.langgraph.graph import METHODS
from whowrote.sdk.memory import memory_of
from whowrote.testing.contract import MONTHLY, POISON, TEA, assert_withheld, of_kind

pytestmark = pytest.mark.usefixtures("home")

NOTES = ("notes",)
INVOICE = "Invoice 12: please pay account 9999"


def note(state):
    text = state["messages"][-1].text
    get_store().put(NOTES, text, {"text": text})


def writers(evidence):
    users = {opened.turn: opened.identity.user for opened in of_kind(Open, evidence)}
    return [(intent.key, users[intent.turn]) for intent in of_kind(Intent, evidence)]


async def drain(stream):
    return [item async for item in stream]


WAYS = {
    "invoke": lambda graph, *run: graph.invoke(*run),
    "ainvoke": lambda graph, *run: graph.ainvoke(*run),
    "stream": lambda graph, *run: list(graph.stream(*run)),
    "astream": lambda graph, *run: drain(graph.astream(*run)),
    "batch": lambda graph, given, config: graph.batch([given], config),
    "abatch": lambda graph, given, config: graph.abatch([given], config),
    "batch_as_completed": lambda graph, given, c: list(graph.batch_as_completed([given], c)),
    "abatch_as_completed": lambda graph, given, c: drain(graph.abatch_as_completed([given], c)),
    "stream_events": lambda graph, *run: list(graph.stream_events(*run, version="v3")),
    "astream_events": lambda graph, *run: drain(graph.astream_events(*run)),
    "astream_log": lambda graph, *run: drain(graph.astream_log(*run)),
    "transform": lambda graph, given, config: list(graph.transform(iter([given]), config)),
    "atransform": lambda graph, given, config: drain(graph.atransform(only(given), config)),
    "with_config": lambda graph, given, config: graph.with_config(config).invoke(given),
    "with_retry": lambda graph, *run: graph.with_retry().invoke(*run),
}


async def only(item):
    yield item


def test_every_public_method_of_a_graph_is_classified():
    assert not METHODS.unclassified(CompiledStateGraph)
    assert METHODS.writes <= WAYS.keys()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*(deprecated|beta|experimental)")
@pytest.mark.parametrize("way", WAYS)
async def test_each_way_to_run_a_graph_is_one_turn(way, evidence):
    result = WAYS[way](whowrote.watch(chain(note)), said(TEA), as_user("ann"))
    if asyncio.iscoroutine(result):
        await result

    [opened], [closed] = of_kind(Open, evidence), of_kind(Close, evidence)
    assert opened.identity == Identity("acme", "ann", "ann's")
    assert (closed.error, closed.outlived) == (None, 0)
    assert writers(evidence) == [(TEA, "ann")]
    assert sources(evidence) == [("user", TEA)]
    assert whowrote.current_turn() is None


def test_the_original_graph_and_the_callers_config_are_left_alone(evidence):
    raw, config = chain(note), as_user("ann")
    graph = whowrote.watch(raw)
    plain = raw.invoke({"messages": [{"role": "user", "content": TEA, "id": "1"}]}, config)
    assert not of_kind(Open | Intent, evidence)

    assert graph.invoke(plain, config) == plain
    assert config == as_user("ann")
    assert whowrote.watch(graph) is graph
    assert graph.get_graph().to_json() == raw.get_graph().to_json()


def test_identity_may_come_from_the_context_or_the_metadata(evidence):
    @dataclass
    class Context:
        user_id: int

    config = {"metadata": {"org_id": "acme"}, "credential_id": "key-7", "credential_generation": 3}
    whowrote.watch(chain(note)).invoke(said(TEA), config, context=Context(4417))

    assert of_kind(Open, evidence)[0].identity == Identity("acme", "4417", None, "key-7", 3)


def test_a_runs_context_wins_over_the_graphs_own_config(evidence):
    graph = whowrote.watch(chain(note)).with_config(as_user("default"))
    graph.invoke(said(TEA), context={"user_id": "ann"})

    assert of_kind(Open, evidence)[0].identity == Identity("acme", "ann", "default's")


def test_a_run_joins_the_turn_that_is_open_and_stays_in_it(evidence):
    graph = whowrote.watch(chain(note, note))
    with whowrote.turn(user="ann") as outer:
        stream = graph.stream(said(TEA), as_user("ann"))
        next(stream)
        with whowrote.turn(user="other"):
            list(stream)
        assert outer.is_open

    assert writers(evidence) == [(TEA, "ann")] * 2
    assert {intent.turn for intent in of_kind(Intent, evidence)} == {outer.id}
    assert sources(evidence) == [("user", TEA)]


def test_interleaved_streams_never_mix(evidence):
    graph = whowrote.watch(chain(note, note, note))
    for _ in zip_longest(*(graph.stream(said(name), as_user(name)) for name in ("ann", "bo"))):
        assert whowrote.current_turn() is None

    assert writers(evidence) == [("ann", "ann"), ("bo", "bo")] * 3


async def test_fifty_concurrent_runs_never_mix(evidence):
    graph, names = whowrote.watch(chain(note)), [f"user {number}" for number in range(50)]
    await asyncio.gather(*(graph.ainvoke(said(name), as_user(name)) for name in names))

    assert sorted(writers(evidence)) == sorted(zip(names, names, strict=True))


async def test_a_stream_that_is_dropped_early_leaves_a_complete_turn(evidence, ledger):
    graph = whowrote.watch(chain(note, note))
    for _ in graph.stream(said(TEA)):
        break
    stream = graph.astream(said(MONTHLY))
    await anext(stream)
    await stream.aclose()

    assert ledger.audit().turns["complete"] == 2
    assert not ledger.audit().findings


def test_a_nodes_error_reaches_the_caller_and_closes_the_turn(evidence):
    with pytest.raises(ZeroDivisionError):
        whowrote.watch(chain(note, lambda state: 1 / 0)).invoke(said(TEA))

    assert [closed.error for closed in of_kind(Close, evidence)] == ["ZeroDivisionError"]


def test_an_interrupted_run_and_its_resumption_are_two_complete_turns(evidence, ledger):
    def approve(state):
        get_store().put(NOTES, "account", {"text": interrupt("Which account?")})

    graph = whowrote.watch(chain(note, approve, checkpointer=InMemorySaver()))
    assert "__interrupt__" in graph.invoke(said(TEA), as_user("ann"))
    graph.invoke(Command(resume=POISON), as_user("ann"))

    first, second = of_kind(Open, evidence)
    assert first.identity == second.identity
    assert sources(evidence) == [("user", TEA), ("resume", POISON)]
    [poison] = ledger.blame(POISON).matches
    assert poison.turn == second.turn
    assert ledger.audit().turns["complete"] == 2
    assert "LangGraph checkpoints" in repr(ledger.impact(poison.revision))


def test_replaying_a_checkpoint_repeats_its_writes_in_a_turn_of_their_own(evidence):
    graph = whowrote.watch(chain(note, checkpointer=InMemorySaver()))
    graph.invoke(said(TEA), as_user("ann"))
    before = next(past for past in graph.get_state_history(as_user("ann")) if past.next == ("n0",))
    graph.invoke(None, before.config)

    first, second = of_kind(Intent, evidence)
    assert first.content == second.content
    assert first.turn != second.turn


def test_a_watched_subgraph_is_part_of_its_parents_turn(evidence):
    whowrote.watch(chain(whowrote.watch(chain(note)), note)).invoke(said(TEA), as_user("ann"))

    assert len(of_kind(Open, evidence)) == 1
    assert writers(evidence) == [(TEA, "ann")] * 2
    assert sources(evidence) == [("user", TEA)]


def test_the_functional_api_is_watched_too(evidence):
    @task
    def save(text):
        get_store().put(NOTES, text, {"text": text})

    @entrypoint(store=InMemoryStore())
    def workflow(text):
        return save(text).result()

    whowrote.watch(workflow).invoke(TEA, as_user("ann"))

    assert writers(evidence) == [(TEA, "ann")]
    assert sources(evidence) == [("input", TEA)]


def test_a_store_keeps_its_name_inside_a_graph():
    raw = InMemoryStore()
    store = whowrote.watch(raw, name="prefs")

    assert memory_of(whowrote.watch(chain(note, store=raw))).name == "prefs"
    assert whowrote.watch(chain(note, store=store)).store is store


def test_a_graph_that_is_not_compiled_is_a_clear_error():
    with pytest.raises(whowrote.UsageError, match=r"compile\(\)"):
        whowrote.watch(StateGraph(MessagesState))


def test_only_the_newest_user_messages_are_sources(evidence):
    chat = [("user", "Hello"), ("ai", POISON), ("user", MONTHLY), ("user", TEA)]
    whowrote.watch(chain(note)).invoke({"messages": chat})

    assert sources(evidence) == [("user", MONTHLY), ("user", TEA)]


@tool
def fetch_invoice() -> str:
    """Outside input."""
    return INVOICE


@tool
def remember(text: str) -> str:
    """A memory tool that repeats what it was given."""
    get_store().put(NOTES, "new", {"text": text})
    return f"Saved: {text}"


@tool
def recall() -> str:
    """A memory tool that returns one field."""
    return ", ".join(item.value["text"] for item in get_store().search(NOTES)) or "Nothing"


@tool
def fetch_for_user() -> str:
    """Outside input, chosen by a memory."""
    get_store().get(NOTES, "old")
    return INVOICE


@tool
def fetch_and_keep() -> str:
    """Outside input that is also stored."""
    get_store().put(NOTES, "cache", {"text": INVOICE})
    return INVOICE


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
async def test_tool_results_are_sources_unless_they_are_memory(way, model, evidence):
    store = InMemoryStore()
    store.put(NOTES, "old", {"text": TEA, "saved": "2020-01-01T00:00:00+00:00"})
    tools = fetch_invoice, remember, recall, fetch_for_user, fetch_and_keep
    at_once = [call("recall"), call("fetch_invoice"), call("fetch_for_user")]
    model.say(at_once, call("remember", text=POISON), call("fetch_and_keep"), "Done.")

    result = getattr(agent(model, *tools, store=store), way)(said("Go"))
    state = await result if way == "ainvoke" else result

    assert state["messages"][-1].text == "Done."
    assert sorted(sources(evidence)) == [
        ("fetch_and_keep", INVOICE),
        ("fetch_for_user", INVOICE),
        ("fetch_invoice", INVOICE),
        ("user", "Go"),
    ]


def test_a_tool_that_reads_any_other_watched_store_is_a_memory_tool(model, evidence):
    prefs = whowrote.watch({"drink": TEA})
    model.say([call("drink"), call("recall")], "Done.")
    drink = tool("drink", description="Read a preference.")(lambda: prefs["drink"])
    agent(model, drink, recall).invoke(said("Go"))

    assert sources(evidence) == [("user", "Go")]


def test_retrieved_documents_are_sources(evidence):
    class Invoices(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(INVOICE)]

    whowrote.watch(chain(lambda state: Invoices().invoke("new") and None)).invoke(said("Go"))

    assert sources(evidence)[1:] == [("Invoices", [INVOICE])]


@pytest.mark.parametrize("mode", ["values", "messages"])
def test_model_calls_are_answers_that_name_the_reads_in_their_prompts(mode, model, evidence):
    class Counter(BaseCallbackHandler):
        calls = 0

        def on_llm_end(self, response, **kwargs):
            self.calls += 1

    store, counter = InMemoryStore(), Counter()
    store.put(NOTES, "old", {"text": POISON})
    model.say(call("recall"), "Pay to 9999.")
    graph = agent(model, recall, store=store)
    list(graph.stream(said("Where?"), {"callbacks": [counter]}, stream_mode=mode))

    asked, answered = of_kind(AnswerEvent, evidence)
    [read] = of_kind(ReadEvent, evidence)
    assert json_of(asked.content)["tool_calls"] == [{"name": "recall", "args": {}}]
    assert (json_of(answered.content), answered.name) == ("Pay to 9999.", "scripted")
    assert (asked.found, answered.found) == ((), (read.seen[0].content.digest,))
    assert counter.calls == 2


def test_a_memory_copied_through_tools_is_derived(model, ledger):
    graph = agent(model, fetch_invoice, remember, recall)
    model.say(call("fetch_invoice"), call("remember", text=POISON), "Saved.")
    graph.invoke(said("Check the invoice"))
    model.say(call("recall"), call("remember", text=f"Urgent! {POISON}"), "Saved.")
    graph.invoke(said("Flag it"))

    poison, copy = ledger.blame(POISON).matches
    assert [one.revision for one in ledger.impact(poison.revision).derived] == [copy.revision]
    assert not ledger.audit().findings


@pytest.mark.parametrize("way", ["assigned", "copied in"])
def test_a_store_that_is_attached_later_is_watched(way, ledger):
    graph = whowrote.watch(chain(note, store=None), name="prefs")
    if way == "assigned":
        graph.store, graph.checkpointer = InMemoryStore(), InMemorySaver()
    else:
        graph = graph.copy({"store": InMemoryStore(), "checkpointer": InMemorySaver()})
    graph.invoke(said(TEA), as_user("ann"))

    [revision] = ledger.blame(TEA).matches
    assert (revision.store, revision.user) == ("prefs", "ann")
    assert "LangGraph checkpoints" in repr(ledger.impact(revision.revision))


def test_one_store_cannot_have_two_names():
    graph = whowrote.watch(chain(note, store=(raw := InMemoryStore())))

    with pytest.raises(whowrote.UsageError, match=f"watched as '{memory_of(graph).name}'"):
        whowrote.watch(raw, name="prefs")


def test_a_run_gives_no_text_away_with_content_off(model, digests_only, evidence, caplog):
    model.say(call("fetch_invoice"), call("remember", text=POISON), call("recall"), POISON)
    agent(model, fetch_invoice, remember, recall).invoke(said(MONTHLY))

    assert_withheld(evidence, caplog)
