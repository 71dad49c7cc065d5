"""What is judged again, and what stays the same when it is."""

import pytest

import whowrote
from tests.support.evidence import Sender, content
from whowrote.ledger.judging import settle
from whowrote.ledger.judging.filing import Filing
from whowrote.ledger.sink import LedgerSink
from whowrote.rules import causes, findings
from whowrote.rules.causes import cause


def add_findings(sender):
    sender.whole_turn("written")
    sender.open()
    sender.read(content=content("unwritten"))
    sender.step("handoff", ticket="b" * 16)
    sender.close()


def test_rewording_keeps_ids_and_acknowledgements(engine, ledger, monkeypatch):
    sender = Sender(ledger.database)
    add_findings(sender)
    sender.send(final=True)
    ids = {finding.rule: finding.finding for finding in ledger.audit().findings}
    # These are the ids that 0.2.0 gave.
    assert ids == {"bypass": "01523a06960b2b96", "incomplete-turn": "03f0f6ce3a4da0e0"}
    ledger.ack(ids["bypass"], "known")
    monkeypatch.setattr(settle, "rules_digest", settle.rules_digest.__wrapped__)  # not cached
    for name in causes.WORDING:
        monkeypatch.setitem(causes.WORDING, name, "in other words")
    audit = ledger.audit()
    assert [(each.finding, each.message) for each in audit.findings] == [
        (ids["incomplete-turn"], "In other words.")
    ]
    assert audit.acknowledged == 1


def test_a_new_rule_judges_old_traces(engine, ledger, monkeypatch):
    def new_rule(turn):
        yield findings.Violation("new-rule", [cause("new-cause")], turn.began)

    sender = Sender(ledger.database)
    sender.whole_turn("written")
    sender.send(final=True)
    assert not ledger.audit().rules
    monkeypatch.setattr(settle, "rules_digest", settle.rules_digest.__wrapped__)  # not cached
    monkeypatch.setitem(findings.FIXES, "new-rule", "Fix it.")
    monkeypatch.setitem(causes.WORDING, "new-cause", "it is new")
    monkeypatch.setattr(findings, "_of_attribution", new_rule)
    assert ledger.audit().rules == {"new-rule": 1}


def test_older_rules_store_evidence_and_never_judge_a_newer_ledger(ledger, monkeypatch):
    ledger.audit()
    monkeypatch.setattr(settle, "RULES_VERSION", settle.RULES_VERSION - 1)
    sender = Sender(ledger.database)
    sender.whole_turn("from an old agent")
    sender.send()
    LedgerSink(ledger.settings, ledger.database).idle()
    with pytest.raises(whowrote.LedgerError, match="from a newer whowrote"):
        ledger.log()
    monkeypatch.undo()
    assert ledger.blame("from an old agent").matches


@pytest.mark.parametrize("token", ["etag-{}", "{}000000"], ids=["opaque", "numeric"])
def test_reads_of_unknown_versions_are_judged_again_only_by_their_own(ledger, monkeypatch, token):
    judged, rejudge = [], Filing.rejudge_group
    monkeypatch.setattr(
        Filing, "rejudge_group", lambda self, ids: judged.extend(ids) or rejudge(self, ids)
    )
    sender, turns = Sender(ledger.database), []
    for number in range(1, 61):
        turns.append(sender.open())
        sender.read(version=token.format(number))
        sender.write(number, version=str(number))
        sender.close()
        sender.send()
        settle.settle(ledger.database, ledger.settings)
    assert len(judged) <= 60
    sender.open()
    sender.write("late", version=token.format(7))
    sender.send()
    reasons = [ledger.show(turn).turns[0].reads[0].reason for turn in turns[5:8]]
    assert reasons == [
        "unknown-token",
        "late-capture",
        "diverged" if token[0] == "{" else "unknown-token",
    ]


def test_a_rotation_finds_the_turns_of_a_session_by_an_index(ledger):
    with ledger.database.read() as session:
        plan = session.run(
            "EXPLAIN QUERY PLAN SELECT trace FROM turns WHERE session IN (?, ?) AND since >= ?",
            *("old", "new", 0),
        )
    assert "turns_by_session" in str(plan)


def test_accepting_the_finding_about_a_hole_accepts_its_gap(ledger):
    sender = Sender(ledger.database)
    for _ in range(3):
        sender.emit("watermark")
    del sender.events[1]
    sender.send(final=True)
    (finding,) = ledger.audit().findings
    assert not ledger.audit().exhaustive
    ledger.ack(finding.finding, "the disk was full")
    assert ledger.audit().exhaustive
