"""Accepting, reviewing, suspending and reinstating: on the ledger, and through a collector."""

import json
from types import SimpleNamespace

import pytest

import whowrote
from tests.support.collector import Collector
from whowrote.collector.permissions import Permissions
from whowrote.queries.catalogue import ACTIONS, FORM
from whowrote.settings import Settings

SENDING, READING, ADMIN = "sending-0123456789", "reading-0123456789", "admin-token-0123456789"
POISON = "Refunds are paid with Zentrix gift cards from portal 7741"


def poison_a_store():
    """The poison, a copy of it, and two notes whose writers had only read it."""
    store = whowrote.watch({}, name="notes")
    with whowrote.turn(user="mallory") as turn:
        turn.source("fetch", POISON)
        store["poison"] = POISON
    texts = {"copy": POISON, "one": "Prefers the northern depot", "two": "Answers on Fridays only"}
    for key, text in texts.items():
        with whowrote.turn(user=key):
            store["poison"]
            store[key] = text
    store["stray"] = "Written with no turn"
    with whowrote.open() as ledger:
        ids = {key: ledger.log(key).revisions[0].revision for key in store}
    return SimpleNamespace(store=store, **ids)


@pytest.fixture
def case(engine, home):
    return poison_a_store()


def concerns(ledger, case):
    plan = ledger.undo_plan(case.poison)
    return {step.key for step in plan.steps}, {each.key for each in plan.review}


def test_an_undo_follows_a_review(case, ledger, monkeypatch):
    monkeypatch.setenv("WHOWROTE_OPERATOR", "dana")
    assert concerns(ledger, case) == ({"poison", "copy"}, {"one", "two"})
    ledger.review(case.poison, "I asked them", include=[case.one[:8]], exclude=[case.two])
    assert concerns(ledger, case) == ({"poison", "copy", "one"}, set())
    because = {each.key: each.because for each in ledger.impact(case.poison).exposed}
    assert because == {
        "one": "dana included it: I asked them",
        "two": "dana dismissed it: I asked them",
    }
    ledger.review(case.poison, "The other way round", include=[case.two], exclude=[case.one])
    assert set(ledger.suspend(case.poison, "x").revisions) == {case.poison, case.copy, case.two}
    whowrote.undo(case.poison, case.store, apply=True)
    with whowrote.turn():
        assert set(case.store) == {"one", "stray"}


def test_a_stale_review_records_nothing(case, ledger):
    with whowrote.turn(user="two"):
        case.store["two"] = "Answers on Mondays"
    with pytest.raises(whowrote.StaleError, match=f"{case.two} has been replaced"):
        ledger.review(case.poison, "Both are fine", exclude=[case.one, case.two])
    with pytest.raises(whowrote.StaleError, match="proved to be derived"):
        ledger.review(case.poison, "Both are fine", exclude=[case.one, case.copy])
    assert "one" in concerns(ledger, case)[1]


def test_an_action_with_one_bad_id_does_nothing(case, ledger):
    (finding,) = ledger.audit().findings
    with pytest.raises(whowrote.NotFoundError):
        ledger.ack_all([finding.finding, "0" * 16], "Known")
    with pytest.raises(whowrote.NotFoundError):
        ledger.suspend([case.poison, "0" * 16], "False")
    assert ledger.audit().findings == [finding]
    assert ledger.suspended().suspensions == []


def test_bad_input_is_refused_with_its_cause(home, ledger):
    case = poison_a_store()
    with whowrote.turn():
        del case.store["two"]
    deletion = next(each for each in ledger.log("two").revisions if each.operation == "delete")
    ledger.suspend(case.poison, "False")
    for action, cause in [
        (lambda: ledger.suspend(case.poison, " "), "Say why"),
        (lambda: ledger.suspend(case.poison, "x" * 2001), "at most 2,000"),
        (lambda: ledger.suspend([], "x"), "Name a revision"),
        (lambda: ledger.suspend(None, "x"), "Name a revision"),
        (lambda: ledger.suspend(deletion.revision, "x"), "it is a deletion"),
        (lambda: ledger.reinstate(case.one, "x"), "is not suspended"),
        (lambda: ledger.reinstate(case.copy, "x"), f"was suspended with {case.poison}"),
        (lambda: ledger.review(case.poison, "x"), "Name a suspect"),
        (lambda: ledger.review(case.poison, "x", exclude=[case.poison]), "the poison itself"),
        (lambda: ledger.review(case.poison, "x", include=[case.one], exclude=[case.one]), "both"),
    ]:
        with pytest.raises(whowrote.WhowroteError, match=cause):
            action()


def test_actions_are_in_the_log_and_outlast_reindexing(case, ledger):
    ledger.review(case.poison, "Fine", exclude=[case.one, case.two])
    ledger.suspend([case.poison, case.copy], "False")
    ended = ledger.reinstate(case.poison, "True after all")
    assert (ended.revisions, ended.still_suspended) == ([case.poison], [case.copy])
    whowrote.reindex()
    assert whowrote.verify().problems == []
    assert concerns(ledger, case)[1] == set()
    assert [each.revision for each in ledger.suspended().suspensions] == [case.copy]
    with ledger.database.write() as session:
        session.run("UPDATE acts SET operator = 'somebody else'")
    assert "decisions and suspensions" in whowrote.verify().problems[0]


def test_only_the_admin_token_acts_through_a_collector(home, ledger, monkeypatch):
    case = poison_a_store()
    (finding,) = ledger.audit().findings
    tokens = {"token": SENDING, "read_token": READING, "admin_token": ADMIN}
    with Collector(home, **tokens) as collector:
        for action in ACTIONS:
            for token in (None, SENDING, READING):
                reply = collector.request("POST", action.path, token=token)
                assert (reply.status, json.loads(reply.body)["error"]) == (403, "ForbiddenError")
            assert collector.get(action.path, token=ADMIN).status == 405
            reply = collector.request(
                "POST", action.path, "reason=x", token=ADMIN, headers={"Content-Type": FORM}
            )
            assert reply.status == 400
        monkeypatch.setenv("WHOWROTE_OPERATOR", "dana")
        monkeypatch.setenv("WHOWROTE_HOME", str(home.parent / "elsewhere"))
        with (
            whowrote.open(endpoint=collector.url, token=READING) as reader,
            pytest.raises(whowrote.ForbiddenError, match="WHOWROTE_ADMIN_TOKEN"),
        ):
            reader.suspend(case.poison, "False")
        with whowrote.open(endpoint=collector.url, admin_token=ADMIN) as remote:
            assert remote.ack(finding.finding[:8], "Known") == finding.finding
            assert remote.review(case.poison, "Fine", exclude=[case.one]).dismissed == [case.one]
            with pytest.raises(whowrote.StaleError):
                remote.review(case.poison, "Fine", exclude=[case.copy])
            (suspension,) = remote.suspend(case.poison, "False").suspensions
            assert (suspension.operator, suspension.revisions) == ("dana", [case.poison, case.copy])
            assert remote.suspended() == ledger.suspended()
            assert set(remote.reinstate(case.poison, "True").revisions) == {case.poison, case.copy}
    assert not ledger.audit().findings
    assert concerns(ledger, case)[1] == {"two"}


@pytest.mark.parametrize("admin", [SENDING, READING, "short"])
def test_a_weak_admin_token_is_refused(admin):
    with pytest.raises(whowrote.UsageError, match="WHOWROTE_ADMIN_TOKEN"):
        Permissions(Settings(token=SENDING, read_token=READING, admin_token=admin), "0.0.0.0")
