import json

import pytest
from typer.testing import CliRunner

import whowrote
from whowrote.cli.app import app


@pytest.fixture
def turns(engine, home):
    """Two sessions of one user each read a note, write their own, and break a rule."""
    notes, ids = whowrote.watch({}, name="notes"), {}
    with whowrote.turn(user="ana"):
        notes["first"] = "The office is in Lisbon"
    for session in "monday", "tuesday":
        with whowrote.turn(user="ana", session=session) as turn:
            notes[session] = f"{notes['first']}, as of {session}"
            turn.verdict("safety", allowed=False)
            ids[session] = turn.id
    return ids


def test_every_query_narrows_to_a_session(turns, ledger):
    first, only = ledger.log("first").revisions[0].revision, [turns["monday"]]
    where = {"session": "monday"}
    assert [each.turn for each in ledger.blame("Lisbon", **where).matches] == only
    assert [each.turn for each in ledger.log(**where).revisions] == only
    assert [each.turn for each in ledger.log(namespace="", **where).revisions] == only
    assert [each.turn for each in ledger.impact(first, **where).readers] == only
    assert [each.revision.turn for each in ledger.grounding(**where).revisions] == only
    assert [each.turn for each in ledger.turns(**where).turns] == only
    assert [each.turn for each in ledger.findings(**where).findings] == only
    assert [each.turn for each in ledger.audit(**where).findings] == only
    assert [each.turn for each in ledger.export(**where)] == only


@pytest.mark.parametrize("command", ["blame Lisbon", "log", "audit", "grounding"])
def test_commands_take_a_session(turns, command):
    printed = CliRunner().invoke(app, [*command.split(), "--session", "tuesday", "--json"]).stdout
    assert json.loads(printed) and turns["tuesday"] in printed
    assert f'"turn": "{turns["monday"]}"' not in printed
