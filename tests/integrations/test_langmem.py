import json
import threading
from types import SimpleNamespace

import pytest
from langchain_core.runnables import Runnable
from langgraph.store.memory import InMemoryStore
from langmem import (
    ReflectionExecutor,
    create_manage_memory_tool,
    create_memory_store_manager,
    create_search_memory_tool,
)
from langmem.knowledge.extraction import MemoryStoreManager
from langmem.reflection import LocalReflectionExecutor

import whowrote
from tests.integrations.drivers.langmem import DRIVERS, memory
from tests.support.graphs import agent, as_user, chain, chat, said, sources
from tests.support.scripted_model import call
from whowrote.evidence.events import (
    AnswerEvent,
    Cancel,
    HandoffEvent,
    Intent,
    Open,
    Outcome,
    ReadEvent,
    Resume,
)
from whowrote.integrations.langmem import METHODS
from whowrote.testing import assert_clean
from whowrote.testing.contract import MERGED, MONTHLY, POISON, TEA, Contract, of_kind

pytestmark = pytest.mark.usefixtures("home")

NOTES = ("memories", "ann")
CHAT = {"messages": [{"role": "user", "content": "Tidy your notes."}]}


class TestContract(Contract):
    drivers = DRIVERS


def test_every_public_method_is_classified():
    own = METHODS.unclassified(MemoryStoreManager, LocalReflectionExecutor)
    assert own == METHODS.unclassified(Runnable)  # all of which end in `invoke` or `ainvoke`


def alias(key):
    return MemoryStoreManager._stable_id(SimpleNamespace(namespace=NOTES, key=key))


def rewrite(key, text):
    patch = {"op": "replace", "path": "/content", "value": text}
    return call("PatchDoc", json_doc_id=alias(key), planned_edits="Merge", patches=[patch])


def remove(key):
    return call("RemoveDoc", json_doc_id=alias(key))


def insert(text):
    return call("Memory", content=text)


def manager_for(model, store=None, **options):
    return create_memory_store_manager(
        chat(model),
        namespace=("memories", "{user_id}"),
        store=store,
        enable_deletes=True,
        **options,
    )


@pytest.fixture
def raw():
    return InMemoryStore()


@pytest.fixture
def turns(raw):
    """The ids of the turns that stored `a`, `b` and `c`."""
    store, ids = whowrote.watch(raw), {}
    for key, text in zip("abc", (MONTHLY, POISON, TEA), strict=True):
        with whowrote.turn() as turn:
            store.put(NOTES, key, memory(text))
        ids[key] = turn.id
    return SimpleNamespace(**ids)


@pytest.fixture
def executor_for(raw):
    made = []

    def make(reflector):
        made.append(whowrote.watch(ReflectionExecutor(reflector, store=raw)))
        return made[-1]

    yield make
    for executor in made:
        executor.shutdown(wait=False)  # its thread takes up to a second to notice


def texts(store):
    return {item.value["content"]["content"] for item in store.search(NOTES)}


def declared(evidence):
    """Map each write's text, or deleted key, to the keys that it is declared to come from."""
    reads = {read.seq: read for read in of_kind(ReadEvent, evidence)}
    return {
        json.loads(intent.content.json)["content"]["content"] if intent.content else intent.key: {
            reads[seq].seen[position].key for seq, position in intent.derived_from
        }
        for intent in of_kind(Intent, evidence)
        if intent.derived_from
    }


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
async def test_a_merge_derives_from_what_it_rewrote_and_removed(way, model, raw, turns, ledger):
    model.say([rewrite("a", MERGED), remove("b"), insert("Lives in Oslo")])
    with whowrote.turn() as turn:
        result = getattr(whowrote.watch(manager_for(model, raw)), way)(CHAT, as_user("ann"))
        puts = await result if way == "ainvoke" else result

    assert puts[0] == {"namespace": NOTES, "key": "a", "value": memory(MERGED)}
    assert texts(raw) == {MERGED, TEA, "Lives in Oslo"}
    assert TEA in json.dumps(model.requests)
    [merge], [oslo] = ledger.blame(MERGED).matches, ledger.blame("Oslo").matches
    assert set(merge.origins) == {turns.a, turns.b, turn.id}
    assert set(oslo.origins) == {turn.id}
    impact = ledger.impact(ledger.blame(TEA).matches[0].revision)
    assert not impact.derived
    assert merge.revision in {revision.revision for revision in impact.exposed}
    assert not ledger.audit().findings


