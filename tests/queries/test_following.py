"""A cursor over findings misses none, however late they come to stand."""

from types import SimpleNamespace

import pytest

import whowrote
from tests.simulation.rounds import SETTINGS, history, ledger_at
from tests.simulation.world import LOSSES, MISDEEDS, START
from tests.support.evidence import SECOND, Sender, content
from whowrote.ledger.intake import append, pack


def follow(ledger, cursor, limit=3):
    found = []
    while True:
        page = ledger.new_findings(cursor, limit=limit)
        found, cursor = found + page.findings, page.cursor
        if not page.has_more:
            return found, cursor


def test_each_finding_is_given_once_when_it_stands(engine, ledger):
    clock = SimpleNamespace(now=100 * SECOND)
    with ledger_at(ledger.settings.ledger_url, clock) as ledger:
        sender = Sender(ledger.database)
        sender.open()
        sender.step("handoff", ticket="b" * 16, within=1000 * SECOND)
        sender.close()
        blocked = sender.open()
        for key in "abcdefg":
            sender.write("value", key)
        sender.step("verdict", name="safe", allowed=False)
        sender.send()
        found, cursor = follow(ledger, None)
        assert sorted(each.record for each in found if each.rule == "blocked-write") == [
            f"notes/{key}" for key in "abcdefg"
        ]
        sender.step("answer", content=content("its trace is judged again"))
        sender.close()
        sender.send(final=True)
        assert ledger.show(blocked).turns[0].answers and follow(ledger, cursor)[0] == []
        clock.now += int((1000 + SETTINGS.grace) * SECOND)
        found, cursor = follow(ledger, cursor)
        assert [each.rule for each in found] == ["incomplete-turn"]
        assert follow(ledger, cursor)[0] == []


@pytest.mark.parametrize("seed", range(2))
def test_a_follower_has_seen_all_that_the_audit_lists(tmp_path, seed):
    _, deliveries = history(seed, (*MISDEEDS, *LOSSES), turns=40)
    clock, seen, cursor = SimpleNamespace(now=START), set(), None
    steps = [deliveries[at : at + 40] for at in range(0, len(deliveries), 40)]
    with ledger_at(str(tmp_path / "ledger.db"), clock) as ledger:
        for step in [*steps, [], []]:
            clock.now = step[-1][0] if step else clock.now + int(SETTINGS.grace * SECOND)
            append(ledger.database, [pack(item for _, item in step)])
            found, cursor = follow(ledger, cursor)
            standing = {finding.finding for finding in ledger.audit().findings}
            seen.update(finding.finding for finding in found)
            assert {finding.finding for finding in found} <= standing <= seen
    assert len(seen) > 10


@pytest.mark.parametrize(
    "cursor", ["", "nonsense", "0" * 16 + ".f" * 7, "0" * 16 + f".{'f' * 16}" * 7]
)
def test_a_cursor_from_elsewhere_is_refused(ledger, cursor):
    with pytest.raises(whowrote.UsageError, match="cursor"):
        ledger.new_findings(cursor)
