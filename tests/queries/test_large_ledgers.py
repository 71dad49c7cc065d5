"""Queries that read only the end of a large ledger give what reading all of it would."""

from datetime import UTC, datetime

import whowrote
from whowrote.queries import grounding
from whowrote.queries.history import selection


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