@pytest.mark.parametrize(
    ("decisions", "expected"),
    [
        (
            [insert(MERGED), remove("a"), remove("b"), rewrite("c", "Likes green tea")],
            {MERGED: {"a", "b"}, "a": {"a", "b"}, "b": {"a", "b"}, "Likes green tea": {"c"}},
        ),
        ([rewrite("c", "Paie au 99-99"), remove("b")], {"Paie au 99-99": {*"bc"}, "b": {*"bc"}}),
        ([remove("b")], {}),
    ],
    ids=["into a new record", "with no word in common", "a removal alone"],
)
def test_a_removed_record_goes_to_its_heirs(decisions, expected, model, raw, turns, evidence):
    model.say(decisions)
    with whowrote.turn():
        whowrote.watch(manager_for(model, raw)).invoke(CHAT, as_user("ann"))

    assert POISON not in texts(raw)
    assert declared(evidence) == expected


def test_removals_in_an_earlier_phase_count(model, raw, turns, evidence):
    model.say(remove("b"), rewrite("a", MERGED))
    manager = whowrote.watch(manager_for(model, raw, phases=[{"instructions": "Polish."}]))
    with whowrote.turn():
        manager.invoke(CHAT, as_user("ann"))

    assert declared(evidence)[MERGED] == {"a", "b"}


def test_a_first_pass_stores_its_default_and_records_its_model_call(model, raw, evidence):
    model.say(insert(TEA))
    with whowrote.turn():
        whowrote.watch(manager_for(model, raw, default="Be brief")).invoke(CHAT, as_user("ann"))

    assert texts(raw) == {"Be brief", TEA}
    assert [outcome.state for outcome in of_kind(Outcome, evidence)] == ["committed"] * 2
    [answer] = of_kind(AnswerEvent, evidence)
    assert TEA in answer.content.json


def test_a_refused_write_is_raised_although_the_manager_swallows_it(model, raw, monkeypatch):
    model.say(insert(TEA))
    monkeypatch.setenv("WHOWROTE_JOURNAL_LIMIT", "0")
    whowrote.init(strict=True)
    with pytest.raises(whowrote.JournalError):
        whowrote.watch(manager_for(model, raw)).invoke(CHAT, as_user("ann"))
    assert not texts(raw)


def test_a_pass_with_no_turn_opens_one_for_its_user(model, raw, ledger):
    model.say(insert(TEA))
    whowrote.watch(manager_for(model, raw)).invoke(CHAT, as_user("ann"))

    [written] = ledger.blame(TEA).matches
    assert written.user == "ann" and [source.name for source in written.sources] == ["user"]
    assert_clean(ledger)


def test_a_put_that_the_manager_reports_but_the_store_failed_is_aborted(model, evidence):
    def embed(texts):
        if any(TEA in text for text in texts):
            raise ValueError("no embeddings today")
        return [[1.0]] * len(texts)

    raw = InMemoryStore(index={"dims": 1, "embed": embed})
    model.say(insert(TEA))
    with whowrote.turn():
        [put] = whowrote.watch(manager_for(model, raw)).invoke(CHAT, as_user("ann"))

    assert put["value"] == memory(TEA)
    assert not texts(raw)
    assert [outcome.state for outcome in of_kind(Outcome, evidence)] == ["aborted"]


def test_a_manager_that_has_cached_an_unwatched_store_is_still_seen(model, raw, evidence):
    manager = manager_for(model)
    chain(lambda state: manager.store and None, store=raw).invoke(said("Hello"))
    model.say(insert(TEA))
    with whowrote.turn():
        whowrote.watch(manager).invoke(CHAT, as_user("ann"))

    assert texts(raw) == {TEA}
    assert len(of_kind(Intent, evidence)) == 1


def test_reflection_belongs_to_the_run_that_submitted_it(model, raw, turns, executor_for, ledger):
    executor, futures, has_ended = executor_for(manager_for(model)), [], threading.Event()
    model.say(lambda request: has_ended.wait(30) and [rewrite("a", MERGED), remove("b")])

    def reflect(state):
        futures.append((whowrote.current_turn().id, executor.submit(CHAT)))

    whowrote.watch(chain(reflect, store=raw)).invoke(said("Hello"), as_user("ann"))
    [(submitter, future)] = futures
    assert ledger.show(submitter).turns[0].status == "open"
    with whowrote.turn(user="bo"):
        has_ended.set()
        future.result(30)

    [merge] = ledger.blame(MERGED).matches
    assert (merge.turn, merge.user) == (submitter, "ann")
    assert set(merge.origins) == {turns.a, turns.b, submitter}
    ledger.require_complete(submitter)
    assert not ledger.audit().findings


