"""A trace that cannot be judged is set aside as a gap, and the rest goes on."""

from datetime import timedelta

import pytest

import whowrote
from tests.support.evidence import Sender
from whowrote.evidence.events import Content, Intent
from whowrote.ledger.indexes import unjudged
from whowrote.ledger.intake import append, backlog, pack
from whowrote.ledger.judging import filing, settle


@pytest.fixture
def sender(engine, ledger):
    return Sender(ledger.database)


def gaps(ledger):
    return [gap.message for gap in ledger.audit().gaps if gap.kind == "unjudged"]


def keys(ledger):
    return {revision.key for revision in ledger.log().revisions}


def break_rules(patch, turn, error=ZeroDivisionError):
    def assemble(trace, *rest, real=filing.assemble, **named):
        if trace == turn * 2:
            raise error("a secret memory")
        return real(trace, *rest, **named)

    patch.setattr(filing, "assemble", assemble)


def test_a_trace_that_breaks_the_rules_waits_for_newer_ones(sender, ledger, monkeypatch):
    turns = [sender.whole_turn("value", key) for key in "abcde"]
    sender.send(final=True)
    with monkeypatch.context() as patch:
        break_rules(patch, turns[2])
        assert keys(ledger) == set("abde")
    (gap,) = gaps(ledger)
    assert turns[2] * 2 in gap and "ZeroDivisionError" in gap and "secret" not in gap
    assert (ledger.audit().account.missing, ledger.audit().exhaustive) == (0, False)
    monkeypatch.setattr(settle, "RULES_VERSION", settle.RULES_VERSION + 1)
    assert (keys(ledger), gaps(ledger)) == (set("abcde"), [])


def test_the_trace_that_fails_is_set_aside_and_not_the_one_that_made_it_stale(
    sender, ledger, monkeypatch
):
    sender.whole_turn("value")
    write, sender.events = sender.events, []
    reader = sender.open()
    sender.read(version="1")
    sender.send()
    ledger.audit()
    break_rules(monkeypatch, reader)
    sender.events = write
    sender.send()
    (gap,) = gaps(ledger)
    assert reader * 2 in gap and keys(ledger) == {"k"}


def test_a_value_that_the_database_refuses_stops_nothing(postgres_url):
    whowrote.init(ledger=postgres_url)
    whowrote.flush()
    with whowrote.open() as ledger:
        sender = Sender(ledger.database)
        sender.whole_turn("value")
        sender.send(final=True)
        bad = Intent("host-old", 1, 1, "f" * 32, "", "", 0, "s", "", "bad", "put", Content("\0"))
        append(ledger.database, [pack([bad])])  # as 0.2.0 let it in
        assert (keys(ledger), len(gaps(ledger))) == ({"k"}, 1)


def test_a_trace_that_is_too_large_waits_for_a_process_with_more_memory(
    sender, ledger, monkeypatch
):
    sender.whole_turn("small", "small")
    turn = sender.open()
    with monkeypatch.context() as patch:
        patch.setattr(settle, "capacity", lambda: 50_000)
        for number in range(6):
            sender.write(f"{number} " * 10_000, "large")
            sender.send()
            assert len(ledger.log("large").revisions) == min(number + 1, 2)
        sender.close()
        sender.send(final=True)
        (gap,) = gaps(ledger)
        assert ledger.blame("5 5 5").unjudged == ledger.log().unjudged == 1
        assert "memory" in gap and keys(ledger) == {"small", "large"}
        assert not whowrote.erase(user="nobody").complete
    assert (gaps(ledger), len(ledger.log("large").revisions)) == ([], 6)
    assert ledger.show(turn).turns[0].status == "complete"


def test_running_out_of_memory_counts_as_too_large(sender, ledger, monkeypatch):
    turn = sender.whole_turn("value")
    sender.send(final=True)
    with monkeypatch.context() as patch:
        patch.setattr(settle, "capacity", lambda: 50_000)
        break_rules(patch, turn, MemoryError)
        assert len(gaps(ledger)) == 1
    assert (gaps(ledger), keys(ledger)) == ([], {"k"})


def test_an_erasure_reaches_what_was_set_aside_when_it_is_taken_up(sender, ledger, monkeypatch):
    sender.whole_turn("small", "small", user="ann")
    sender.whole_turn("private " * 10_000, "large", user="ann")
    sender.send(final=True)
    with monkeypatch.context() as patch:
        patch.setattr(settle, "capacity", lambda: 50_000)
        receipt = whowrote.erase(user="ann", apply=True)
    assert not receipt.complete and "unjudged" in {gap.kind for gap in receipt.gaps}
    assert (ledger.blame("private").matches, gaps(ledger)) == ([], [])


def test_pruning_removes_what_was_set_aside(sender, ledger, monkeypatch):
    break_rules(monkeypatch, sender.whole_turn("value"))
    sender.send(final=True)
    assert gaps(ledger)
    whowrote.prune(timedelta(0))
    with ledger.database.read() as session:
        assert unjudged.since(session, 0) == session.run("SELECT 1 FROM unjudged_parts") == []


def test_a_failure_of_the_machine_sets_nothing_aside_and_the_audit_says_that_it_is_stuck(
    sender, ledger, monkeypatch
):
    turn = sender.whole_turn("value")
    sender.send(final=True)
    with monkeypatch.context() as patch:
        break_rules(patch, turn, whowrote.LedgerError)
        with pytest.raises(whowrote.LedgerError):
            ledger.log()
        audit = ledger.audit()
        assert [gap.kind for gap in audit.gaps] == ["stuck"] and not audit.exhaustive
        assert backlog(ledger.database) == 5
    assert ledger.audit().exhaustive and keys(ledger) == {"k"}
