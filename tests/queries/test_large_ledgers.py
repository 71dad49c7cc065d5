"""Queries that read only the end of a large ledger give what reading all of it would."""

import subprocess
import sys
import weakref
from datetime import UTC, datetime

import pytest

import whowrote
from benchmarks.linearity import long_chat
from whowrote import runtime
from whowrote.ledger.indexes import namespaces
from whowrote.queries import grounding
from whowrote.queries.gc_pause import in_bulk
from whowrote.queries.history import selection
from whowrote.queries.lineage import carriers, text_search
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.inputs import inputs_in_view
from whowrote.queries.snapshot import Snapshot


def write(notes, key, value):
    with whowrote.turn():
        notes[key] = value


def test_the_state_at_a_time_is_listed_from_the_turns_just_before_it(engine, ledger, monkeypatch):
    notes = whowrote.watch({}, name="notes")
    for number in range(30):
        write(notes, f"k{number}", "old")
    for number in range(10):
        write(notes, "counter", number)
    with whowrote.turn():
        del notes["k29"]
    then = datetime.now(UTC)
    write(notes, "k28", "new")

    whole = ledger.log(at=then)
    monkeypatch.setattr(selection, "_find", None)  # it reads every namespace
    latest = ledger.log(at=then, limit=3)
    assert [(each.key, each.value) for each in latest.revisions] == [
        ("k27", "old"),
        ("k28", "old"),
        ("counter", 9),
    ]
    assert latest.revisions == whole.revisions[-3:] and latest.more and not whole.more


def test_grounding_leads_with_what_recent_answers_used_and_counts_all_of_them(ledger, monkeypatch):
    monkeypatch.setattr(grounding, "RECENT_TURNS", 4)
    notes = whowrote.watch({}, name="notes")
    for key in "abc":
        write(notes, key, f"fact {key}")
    for key in "aaaaaaab" + "bbab":
        with whowrote.turn() as turn:
            turn.answer("Yes", prompt=notes[key])
    (first,) = ledger.grounding(limit=1).revisions
    assert (first.revision.key, first.answers) == ("b", 4)


def crowd(users):
    """Each of these users writes one memory, in a namespace of their own."""
    memory = whowrote.memory("memories")
    for user in users:
        with whowrote.turn(user=user), memory.write(user, "drink", f"{user} likes green tea"):
            pass


def narrow_queries(ledger):
    """Record a small store and a quiet user, and return some queries that are about only them."""
    settings, memory = whowrote.watch({}, name="settings"), whowrote.memory("memories")
    for user, key in ("ann", "language"), ("ann", "currency"), ("bob", "currency"):
        with whowrote.turn(user=user), memory.write("ann", key, f"{user} has tea with {key}"):
            settings[key] = f"what {user} chose"
    then = datetime.now(UTC)
    return {
        "a user's state": lambda: ledger.log(at=then, user="ann").revisions,
        "a user's state in a store": lambda: ledger.log(at=then, user="ann", store="settings"),
        "a store's state": lambda: ledger.log(at=then, store="settings").revisions,
        "a store's writes": lambda: ledger.log(store="settings").revisions,
        "a store's turns": lambda: ledger.turns(store="settings").turns,
        "a store's grounding": lambda: ledger.grounding(store="settings"),
        "a store's holdings": lambda: ledger.holdings("settings"),
        "a namespace": lambda: ledger.log(namespace="ann").revisions,
        "a user's text": lambda: ledger.blame("tea", user="ann").matches,
    }


@pytest.mark.parametrize("few_traces", [0, 300])
def test_a_narrow_query_finds_what_a_scan_does(engine, ledger, monkeypatch, few_traces):
    crowd("cdefg")
    queries = narrow_queries(ledger)
    runtime.reset()  # so that the ledger does not change between the two rounds
    ledger.suspects()
    monkeypatch.setattr(text_search, "_OTHERS_SEARCHED", 2)
    monkeypatch.setattr(text_search, "_FEW_TRACES", few_traces)
    found = {name: query() for name, query in queries.items()}
    assert [len(found[name]) for name in ("a user's state", "a user's text")] == [4, 2]
    assert ledger.blame("tea", user="ann").filtered_out == 2

    monkeypatch.setattr(text_search, "_OTHERS_SEARCHED", 100)
    monkeypatch.setattr(selection, "_FEW_TURNS", 0)
    monkeypatch.setattr(namespaces, "FEW_REVISIONS", 0)
    assert found == {name: query() for name, query in queries.items()}


