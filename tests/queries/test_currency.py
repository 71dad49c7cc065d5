"""Whether blame and impact say that a revision is still what its record holds."""

import pytest

import whowrote
from tests.support.remedies import MONTHLY, POISON, write


@pytest.fixture
def raw():
    return {}


@pytest.fixture
def store(engine, home, raw):
    return whowrote.watch(raw, name="notes")


def current(ledger, text):
    match = ledger.blame(text).matches[0]
    assert ledger.impact(match.revision).revision.current == match.current
    logged = {entry.revision: entry.current for entry in ledger.log(match.key).revisions}
    assert logged.get(match.revision, match.current) == match.current
    return match.current


def test_an_undo_replaces_a_revision_and_is_named_until_it_is_taken_back(store, ledger):
    write(store, a=MONTHLY), write(store, a=POISON)
    poison = ledger.blame(POISON).matches[0].revision
    assert (current(ledger, MONTHLY), current(ledger, POISON)) == ("no", "yes")
    assert ledger.impact(poison).undone_by is None
    undo = whowrote.undo(poison, store, apply=True)
    assert (current(ledger, POISON), ledger.impact(poison).undone_by) == ("no", undo.turn)
    whowrote.undo(undo.turn, store, apply=True)
    assert ledger.impact(poison).undone_by is None


def test_a_later_write_in_doubt_leaves_both_unknown(store, ledger):
    write(store, a=MONTHLY)
    notes = whowrote.memory("notes")
    with whowrote.turn(), pytest.raises(TimeoutError), notes.write("", "a", POISON):
        raise TimeoutError
    assert (current(ledger, MONTHLY), current(ledger, POISON)) == ("unknown", "unknown")


def test_a_value_that_may_have_expired_is_unknown(store, ledger):
    with whowrote.turn(), whowrote.memory("notes").write("", "a", POISON, options={"ttl": 5}):
        pass
    assert current(ledger, POISON) == "unknown"


def test_a_read_of_an_unrecorded_change_casts_doubt_until_the_next_write(store, ledger, raw):
    write(store, a=MONTHLY)
    raw["a"] = POISON
    store["a"]
    assert (current(ledger, MONTHLY), current(ledger, POISON)) == ("unknown", "unknown")
    write(store, a="Corrected")
    assert [current(ledger, text) for text in (MONTHLY, POISON, "Corrected")] == ["no", "no", "yes"]


def test_a_value_from_before_the_install_is_current_until_it_is_written(store, ledger, raw):
    raw["a"] = POISON
    store["a"]
    assert current(ledger, POISON) == "yes"
    write(store, a=MONTHLY)
    assert current(ledger, POISON) == "no"
