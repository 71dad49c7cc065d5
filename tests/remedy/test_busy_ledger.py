"""Which turns that are still open keep an impact from being exhaustive, and an undo from clean."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import whowrote
from tests.support.programs import script
from tests.support.remedies import MONTHLY, POISON, write
from whowrote.queries.gaps import LISTED

OTHER_AGENT = """
import whowrote
store = whowrote.watch({{}}, name={store!r})
with whowrote.turn():
    whowrote.flush()
    print("open", flush=True)
    input()
"""


@contextmanager
def running(work=lambda turn: None):
    """Keep a turn open on another thread."""
    scope = whowrote.turn()
    with ThreadPoolExecutor(1) as thread:
        turn = thread.submit(lambda: scope.__enter__()).result()
        try:
            thread.submit(work, turn).result()
            yield turn
        finally:
            thread.submit(scope.__exit__, None, None, None).result()


@pytest.fixture
def poison(ledger, store):
    write(store, a=MONTHLY, b=POISON)
    return ledger.blame("9999").matches[0].revision


def test_a_running_turn_is_a_gap_in_an_impact_only_if_it_is_involved(engine, ledger, store, poison):
    with running(lambda _: store["a"]):
        assert ledger.impact(poison).exhaustive and not ledger.audit().exhaustive
    for work in (lambda _: store["b"]), (lambda turn: turn.handoff()):
        with running(work) as turn:
            assert [gap.turn for gap in ledger.impact(poison).gaps] == [turn.id]


def test_harmless_turns_do_not_crowd_out_one_that_is_not(ledger, store, poison):
    def nest(count):
        with running():
            return nest(count - 1) if count else ledger.impact(poison).gaps

    with running(lambda _: store["b"]) as reader:
        assert [gap.turn for gap in nest(3 * LISTED)] == [reader.id]


def test_only_a_turn_that_was_open_while_the_poison_was_live_stops_clean(ledger, store, poison):
    with running() as early:
        result = whowrote.undo(poison, store, apply=True)
        assert not result.clean and [gap.turn for gap in result.gaps] == [early.id]
    with running(lambda turn: (store["a"], turn.handoff())):
        assert whowrote.undo(poison, store, apply=True).clean
        assert not whowrote.erase(store, user="u", apply=True).complete


def test_a_late_turn_that_got_the_poison_from_a_cache_stops_clean(ledger, store, poison):
    whowrote.undo(poison, store, apply=True)
    cache = whowrote.watch({"b": POISON}, name="notes")
    with running(lambda _: cache["b"]):
        assert not whowrote.undo(poison, store, apply=True).clean


@pytest.mark.parametrize(("name", "is_clean"), [("notes", False), ("billing", True)])
def test_a_turn_in_a_process_that_watches_other_stores_is_no_gap(store, poison, name, is_clean):
    command = [sys.executable, "-c", OTHER_AGENT.format(store=name)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        assert agent.stdout.readline() == b"open\n"
        result = whowrote.undo(poison, store, apply=True)
        agent.communicate(b"\n")
    assert result.clean == is_clean


def test_a_turn_that_first_watches_the_store_while_it_runs_stops_clean(store, poison):
    program = """
        import whowrote
        whowrote.watch({}, name="billing")
        with whowrote.turn():
            whowrote.flush()
            with whowrote.memory("notes").read():
                input("reading\\n")
    """
    with subprocess.Popen(script(program), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as agent:
        assert agent.stdout.readline() == b"reading\n"
        result = whowrote.undo(poison, store, apply=True)
        agent.communicate(b"\n")
    assert not result.clean and [gap.kind for gap in result.gaps] == ["unfinished-turn"]
