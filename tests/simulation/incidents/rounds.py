"""One incident: the fact spreads, and a person runs the remedy until it says that it is done."""

import copy
from functools import partial
from itertools import count
from types import SimpleNamespace
from unittest import mock

import whowrote
from tests.simulation.incidents.oracle import Oracle, is_done
from tests.simulation.incidents.script import SUBJECT, Script
from tests.simulation.oracle import require
from whowrote import runtime

TURNS = 14
#: A person who settles all that is listed must be done after so many runs.
REVIEWS = 6


def play(seed, home):
    """Return a tally of the answers, or raise at the first that is wrong. Odd seeds erase."""
    whowrote.init(home=home)
    script = Script(seed, erasing=bool(seed % 2))
    try:
        # No turn runs beside the undo, so it need not really wait for one.
        clock = SimpleNamespace(monotonic=partial(next, count(step=3)), sleep=lambda _: None)
        with mock.patch("whowrote.remedy.undoing.time", clock):
            return _play(script)
    except Exception as error:
        error.add_note(f"Incident {seed}, with {script}")
        raise
    finally:
        runtime.reset()


def _play(script):
    turn = script.begin()
    script.play(script.random.choice((3, TURNS)))
    with whowrote.open() as ledger:
        oracle, store = Oracle(script, ledger), script.notes.memory
        if script.erasing:
            remedy = partial(whowrote.erase, store, user=SUBJECT)
            thorough = {"likely": True}
        else:
            revisions = ledger.log(script.root_key).revisions
            root = next(each.revision for each in revisions if each.turn == turn)
            oracle.check_impact(root)
            remedy = partial(whowrote.undo, root, store)
            thorough = {"likely": True, "sessions": True}
        if script.chance(0.6):
            oracle.remedy(remedy)
            if script.erasing:  # the text is gone, so nothing could recognise a later copy
                script.cached = []
                script.ways = [way for way in script.ways if way != "bypass"]
            script.play(script.random.choice((0, 4)))
        script.run_queue()
        _review(oracle, partial(remedy, **thorough))
        before = copy.deepcopy(script.notes.data)
        again = oracle.remedy(remedy)
        require(is_done(again), "decisions are remembered", again)
        require(script.notes.data == before, "a second run changes nothing")
    oracle.tally["incidents"] += 1
    return oracle.tally


def _review(oracle, remedy):
    """Act as a person who knows a bad value on sight, and who sees only what the remedy lists."""
    choices = {}
    for _ in range(REVIEWS):
        result = oracle.remedy(partial(remedy, **choices))
        if is_done(result):
            return
        verdicts = {
            each.current.revision: oracle.is_bad(each) for each in result.review if each.unsure
        }
        if any(session.is_open for session in result.sessions):
            for session in remedy(apply=False).sessions:
                messages = (each for each in session.messages if each.fate == "open")
                verdicts |= {each.id: oracle.is_bad_text(each.text) for each in messages}
        oracle.tally["reviewed"] += len(verdicts)
        choices = {
            "include": [id for id, is_bad in verdicts.items() if is_bad],
            "exclude": [id for id, is_bad in verdicts.items() if not is_bad],
        }
        is_mild = all(each.concern == "possible" for each in result.review if each.unsure)
        if is_mild and not choices["include"] and oracle.script.chance(0.5):
            choices = {"dismiss_possible": True}
        for gap in result.gaps:
            require(oracle.script.has_lost, "only lost evidence leaves a gap", gap)
            require(gap.gap, "a gap can be accepted", gap)
            oracle.ledger.ack(gap.gap, "The evidence cannot be found.")
    require(False, "a remedy comes to an end", result.review, result.gaps, result.records)
