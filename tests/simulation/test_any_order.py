"""Every answer is a function of the set of evidence, and no evidence can block the ledger."""

import random
from types import SimpleNamespace

import pytest

from tests.simulation.answers import deliver_anyhow, deliver_at_once, every_answer
from tests.simulation.nonsense import nonsense
from tests.simulation.rounds import history, ledger_at
from tests.simulation.truth import SECOND
from tests.simulation.world import LOSSES, MISDEEDS, START
from whowrote.ledger.intake import backlog
from whowrote.settings import load_settings


def assert_order_cannot_show(items, seed, folder, url=None):
    """The evidence goes at once to SQLite, and anyhow to `url`."""
    clock = SimpleNamespace(now=START + (20, 500)[seed % 2] * SECOND)
    with ledger_at(str(folder / f"{seed}-at-once.db"), clock) as ledger:
        deliver_at_once(ledger, items)
        expected = every_answer(ledger, items)
    with ledger_at(url or str(folder / f"{seed}-anyhow.db"), clock) as ledger:
        deliver_anyhow(ledger, items, random.Random(seed))
        for question, answer in every_answer(ledger, items).items():
            assert answer == expected[question], (seed, question)
        assert backlog(ledger.database) == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_history_gives_the_same_answers_however_it_arrives(engine, tmp_path, seed):
    _, deliveries = history(seed, (*MISDEEDS, *LOSSES[seed:]), turns=40)
    items = [item for _, item in deliveries]
    assert_order_cannot_show(items, seed, tmp_path, load_settings(home=tmp_path).ledger_url)


def test_contradictory_evidence_gives_the_same_answers_however_it_arrives(tmp_path):
    for seed in range(30):
        assert_order_cannot_show(nonsense(seed), seed, tmp_path)


def test_a_heap_of_contradictory_evidence_can_be_settled_and_queried(engine, tmp_path):
    items = [item for seed in range(100, 115) for item in nonsense(seed)]
    assert_order_cannot_show(items, 0, tmp_path, load_settings(home=tmp_path).ledger_url)
