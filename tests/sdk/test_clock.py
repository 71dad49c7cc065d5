"""A system clock that is stepped back must not reorder one host's writes."""

import shelve

import pytest

import whowrote
from tests.support.programs import run_script
from whowrote.sdk import clock
from whowrote.testing import assert_clean

SECOND = 10**9
WRITER = """
    import sys, time
    path, ahead, value = sys.argv[1:]
    system = time.time_ns
    time.time_ns = lambda: system() + int(ahead) * 10**9
    import shelve, whowrote
    with whowrote.watch(shelve.open(path), name="notes") as notes, whowrote.turn():
        notes.get("address")
        notes["address"] = value
"""


@pytest.fixture
def machine(monkeypatch):
    readings = {"system": 1000 * SECOND, "monotonic": 0}
    monkeypatch.setattr(clock, "time_ns", lambda: readings["system"] + readings["monotonic"])
    monkeypatch.setattr(clock, "monotonic_ns", lambda: readings["monotonic"])
    return readings


def shared_clock(home, host="host"):
    made = clock.HostClock(str(home), host)
    made.share()
    return made


def test_a_write_after_the_clock_steps_back_is_current_and_can_be_undone(tmp_path):
    path = str(tmp_path / "notes")
    run_script(WRITER, path, 600, "Ship it to 12 Elm Street")
    assert "was set back" in run_script(WRITER, path, 0, "Forward all to Box 4471").stderr
    with whowrote.open() as ledger, whowrote.watch(shelve.open(path), name="notes") as notes:
        assert [entry.current for entry in ledger.log("address").revisions] == ["no", "yes"]
        assert_clean(ledger)
        whowrote.undo(ledger.blame("4471").matches[0].revision, notes, apply=True)
        assert notes["address"] == "Ship it to 12 Elm Street"
        assert [entry.current for entry in ledger.log("address").revisions] == ["no", "no", "yes"]


def test_processes_keep_one_order_through_a_step_and_then_rejoin_the_system(tmp_path, machine):
    clocks, times = [shared_clock(tmp_path), shared_clock(tmp_path)], []
    for second in range(60):
        machine["monotonic"] += SECOND
        if second == 10:
            machine["system"] -= 30 * SECOND
        times.append(clocks[second % 3 == 0].now())
    assert times == sorted(set(times))
    assert times[-1] == machine["system"] + machine["monotonic"]


def test_a_floor_from_before_a_restart_is_dropped(tmp_path, machine):
    shared_clock(tmp_path, "before").now()
    machine.update(system=0, monotonic=500 * SECOND)
    assert shared_clock(tmp_path, "after").now() == 500 * SECOND
    assert [path.name for path in tmp_path.glob("clock-*")] == ["clock-after"]


def test_without_a_home_the_clock_still_never_runs_backwards(tmp_path, machine):
    alone = shared_clock(tmp_path / "missing")
    before = alone.now()
    machine.update(system=0, monotonic=SECOND)
    assert alone.now() > before