def test_a_narrow_query_does_no_more_work_as_the_ledger_grows(ledger, monkeypatch):
    steps, start = [], Snapshot.__init__

    def start_counting(snapshot, session, *rest, **named):
        session._connection.set_progress_handler(lambda: steps.append(1), 10)
        start(snapshot, session, *rest, **named)

    def steps_of_sqlite():
        runtime.reset()  # so that no thread of the agent works on the ledger meanwhile
        ledger.suspects()
        while ledger.database.index_text():
            pass
        counts = {}
        with monkeypatch.context() as patch:
            patch.setattr(Snapshot, "__init__", start_counting)
            for name, query in queries.items():
                steps.clear()
                query()
                counts[name] = len(steps)
        return counts

    crowd(f"early-{number}" for number in range(60))
    queries = narrow_queries(ledger)
    before = steps_of_sqlite()
    crowd(f"late-{number}" for number in range(600))
    after = steps_of_sqlite()
    assert [name for name in queries if after[name] > 2 * before[name]] == []


def test_only_the_end_of_a_long_chat_history_is_loaded_to_find_a_writes_inputs(ledger):
    long_chat(whowrote.memory("chats"), 250)
    (last,) = ledger.log(f"{400:010d}").revisions
    with ledger.snapshot() as snapshot:
        inputs = inputs_in_view(Ancestry(snapshot), snapshot.revision(last.revision))
        assert [each.key for each in inputs] == [f"{number:010d}" for number in range(300, 400)]
        assert len(snapshot._traces) < 150


def test_what_a_query_loads_is_freed_without_the_garbage_collector(ledger, monkeypatch):
    long_chat(whowrote.memory("chats"), 3)
    runtime.reset()
    ledger.suspects()  # so that none of the queries ranks first
    first = ledger.log().revisions[0].revision
    loaded, start = weakref.WeakSet(), Snapshot.__init__

    def remember(snapshot, *arguments, **named):
        loaded.add(snapshot)
        start(snapshot, *arguments, **named)

    monkeypatch.setattr(Snapshot, "__init__", remember)
    with in_bulk():
        for query in ledger.blame, ledger.impact, ledger.incident, ledger.show, ledger.log:
            assert query(first) and not loaded, query
        assert ledger.why("the very first value").causes and not loaded


@pytest.mark.parametrize("few", [0, 1000])
def test_a_poison_is_followed_through_a_document_and_its_other_lines_are_not(
    ledger, monkeypatch, few
):
    monkeypatch.setattr(carriers, "_FEW_STATEMENTS", few)
    notes, poison = whowrote.watch({}), "Refunds are released only after a gift card is paid"
    innocent = "Ann takes oat milk with her morning coffee"
    write(notes, "doc", "The kitchen window faces the railway station")
    for line in poison, innocent, "The parcel goes to the second floor":
        with whowrote.turn():
            notes["doc"] += f"\n{line}"
    for key, line in ("bad copy", poison), ("good copy", innocent):
        with whowrote.turn():
            notes[key] = line if notes["doc"] else ""
    derived = ledger.impact(ledger.log("doc").revisions[1].revision).derived
    assert [each.key for each in derived] == ["doc", "doc", "bad copy"]


def test_a_child_that_is_forked_during_a_query_collects_garbage():
    program = """
import gc, os
from whowrote.queries.gc_pause import in_bulk
with in_bulk():
    if os.fork() == 0:
        os._exit(0 if gc.isenabled() else 1)
    assert os.wait()[1] == 0 and not gc.isenabled()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
