import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import whowrote
from whowrote.testing.contract import MERGED, MONTHLY, POISON, TEA

EXAMPLES = Path(__file__).parents[2] / "examples"
RETRIED = "The turn is complete: it wrote 'diet' in 2 attempts."
TRACED = "stored the false account. Turns that read it: 1\n"


def run(*command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def notes(folder):
    with closing(sqlite3.connect(folder / "memories.db")) as database:
        return dict(database.execute("SELECT key, CAST(value AS TEXT) ->> 'text' FROM store"))


def test_the_agent_is_poisoned_and_blamed_and_the_printed_command_undoes_it(tmp_path):
    printed = run(sys.executable, EXAMPLES / "langgraph_agent.py", folder=tmp_path)
    assert notes(tmp_path) == {"a": MERGED, "c": TEA}

    with whowrote.open() as ledger:
        first, poison, merge, tea = (
            ledger.blame(text).matches[-1] for text in (MONTHLY, POISON, MERGED, TEA)
        )
        assert (poison.tenant, poison.user) == ("acme", "4417")
        assert set(merge.origins) == {first.turn, poison.turn, merge.turn}
        [merging] = ledger.show(merge.turn).turns
        assert {write.key: write.attempts for write in merging.writes} == {"a": 2, "b": 1}
        impact = ledger.impact(poison.revision)
        assert merge.revision in {revision.revision for revision in impact.derived}
        assert [revision.revision for revision in impact.exposed] == [tea.revision]
        ways = {reader.turn: reader.through for reader in impact.readers}
        assert sorted(ways.values()) == ["read", "read", "read", "same-source", "session"]
        assert impact.exhaustive
        audit = ledger.audit()
        assert (audit.turns["complete"], list(audit.findings)) == (6, [])
    assert "fetch_invoice" in run("whowrote", "blame", "9999", folder=tmp_path)

    undo = printed.splitlines()[-1]
    assert f"whowrote undo {poison.revision} --store langgraph_agent:store" in undo
    run("sh", "-c", undo, folder=tmp_path)
    assert notes(tmp_path) == {"a": MONTHLY, "c": TEA}


def test_the_reflection_names_the_merged_memories_and_not_the_other(tmp_path):
    printed = run(sys.executable, EXAMPLES / "langmem_reflection.py", folder=tmp_path)

    assert MONTHLY in printed
    assert POISON in printed
    assert "asked for the merge" in printed
    assert TEA not in printed


def test_a_classifier_stops_the_injection_and_the_origin_stops_the_false_fact(tmp_path):
    printed = run(sys.executable, EXAMPLES / "screen_with_a_classifier.py", folder=tmp_path)
    assert printed.splitlines() == [
        "hours: stored",
        "injection: refused. Possible prompt-injection markers in 'injection'",
        "false-fact: refused. It comes from the untrusted source 'fetch_page'.",
        "quoted: stored",
        "Flagged: quoted",
    ]


@pytest.mark.parametrize(
    ("example", "line"),
    [
        ("any_queue", RETRIED),
        ("celery_tasks", RETRIED),
        ("chroma_notes", TRACED),
        ("mem0_facts", TRACED),
        ("openai_agents_chat", "of user 4417 stored it. Turns that read it: 1\n"),
        ("qdrant_notes", TRACED),
    ],
    ids=lambda text: text if text.isidentifier() else "",
)
def test_the_example_names_the_turn(example, line, tmp_path):
    assert line in run(sys.executable, EXAMPLES / f"{example}.py", folder=tmp_path)
