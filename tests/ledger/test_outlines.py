"""A trace that is too large for the process is judged from its outline."""

import random
from contextlib import closing, contextmanager
from unittest.mock import patch

import pytest

import whowrote
from tests.ledger.test_judges import contents, judged_alone
from tests.simulation.rounds import SETTINGS, history
from tests.simulation.world import MISDEEDS
from tests.support.evidence import Sender, content
from whowrote.ledger import capacity
from whowrote.ledger.indexes import outlines, traces, unjudged
from whowrote.ledger.intake import append, pack
from whowrote.ledger.judging import filing, groups, settle
from whowrote.ledger.opening import connect

ROOM = 100_000


@contextmanager
def small_process(room=ROOM):
    whole = capacity.capacity() * capacity.HEADROOM
    with patch.object(capacity, "HEADROOM", whole // room), patch.object(traces, "IN_AN_AGENT", 0):
        capacity.capacity.cache_clear()
        try:
            yield
        finally:
            capacity.capacity.cache_clear()


@pytest.fixture
def sender(engine, ledger):
    return Sender(ledger.database)


def long_value(number):
    return f"value{number} " * (400 if number % 2 else 4000)  # the longer are kept in chunks


def send_long_turn(sender, **identity):
    """Return its id, and its batches. It reads back each value that it writes."""
    turn, batches = sender.open(**identity), []
    for number in range(8):
        sender.write(long_value(number))
        sender.read(content=content(long_value(number)))
        batches.append(sender.send())
    sender.write("a short one", "short")
    sender.close()
    return turn, [*batches, sender.send(final=True)]


def verified(ledger):
    with ledger.snapshot() as snapshot:
        return snapshot.session.run("SELECT SUM(verified) FROM turns")[0][0]


def gaps(ledger):
    return [gap.kind for gap in ledger.audit().gaps]


def test_it_is_judged_and_only_a_small_process_lacks_its_long_values(sender, ledger):
    with small_process():
        turn, _ = send_long_turn(sender)
        audit = ledger.audit()
        assert (audit.turns["complete"], verified(ledger), audit.findings) == (1, 8, [])
        assert gaps(ledger) == ["outlined"] and not audit.exhaustive
        assert [(it.value, it.absent) for it in ledger.log("k").revisions] == [
            (None, "oversized")
        ] * 8
        assert ledger.blame("a short one").matches[0].turn == turn
        assert ledger.blame("value3 value3").unjudged == 1
    assert gaps(ledger) == [] and whowrote.verify().verified
    assert {it.value for it in ledger.log("k").revisions} == set(map(long_value, range(8)))


def test_it_grows_takes_resends_and_is_indexed_again(sender, ledger, tmp_path):
    with closing(connect(str(tmp_path / "other.db"))) as other:
        _, batches = send_long_turn(Sender(other))
    with small_process():
        for batch in [*batches[::-1], *batches[2:6]]:
            append(ledger.database, [pack(batch)])
            assert "unjudged" not in gaps(ledger)
        whowrote.reindex()
        assert verified(ledger) == 8
    assert ledger.audit().exhaustive and whowrote.verify().verified
    assert all(ledger.blame(f"value{n} value{n}").matches for n in range(8))


def test_a_write_that_comes_late_explains_its_read(sender, ledger):
    sender.whole_turn("first", "other")
    write, sender.events = sender.events, []
    with small_process():
        sender.open()
        sender.read("other", content=content("first"))
        for number in range(8):
            sender.write(long_value(number))
        sender.close()
        sender.send(final=True)
        assert verified(ledger) == 0
        sender.events = write
        sender.send()
        assert (verified(ledger), gaps(ledger)) == (1, ["outlined"])


def test_a_resend_that_differs_only_in_its_text_is_not_taken_for_the_same(sender, ledger):
    with small_process():
        _, batches = send_long_turn(sender)
        ledger.audit()
        batches[1][0].content.json = '"forged"' + " " * 2000
        append(ledger.database, [pack(batches[1])])
        assert "unjudged" in gaps(ledger)
    assert "conflict" in ledger.audit().rules
    with small_process():
        assert len(ledger.log("k").revisions) == 9


def test_an_outline_that_is_too_large_leaves_nothing_behind(sender, ledger):
    sender.open()
    for number in range(300):
        sender.write(f"{number} " * 100)
        if number % 50 == 0:
            sender.send()
    sender.close()
    sender.send(final=True)
    with small_process():
        assert (gaps(ledger), ledger.log().revisions) == (["unjudged"], [])
    assert ledger.audit().exhaustive and whowrote.verify().verified


def test_an_erasure_asks_for_room_and_loses_no_text(sender, ledger):
    with small_process():
        send_long_turn(sender, user="ann")
        assert "outlined" in {gap.kind for gap in whowrote.erase(user="ann").gaps}
        with pytest.raises(whowrote.LedgerError, match=r"whole of trace.*MiB of memory"):
            whowrote.erase(user="ann", apply=True)
    assert ledger.blame("value3 value3").matches
    whowrote.erase(user="ann", apply=True)
    assert not ledger.blame("value3 value3").matches


@pytest.mark.parametrize("seed", range(2))
def test_outlines_are_judged_as_whole_traces_are(tmp_path, seed, monkeypatch):
    """Every trace of a simulated history is filed in outline, with none of its text."""
    items = [item for _, item in history(seed, MISDEEDS, turns=60)[1]]
    expected, real = judged_alone(items, tmp_path / "whole.db"), unjudged.next_within
    random.Random(seed).shuffle(items)
    outlined, add = set(), filing.Filing.add_in_outline

    def noted(self, id, *rest):
        add(self, id, *rest)
        outlined.add(id)

    def as_if_large(*arguments):
        aside = real(*arguments)
        return aside and (aside if aside.tried else aside._replace(size=1 << 60))

    with closing(connect(str(tmp_path / "outlined.db"))) as database:
        with monkeypatch.context() as patched:
            patched.setattr(outlines, "KEPT_CHARACTERS", 0)
            patched.setattr(groups, "size_of", lambda _: 1 << 60)
            patched.setattr(unjudged, "next_within", as_if_large)
            patched.setattr(filing.Filing, "add_in_outline", noted)
            for at in range(0, len(items), 200):
                append(database, [pack(items[at : at + 200])])
                settle.settle(database, SETTINGS)
        with database.write() as session:  # those that contradict themselves are filed whole
            session.run("UPDATE unjudged SET tried = 0")
        settle.settle(database, SETTINGS)
        assert len(outlined) > 30 and contents(database) == expected
