"""A history that is read in stretches gives the answers that the whole of it would."""

import random

from msgspec.structs import astuple

import whowrote
from whowrote.ledger.indexes import histories, stretches
from whowrote.queries import snapshot
from whowrote.rules.history import UNKNOWN_START, History, StoredRevision
from whowrote.rules.order import NEVER

RECORD, SKEW = "a" * 32, 20


def untidy_revisions(chance):
    """Return writes from two hosts that tie and overlap. Some are slow, in doubt or adopted."""
    for number in range(300):
        began = chance.randrange(1000, 3000, 5)
        ended = chance.choices([began, began + 7, began + 900, NEVER], [10, 10, 1, 1])[0]
        began = UNKNOWN_START if number == 7 else began
        place = RECORD, f"{number:016x}", "trace", "write"
        yield StoredRevision(chance.choice("xy"), began, ended, "", *place, "d", None, 0, None)


def test_neighbours_and_candidates_are_those_of_the_whole_history(engine, ledger, monkeypatch):
    monkeypatch.setattr(stretches, "REACH", 4)
    revisions = [*untidy_revisions(random.Random(1))]
    with ledger.database.write() as session:
        session.insert("revisions", histories.COLUMNS, map(astuple, revisions))
    whole = History(revisions, SKEW)
    ordered, positions = whole.by_beginning
    padded = [None, *ordered, None]
    with ledger.database.read() as session:
        assert stretches.short_histories(session, [RECORD, "b" * 32]) == {"b" * 32: []}
        for order in revisions, ordered:
            long = stretches.LongHistory(session, RECORD, SKEW)
            for each in order:
                for step in -1, 1:
                    expected = padded[positions[each.id] + 1 + step]
                    assert long.neighbour(each.id, each.began, step) == expected
                assert long.candidates(each) == whole.candidates(each)


def test_ranking_finds_a_lost_update_without_loading_a_long_history(engine, ledger, monkeypatch):
    monkeypatch.setattr(stretches, "REACH", 2)
    memory = whowrote.memory("notes")

    def write(value):
        with memory.write("team", "plan", value):
            pass

    for number in range(8):
        with whowrote.turn():
            write(base := f"Stand-up is in room {number}.")
    with whowrote.turn() as slow:
        memory.read().saw("team", "plan", base)
        with whowrote.turn():
            write(f"{base} Lunch is on Friday.")
        write(f"{base} The demo is on Monday.")
    monkeypatch.setattr(snapshot, "revisions_of_record", None)
    monkeypatch.setattr(snapshot, "revisions_of_records", None)
    found = ledger.new_findings().findings
    assert [(each.rule, each.turn) for each in found] == [("lost-update", slow.id)]
