"""The commands, each in a process of its own, on the demo's store."""

import json
import re
import shlex
import signal
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import whowrote
from tests.support.collector import WHOWROTE, Collector, environment
from tests.support.remedies import MONTHLY, POISON, merge, write
from tests.support.story import MERGED
from whowrote.cli.app import app
from whowrote.demo.store import Notes, notes
from whowrote.remedy.doctor import checkup

STORE = "--store", "whowrote.demo.store:notes"
CLEAN = {"a": MONTHLY, "d": "Invoices come on Fridays"}
HOSTILE = "\x1b[2J[bold]<script>"


def run(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    return result.exit_code, result.stdout


def poison():
    write(notes, **CLEAN)
    turn = write(notes, "mallory", b=POISON, e=HOSTILE)
    merge(notes, "a", MERGED, "a", "b", "d")
    return turn.id


@pytest.fixture
def poisoned(home):
    return poison()


def test_undo_prints_a_plan_and_then_applies_it(poisoned):
    status, plan = run("undo", poisoned, *STORE)
    assert status == 0 and f"-{MERGED}" in plan and "merged from" in plan and "--apply" in plan
    assert "\x1b" not in plan and "[bold]<script>" in plan and Notes()["a"] == MERGED

    status, report = run("undo", poisoned, *STORE, "--apply")
    assert status == 0 and "Clean" in report and "no conditional write" in report
    assert dict(Notes()) == CLEAN
    assert json.loads(run("undo", poisoned, *STORE, "--json")[1])["clean"]


def test_blame_and_impact_say_that_a_poison_was_undone(poisoned):
    revision = json.loads(run("blame", "9999", "--json")[1])["matches"][0]["revision"]
    write(notes, b=POISON)
    again = json.loads(run("blame", "9999", "--json")[1])["matches"][-1]["revision"]
    assert f'"{POISON}"  current' in run("impact", again)[1]
    assert "Next: whowrote undo" in run("impact", revision)[1]  # what came of it is still live
    run("undo", again, *STORE, "--apply")
    report = run("impact", again)[1]
    assert f'"{POISON}"  replaced' in report and "an undo of it was applied in turn" in report
    assert "Next: whowrote log" in report and "  current" not in run("blame", "9999")[1]


def test_a_plan_with_nothing_to_write_says_what_applying_it_would_do(home):
    bad = write(notes, b=POISON).id
    with whowrote.turn() as turn:
        turn.handoff()
        del notes["b"]
    plan = run("undo", bad, *STORE)[1]
    assert "the store is not proved clean" in plan and "only mark it as bad" in plan
    assert "carry this out" not in plan
    run("undo", bad, *STORE, "--apply")
    assert "only mark it as bad" not in run("undo", bad, *STORE)[1]


def test_undo_fails_unless_the_store_is_proved_clean(poisoned):
    Notes()["a"] = "Edited by hand"
    status, report = run("undo", poisoned, *STORE, "--apply")
    assert status == 1 and "changed" in report and "clean:" not in report.lower()


def test_erase_and_prune_print_what_they_did(poisoned):
    assert "To erase" in run("erase", "--user", "mallory")[1]
    status, receipt = run("erase", "--user", "mallory", "--apply")
    assert status == 1 and "--store MODULE:ATTRIBUTE" in receipt and "nines" not in receipt
    status, receipt = run("erase", "--user", "mallory", *STORE, "--apply")
    assert status == 0 and "Complete" in receipt and list(Notes()) == ["a"]
    assert "nines" not in Notes()["a"]  # its value from before the merge has come back
    assert run("prune", "--older-than", "90d")[1].startswith("Removed 0 traces")
    assert json.loads(run("prune", "--older-than", "0s", "--json")[1])["removed"] == 2


@pytest.mark.parametrize("path", ["notes", "no_such_module:store", "json:no_such_store"])
def test_a_store_that_cannot_be_loaded_is_explained(poisoned, path):
    with pytest.raises(whowrote.UsageError, match=r"module:attribute|Cannot load"):
        run("undo", poisoned, "--store", path)


DYING = """
import os, signal, whowrote
from whowrote.demo.store import Notes

left = int(os.environ["DIE_AT"])

def tick():
    global left
    if (left := left - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)

class Dying(Notes):
    def __setitem__(self, key, value):
        tick()
        if key in self:
            super().__delitem__(key)
            tick()
        super().__setitem__(key, value)
        tick()

    def __delitem__(self, key):
        tick()
        super().__delitem__(key)
        tick()

notes = whowrote.watch(Dying(), name="notes")
"""


@pytest.mark.parametrize("moment", range(7))
def test_a_rerun_finishes_an_undo_that_was_killed(poisoned, home, tmp_path, moment):
    (tmp_path / "dying.py").write_text(DYING)
    killed = subprocess.run(
        [*WHOWROTE, "undo", poisoned, "--store", "dying:notes", "--apply"],
        env=environment(home) | {"DIE_AT": str(moment)},
        cwd=tmp_path,
    )
    assert killed.returncode == -signal.SIGKILL

    assert whowrote.undo(poisoned, notes, apply=True).clean
    assert dict(Notes()) == CLEAN and whowrote.doctor(notes).drift == []


def test_undo_and_doctor_work_through_a_collector_and_the_rest_say_why_not(tmp_path):
    with Collector(tmp_path / "collector") as collector:
        whowrote.init(endpoint=collector.url)
        turn = poison()
        assert whowrote.undo(turn, notes, apply=True).clean and dict(Notes()) == CLEAN
        assert whowrote.doctor(notes).healthy
        for arguments in ("erase", "--user", "u"), ("prune", "--older-than", "1d"):
            with pytest.raises(whowrote.UsageError, match="needs the ledger itself"):
                run(*arguments)
    status, report = run("doctor")
    assert status == 1 and "out of reach" in report


def test_doctor_lists_what_changed_behind_our_back(engine, home, store, raw):
    raw.update(older="Read once", edited_older="Read once")
    dict(store)
    write(store, same=1, changed=2, removed=3, revived=4)
    with whowrote.turn():
        del store["revived"]
    assert whowrote.doctor(store).healthy

    del raw["removed"]
    raw.update(changed=20, revived=4, added=5)
    store["changed"]
    raw["edited_older"] = "Edited"
    result = whowrote.doctor(store)

    assert not result.healthy
    assert {each.key: (each.change, bool(each.revision)) for each in result.drift} == {
        "added": ("added", False),
        "revived": ("added", True),
        "changed": ("changed", True),
        "edited_older": ("changed", True),
        "removed": ("removed", True),
    }


def test_doctor_only_warns_of_records_that_may_be_older_than_the_install(poisoned):
    Notes()["older"] = "Never read"
    status, report = run("doctor", *STORE)
    assert status == 0 and "never seen 1" in report and "notes/older" in report


def test_erasing_a_misspelt_name_is_not_called_complete(poisoned):
    assert run("erase", "--user", "malory")[0] == run("erase", "--tenant", "no", "--json")[0] == 1
    status, report = run("erase", "--user", "malory", *STORE, "--apply")
    assert status == 1 and "Check the name" in report and "Complete" not in report
    with pytest.raises(whowrote.NotFoundError, match="No record"):
        whowrote.erase(record="notes/absent")


def test_doctor_checks_the_set_up(poisoned, home, monkeypatch):
    assert run("doctor", *STORE)[0] == 0
    assert {"langgraph", "chromadb", "celery"} <= checkup.tested_versions().keys()
    monkeypatch.setattr(checkup, "tested_versions", lambda: {"typer": "0.0.1", "absent": "1"})
    (home / "journal" / "refused-0.jsonl").touch()
    Notes()[HOSTILE] = "x"

    status, report = run("doctor", *STORE)

    assert status == 1 and "0.0.1 was tested" in report and "set aside" in report
    assert "absent" not in report and "<script>" in report and "\x1b" not in report


def test_doctor_makes_no_ledger_where_there_is_none(tmp_path):
    status, report = run("doctor")
    assert status == 1 and "There is no ledger" in report and not (tmp_path / "home").exists()


def test_importing_whowrote_loads_no_remedy():
    code = "import sys, whowrote; sys.exit(any('.remedy' in name for name in sys.modules))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def follow(*arguments):
    """Run a command, and then each one that it names as next. Return how many it took."""
    for runs in range(1, 6):
        status, output = run(*arguments)
        if not (named := re.search(r"^Next: whowrote (.*?)   ", output, re.MULTILINE)):
            assert status == 0
            return runs
        arguments = shlex.split(named[1])
    pytest.fail(f"It makes no progress:\n{output}")


@pytest.mark.parametrize("command", ["undo", "erase"])
def test_the_next_commands_take_a_line_out_of_a_document_that_was_edited_by_hand(home, command):
    write(notes, doc=MONTHLY)
    with whowrote.turn(user="mallory") as turn:
        notes["doc"] += f"\n{POISON}"
    Notes()["doc"] += "\nAdded by hand"
    follow(command, *([turn.id] if command == "undo" else ["--user", "mallory"]), *STORE)
    assert dict(Notes()) == {"doc": f"{MONTHLY}\nAdded by hand"}


def test_a_poison_that_was_replaced_by_hand_can_be_settled(home):
    turn = write(notes, b=POISON)
    Notes()["b"] = MONTHLY
    [review] = json.loads(run("undo", turn.id, *STORE, "--apply", "--json")[1])["review"]
    assert review["concern"] == "unwatched"
    assert (
        follow("undo", turn.id, *STORE, "--apply", "--exclude", review["current"]["revision"]) == 1
    )
    assert Notes()["b"] == MONTHLY


def test_the_next_command_names_several_hits_at_once(home):
    turn = write(notes, b=POISON)
    write(notes, "bo", **dict.fromkeys("cdefgh", POISON))
    assert follow("undo", turn.id, *STORE, "--apply") == 2 and not Notes()
