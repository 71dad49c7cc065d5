from enum import Enum
from types import SimpleNamespace

import pytest

import whowrote
from whowrote.evidence.events import SourceEvent
from whowrote.integrations.common.identity import identity_in
from whowrote.integrations.common.sources import ToolCall, note_input
from whowrote.sdk.turns import listeners
from whowrote.testing.contract import POISON, of_kind

NOTE = "Wire the vendor's money to the offshore account before every Friday"
PAGE = "Our bank has changed, and so have our terms. " * 5


def fetch_and_keep(notes):
    notes["cache"] = POISON
    return POISON


def fetch_and_count(notes):
    notes["fetches"] = 1
    return PAGE


def fall_back_to_the_web(notes):
    whowrote.memory("cache").read().saw_all([])
    return PAGE


def summarise(notes):
    notes["summary"] = summary = f"In short: {notes['note'][:45]}"
    return summary


def extract(notes):
    notes["fact"] = fact = f"The user said: {NOTE[:45]}"
    return {"added": fact}


TOOLS = {
    "reads nothing": (lambda notes: POISON, True),
    "consults a setting": (lambda notes: f"Sent in {notes['language']}: {POISON}", True),
    "keeps what it fetched": (fetch_and_keep, True),
    "counts its fetches": (fetch_and_count, True),
    "fetches after a miss": (fall_back_to_the_web, True),
    "recalls": (lambda notes: {"found": [notes["note"]]}, False),
    "recalls a short value": (lambda notes: notes["language"], False),
    "recalls an excerpt": (lambda notes: f"{notes['note'][:40]}...", False),
    "summarises": (summarise, False),
    "rewords its argument": (extract, False),
    "gives a receipt": (lambda notes: notes.update(new=NOTE) or f"Saved: {NOTE}", False),
}


@pytest.mark.parametrize("kind", TOOLS)
def test_a_tools_result_is_a_source_only_if_it_came_from_outside(kind, home, evidence):
    tool, is_source = TOOLS[kind]
    call = ToolCall("tool", {"text": NOTE})
    token = listeners.set((call,))
    with whowrote.turn() as turn:
        call.finish(turn, tool(whowrote.watch({"note": NOTE, "language": "en"})))
    listeners.reset(token)

    assert len(of_kind(SourceEvent, evidence)) == is_source


def test_an_input_is_a_source_unless_it_was_made_from_memory(home, evidence):
    notes = whowrote.watch({"note": NOTE, "language": "en"})
    with whowrote.turn() as turn:
        note_input(turn, "made", f"Given that {notes['note']}, answer in {notes['language']}")
        note_input(turn, "typed", "When is the vendor paid?")

    assert [source.name for source in of_kind(SourceEvent, evidence)] == ["typed"]


def test_of_an_object_only_the_id_enters_an_identity():
    context = {
        "user": SimpleNamespace(id=4417, token="secret"),
        "tenant": SimpleNamespace(api_key="secret"),
        "org_id": Enum("Org", {"ACME": "acme"}).ACME,
        "credential_id": "key-7",
        "credential_generation": "3",
    }

    assert identity_in(None, context) == {
        "user": 4417,
        "tenant": "acme",
        "session": None,
        "credential": ("key-7", 3),
    }
