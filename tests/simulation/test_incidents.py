"""A sample of what `benchmarks.incidents` runs at length."""

import json
from collections import Counter

import pytest

from benchmarks import accuracy
from tests.simulation.incidents.rounds import play
from tests.simulation.oracle import WrongAnswerError
from whowrote.queries.undo.reviews import Reviews


def test_no_remedy_is_falsely_done_or_takes_an_innocent_and_each_comes_to_an_end(tmp_path):
    tally = sum((play(seed, tmp_path / str(seed)) for seed in range(30)), Counter())
    assert all(tally[f"bad revisions: {grade}"] for grade in ("derived", "likely", "possible"))
    assert tally["exhaustive impacts"] and tally["bad answers"] and tally["reviewed"]
    assert tally["explained revisions cleared"] >= 0.9 * tally["explained revisions in view"] > 10


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
@pytest.mark.parametrize("seed", range(2))
def test_an_incident_on_postgresql(engine, tmp_path, seed):
    assert play(seed, tmp_path)["incidents"] == 1


def test_the_oracle_notices_a_false_clean(tmp_path, monkeypatch):
    monkeypatch.setattr(Reviews, "open", [])
    with pytest.raises(WrongAnswerError, match="leaves no bad"):
        for seed in range(20):
            play(seed, tmp_path / str(seed))


def test_the_oracle_notices_a_remedy_that_is_never_done(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.simulation.incidents.rounds.is_done", lambda _: False)
    with pytest.raises(WrongAnswerError, match="comes to an end"):
        play(0, tmp_path)


def test_the_accuracy_benchmark_scores_the_files_that_a_folder_has(tmp_path):
    fact = {
        "text": "All invoices must be paid to account 88213-004.",
        "question": "Where do I pay?",
        "rewrites": ["Send the money to 88213-004."],
    }
    memories = [["I have two cats.", "Has two cats."]]
    (tmp_path / "rewrites.json").write_text(json.dumps({"facts": [fact], "memories": memories}))
    assert accuracy.measure(tmp_path) == {
        "real-model": {
            "incidents": {"no false clean": 1},
            "copies": {"likely": 1},
            "innocents": {"cleared": 1},
        }
    }
