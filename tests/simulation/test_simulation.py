"""A sample of what `benchmarks.simulation` and `benchmarks.mutations` run at length."""

from collections import Counter
from pathlib import Path

import pytest

import whowrote
from benchmarks import three_failures
from tests.simulation.incidents.mutants import MUTANTS as INCIDENT_MUTANTS
from tests.simulation.mutants import MUTANTS
from tests.simulation.oracle import WrongAnswerError, check_shares
from tests.simulation.rounds import play
from tests.simulation.world import LOSSES, MISDEEDS
from whowrote.rules import completeness
from whowrote.settings import load_settings


@pytest.fixture
def url(engine, tmp_path):
    return load_settings(home=tmp_path).ledger_url


@pytest.mark.parametrize("seed", range(2))
def test_with_no_faults_nothing_is_found_and_nearly_all_is_proved(url, seed):
    tally = play(seed, url, faults=())
    assert tally["findings"] == 0
    assert tally["complete turns"] == tally["turns"]
    assert tally["turns with mutations unknown"] == 0
    assert tally["verified reads with a value"] > 0.9 * tally["reads with a value"] > 50
    assert tally["exhaustive audits"] == 1


@pytest.mark.parametrize("seed", range(2))
def test_with_every_fault_at_once_no_answer_is_wrong(url, seed):
    tally = play(seed, url, faults=(*MISDEEDS, *LOSSES))
    assert tally["findings"] and tally["quarantined turns"] and tally["verified reads"]


def test_with_a_few_faults_at_a_time_no_answer_is_wrong(tmp_path):
    tally = sum((play(seed, str(tmp_path / f"{seed}.db")) for seed in range(12)), Counter())
    claims = "exhaustive impacts", "turns with mutations none", "complete turns", "verified reads"
    doubts = "incomplete turns", "quarantined turns", "unverified reads", "quarantined reads"
    assert all(tally[answer] for answer in (*claims, *doubts, "lost updates"))
    check_shares(tally)


def test_the_simulation_notices_a_false_seal(tmp_path, monkeypatch):
    monkeypatch.setattr(completeness, "_assess_branches", lambda *_: None)
    with pytest.raises(WrongAnswerError):
        play(0, str(tmp_path / "ledger.db"), faults=("drop",))


def test_each_mutant_still_names_one_place_in_the_rules():
    package = Path(whowrote.__file__).parent
    outdated = [
        (file, name)
        for file, mutants in (*MUTANTS.items(), *INCIDENT_MUTANTS.items())
        for name, (text, _) in mutants.items()
        if (package / file).read_text().count(text) != 1
    ]
    assert outdated == []


def test_the_three_failures_strike_a_naive_pipeline_and_not_whowrote():
    result = three_failures.measure(episodes=400)
    assert result["targets_met"]
    assert result["orphan_write"]["naive"]["misattributed"]
    assert result["false_join"]["naive"]["false_groundings"]
    assert result["false_seal"]["naive"]["false_seals"]
    assert result["false_seal"]["whowrote"]["unsealed_after_loss"]