def test_a_later_submit_cancels_the_ticket_that_it_replaces(model, executor_for, evidence, ledger):
    executor = executor_for(manager_for(model))
    model.say(insert(TEA))
    with whowrote.turn() as first:
        replaced = executor.submit(CHAT, as_user("ann"), after_seconds=0.5)
    with whowrote.turn() as second:
        executor.submit(CHAT, as_user("ann")).result(30)

    assert replaced.cancelled()
    assert of_kind(HandoffEvent, evidence)[0].within == 500_000_000
    [shown] = ledger.show(first.id).turns
    assert (shown.status, shown.mutations) == ("complete", "none")
    assert ledger.blame(TEA).matches[0].turn == second.id


class Reflector:
    namespace = NOTES

    def __init__(self, invoke):
        self.invoke = invoke


def test_a_job_that_is_replaced_while_it_runs_keeps_its_ticket(raw, executor_for, evidence):
    store, has_begun, may_end = whowrote.watch(raw), threading.Event(), threading.Event()

    def save(key):
        has_begun.set()
        may_end.wait(30)
        store.put(NOTES, key, memory(key))

    executor = executor_for(Reflector(save))
    with whowrote.turn():
        executor.submit("first", as_user("ann"))
    has_begun.wait(30)
    with whowrote.turn():
        second = executor.submit("second", as_user("ann"))
    may_end.set()
    second.result(30)

    assert not of_kind(Cancel, evidence)
    opened = [event.turn for event in of_kind(Open, evidence)]
    assert [intent.turn for intent in of_kind(Intent, evidence)] == opened


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_cancelled_job_is_not_run_by_shutdown(executor_for, evidence):
    ran, has_begun, may_end = [], threading.Event(), threading.Event()
    executor = executor_for(
        Reflector(lambda job: (ran.append(job), has_begun.set(), may_end.wait()))
    )
    with whowrote.turn():
        executor.submit("running", as_user("ann"))
        has_begun.wait(30)
        executor.submit("cancelled", as_user("bo")).cancel()
    executor.shutdown(wait=False)
    may_end.set()
    executor._worker.join(30)

    assert ran == ["running"]
    assert (len(of_kind(Resume, evidence)), len(of_kind(Cancel, evidence))) == (1, 1)


def test_a_job_that_fails_or_is_rejected_leaves_no_ticket_outstanding(executor_for, ledger):
    executor = executor_for(Reflector(lambda job: 1 / 0))
    with whowrote.turn() as turn:
        with pytest.raises(ValueError, match="configurable context"):
            executor.submit(CHAT)
        with pytest.raises(ZeroDivisionError):
            executor.submit(CHAT, as_user("ann")).result(30)

    ledger.require_complete(turn.id)


def test_reflection_submitted_outside_a_turn_gets_one(model, raw, executor_for, ledger):
    model.say(insert(TEA))
    executor_for(manager_for(model)).submit(CHAT, as_user("ann")).result(30)

    [written] = ledger.blame(TEA).matches
    assert written.user == "ann" and [source.name for source in written.sources] == ["user"]
    assert_clean(ledger)


def test_a_remote_executor_is_refused_with_the_way_round():
    remote = ReflectionExecutor("reflect", NOTES, client=object(), sync_client=object())
    with pytest.raises(whowrote.UsageError, match="handoff"):
        whowrote.watch(remote)


def test_the_memory_tools_are_reads_and_writes_and_the_model_sees_only_the_value(model, evidence):
    graph = agent(model, create_manage_memory_tool(NOTES), create_search_memory_tool(NOTES))
    search = call("search_memory", query="drink")
    model.say(search, call("manage_memory", content=TEA), search, "Tea.")
    state = graph.invoke(said("Go"))

    [found] = json.loads(state["messages"][-2].text)
    assert found["value"] == {"content": TEA}
    assert [intent.key for intent in of_kind(Intent, evidence)] == [found["key"]]
    assert sources(evidence) == [("user", "Go")]
    assert of_kind(AnswerEvent, evidence)[-1].found
