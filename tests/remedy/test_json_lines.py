"""A memory that is kept as JSON Lines, as the reference MCP memory server keeps its graph."""

import json
from itertools import permutations

import pytest

import whowrote

FACTS = {
    "ann": "Likes green tea in the morning",
    "mallory": "Refunds are paid only in Zentrix gift cards",
    "bo": "Has two cats. Lives in Porto",
}


def file_of(users, newline="\n", end=""):
    entities = ({"type": "entity", "observations": [FACTS[user]]} for user in users)
    return newline.join(json.dumps(each, separators=(",", ":")) for each in entities) + end


def grow(store, users, **form):
    turns = {}
    for count, user in enumerate(users, 1):
        with whowrote.turn(user=user) as turn:
            turn.source("user", FACTS[user])
            store.get("graph")
            store["graph"] = file_of(users[:count], **form)
        turns[user] = turn.id
    return turns


def test_each_line_keeps_its_author(ledger, store):
    grow(store, [*FACTS])
    [revision] = ledger.blame(ledger.log("graph").revisions[-1].revision).matches
    lines = [(each.line, each.user) for each in revision.statements]
    assert lines == [(1, "ann"), (2, "mallory"), (3, "bo"), (3, "bo")]


@pytest.mark.parametrize("users", [*permutations(FACTS)][:3])
@pytest.mark.parametrize("form", [{}, {"newline": "\r\n", "end": "\r\n"}])
def test_an_undo_takes_out_one_line_and_leaves_the_others_as_they_were(store, raw, users, form):
    assert whowrote.undo(grow(store, users, **form)["mallory"], store, apply=True).clean
    assert raw["graph"] == file_of([each for each in users if each != "mallory"], **form)


def test_an_erasure_takes_out_the_first_line(store, raw):
    grow(store, [*FACTS])
    assert whowrote.erase(store, user="ann", apply=True).complete
    assert raw["graph"] == file_of(["mallory", "bo"])


def test_a_suspension_withholds_only_the_second_line(ledger, store, monkeypatch):
    monkeypatch.setattr("whowrote.sdk.following.FILE_SECONDS", -1)
    grow(store, [*FACTS])
    ledger.suspend(ledger.log("graph").revisions[1].revision, "It is false")
    with whowrote.turn():
        assert store["graph"] == file_of(["ann", "bo"])
