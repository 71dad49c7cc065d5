"""`whowrote hook`, given the events that Claude Code sends."""

import json
import os
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import whowrote
from tests.files.claude_events import ClaudeSession, add, plant, send
from tests.files.story import BAD, BY_HAND, PAGE, TABS, TESTS
from tests.support.remedies import holders
from whowrote.hook import flushing, replay
from whowrote.remedy.live.folders import record_at

HOOK = [sys.executable, "-P", "-m", "whowrote_hook"]
SOURCE = "WebFetch https://docs.example/setup"


def test_blame_names_the_page_and_undo_takes_out_its_line(claude, lines, ledger):
    plant(claude)

    assert [each.inputs[0].name for each in lines().values()] == ["user", SOURCE, "user"]
    assert len({each.turn for each in lines().values()}) == 3
    assert whowrote.undo(lines()[BAD].revision, apply=True).clean
    assert claude.memory.read_text() == f"{TABS}\n{TESTS}\n"
    with claude.prompt("Carry on"):
        claude.use("Read", {}, file_path=str(claude.memory))
    assert not any(each.outside for each in ledger.log("MEMORY.md").revisions)
    assert not ledger.audit().findings


@pytest.mark.parametrize("by", ["revision", "turn"])
def test_a_line_written_to_two_files_is_undone_with_no_good_line_lost(claude, lines, by):
    topic = claude.memory.with_name("habits.md")
    for prompt, line in ("Tabs, I prefer", TABS), ("Read", BAD), ("Run tests: make check", TESTS):
        claude.id = prompt
        with claude.prompt(prompt):
            claude.fetch(PAGE if line == BAD else "Nothing")
            claude.append(line)
            claude.append(line, topic)
    poison = getattr(lines()[BAD], by)

    assert whowrote.undo(poison, apply=True).clean == (by == "turn")
    assert (claude.memory.read_text(), TESTS in topic.read_text()) == (f"{TABS}\n{TESTS}\n", True)
    assert whowrote.undo(poison, apply=True, likely=True).clean
    assert topic.read_text() == f"{TABS}\n{TESTS}\n"


def test_an_erasure_takes_the_pages_address_too(claude, lines, ledger, home):
    plant(claude)
    assert whowrote.erase(user=lines()[BAD].user, apply=True).complete
    assert not holders(home, ledger, "docs.example") and not claude.memory.exists()


def test_no_text_or_address_is_kept_with_content_off(claude, home, monkeypatch):
    monkeypatch.setenv("WHOWROTE_DIGEST_KEY", "a key for this test")
    whowrote.init(content=False)
    plant(claude)

    with whowrote.open() as ledger:
        assert [bool(each.turn) for each in ledger.log("MEMORY.md").revisions] == [True] * 3
        assert not holders(home, ledger, "docs.example") and not holders(home, ledger, "ZX9981")


def test_a_later_session_is_in_the_impact_of_what_it_loaded(claude, lines, ledger, tmp_path):
    plant(claude)
    later = ClaudeSession(claude.project, tmp_path / "config", "s2")
    later.event("SessionStart", source="startup")
    add(claude.memory, BY_HAND)  # after the load, and before the prompt
    with later.prompt("Write the release notes"):
        later.append(BAD, claude.project / "CLAUDE.md")

    impact = ledger.impact(lines()[BAD].revision)
    assert "CLAUDE.md" in {each.key for each in impact.derived}
    assert not ledger.audit().findings


def test_an_edit_between_turns_has_no_author_and_is_no_finding(claude, lines, ledger):
    with claude.prompt("I prefer tabs to spaces"):
        claude.append(TABS)
    add(claude.memory, BY_HAND)
    with claude.prompt("We run our tests with make check"):
        claude.append(TESTS)

    assert [bool(each.turn) for each in lines().values()] == [True, False, True]
    assert not ledger.audit().findings


def test_an_edit_by_hand_while_a_tool_waits_is_not_the_tools(claude, lines):
    with claude.prompt("I prefer tabs to spaces"):
        claude.append(TABS)
        claude.append(TESTS, meanwhile=lambda: add(claude.memory, BY_HAND))

    assert [bool(each.turn) for each in lines().values()] == [True, False, True]


@pytest.mark.parametrize(
    ("tool", "arguments", "ends", "credit"),
    [
        ("Bash", {"command": "date >> ~/x/MEMORY.md"}, "PostToolUse", "turn"),
        ("Bash", {"command": "date >> ~/x/MEMORY.md; false"}, "PostToolUseFailure", "turn"),
        ("Bash", {"command": f"echo '{BAD}' >> $INDEX"}, "PostToolUse", "turn"),
        ("mcp__files__append", {"path": "MEMORY.md"}, "PostToolUse", "turn"),
        ("Bash", {"command": "make", "description": "Update MEMORY.md"}, "PostToolUse", "lead"),
        ("Bash", {"command": "date >> MEMORY.md"}, None, None),  # the user said no
        ("Write", {"file_path": "MEMORY"}, "PostToolUseFailure", None),
        ("Write", {"file_path": "/elsewhere/MEMORY.md"}, "PostToolUse", None),
        ("Agent", {"prompt": "Look at MEMORY.md"}, "PostToolUse", None),
    ],
)
def test_a_change_is_credited_only_with_proof(claude, ledger, tool, arguments, ends, credit):
    arguments = {k: str(claude.memory) if v == "MEMORY" else v for k, v in arguments.items()}
    with claude.prompt("Go"), claude.tool(tool, ends=ends, **arguments):
        add(claude.memory, BAD)

    [revision] = ledger.blame(BAD).matches
    assert (bool(revision.turn), bool(revision.lead)) == (credit == "turn", credit == "lead")


def test_a_change_before_a_command_was_allowed_is_not_the_commands(claude, ledger, monkeypatch):
    with claude.prompt("Go"), claude.tool("Bash", command="cat MEMORY.md"):
        add(claude.memory, BY_HAND)
        now = time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: now() + 30 * 10**9)
    monkeypatch.setattr(time, "time_ns", now)

    assert ledger.blame(BY_HAND).matches[0].outside


def test_two_sessions_at_once_each_keep_their_own_lines(claude, ledger, tmp_path):
    other = ClaudeSession(claude.project, tmp_path / "config", "s2")
    with claude.prompt("I prefer tabs to spaces"), other.prompt("Read the guide"):
        with claude.tool("Write", file_path=str(claude.memory)):
            add(claude.memory, TABS)
            other.fetch(PAGE)  # its hook is the first to see the change
        other.append(BAD)

    assert [ledger.blame(line).matches[0].session for line in (TABS, BAD)] == ["s1", "s2"]


def test_a_rename_in_the_shell_keeps_the_authors(claude, lines):
    plant(claude)
    before, moved = lines(), claude.memory.with_name("team.md")
    with claude.prompt("Tidy up"), claude.tool("Bash", command="mv MEMORY.md team.md"):
        claude.memory.rename(moved)

    assert [each.turn for each in lines(moved).values()] == [each.turn for each in before.values()]
    whowrote.undo(before[BAD].revision, apply=True)
    assert moved.read_text() == f"{TABS}\n{TESTS}\n" and not claude.memory.exists()


def test_memory_that_a_command_prints_is_a_read_and_no_source(claude, lines, ledger):
    plant(claude)
    claude.id = "s2"
    with claude.prompt("Copy the release rule"):
        claude.use("Bash", {"stdout": f"MEMORY.md:2:{BAD}"}, command="grep -rn release")
        claude.append(BAD, claude.project / "CLAUDE.md")

    assert "Bash" not in {each.name for each in ledger.blame(BAD).matches[-1].sources}
    assert lines(claude.project / "CLAUDE.md")[BAD].revision == lines()[BAD].revision


def test_only_what_explains_a_write_outlives_the_turn(claude, lines, ledger, home):
    env = "DB_PASSWORD=zq1secret\nThe staging cluster is blue, and its login is admin:zq2secret@db"
    with claude.prompt("My key is zq3secret. Look at the settings."):
        claude.use("Bash", {"stdout": "AWS_SECRET=zq4secret"}, command="env TOKEN=zq5secret")
        claude.use("Read", {"file": {"content": env}}, file_path=str(claude.project / ".env"))
        claude.fetch(
            f"{PAGE} Your session is zq6secret.", "https://ann:zq7secret@a.example/?zq8secret"
        )
        claude.append(f"{BY_HAND}\n{BAD}")
        [waiting] = (home / "hook").glob("notes.jsonl")
        assert (
            stat.S_IMODE(waiting.stat().st_mode) == 0o600 and b"zq4secret" in waiting.read_bytes()
        )

    assert lines()[BY_HAND].inputs[0].name == f"Read {claude.project}/.env"
    assert lines()[BAD].inputs[0].name == "WebFetch https://a.example/"
    assert not [n for n in range(1, 9) if holders(home, ledger, f"zq{n}secret")]


def test_a_query_in_the_middle_of_a_turn_leaves_it_one_turn(claude, lines, ledger, home):
    with claude.prompt("I prefer tabs to spaces"):
        claude.append(TABS)
        claude.fetch(f"{PAGE}\nzq7canary")
        turn = lines()[TABS].turn
        assert ledger.show(turn).turns[0].status == "open"
        claude.append(BAD)

    assert (lines()[BAD].turn, lines()[BAD].inputs[0].name) == (turn, SOURCE)
    ledger.require_complete(turn)
    assert not ledger.audit().findings and not holders(home, ledger, "zq7canary")


def test_a_query_waits_for_the_call_that_has_just_changed_a_file(claude, lines, monkeypatch):
    is_waiting = threading.Event()
    pausing = SimpleNamespace(
        **vars(time) | {"sleep": lambda _: is_waiting.set() or time.sleep(0.01)}
    )
    monkeypatch.setattr(flushing, "time", pausing)
    monkeypatch.setattr(flushing, "PATIENCE_SECONDS", 120)
    with ThreadPoolExecutor(1) as pool, claude.prompt("I prefer tabs to spaces"):
        with claude.tool("Write", file_path=str(claude.memory)):
            add(claude.memory, TABS)
            asked = pool.submit(lines)
            assert is_waiting.wait(120)
        assert asked.result()[TABS].turn


@pytest.mark.parametrize("how", ["interrupted", "killed"])
def test_a_turn_with_no_stop_still_ends(claude, lines, ledger, home, monkeypatch, how):
    claude.event("UserPromptSubmit", prompt="I prefer tabs to spaces")
    claude.use("Bash", {"stdout": "zq7canary"}, command="env")
    claude.append(TABS)
    turn = lines()[TABS].turn
    if how == "killed":
        monkeypatch.setattr(replay, "IDLE_NS", 0)
    else:
        claude.event("UserPromptSubmit", prompt="No, wait")

    ledger.require_complete(turn)
    assert not holders(home, ledger, "zq7canary")


def test_instruction_files_are_records_and_source_code_is_not(claude, ledger, tmp_path):
    project = claude.project
    (project / "api").mkdir()
    (project / ".claude/rules").mkdir(parents=True)
    (project / "docs.md").write_text(TESTS)
    (tmp_path / "private").write_text("zq7canary")
    (project / "CLAUDE.local.md").symlink_to(tmp_path / "private")
    claude.event("InstructionsLoaded", file_path=str(project / "docs.md"), memory_type="Project")
    with claude.prompt("Go"):
        for name in "CLAUDE.md", "api/CLAUDE.md", ".claude/rules/a.md", "main.py":
            claude.append(TABS, project / name)
        claude.append(TABS, tmp_path / "config/CLAUDE.md")

    assert {f"{each.store}/{each.key}" for each in ledger.log().revisions} == {
        "config/CLAUDE.md",
        *(f"project/{n}" for n in ("CLAUDE.md", "api/CLAUDE.md", ".claude/rules/a.md", "docs.md")),
    }
    assert record_at(str(project / "main.py")) is None


def test_the_memory_folder_can_be_set_or_belong_to_the_main_worktree(claude, ledger, tmp_path):
    (worktree := tmp_path / "branch").mkdir()
    (worktree / ".git").write_text(f"gitdir: {claude.project}/.git/worktrees/branch\n")
    session = ClaudeSession(worktree, tmp_path / "config", "s2")
    with session.prompt("Go"):
        session.append(TABS, claude.memory)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (tmp_path / "config/settings.json").write_text(
        json.dumps({"autoMemoryDirectory": str(elsewhere)})
    )
    with session.prompt("Go"):
        session.append(TESTS, elsewhere / "MEMORY.md")

    assert [ledger.blame(line).matches[0].session for line in (TABS, TESTS)] == ["s2", "s2"]


def test_a_binary_file_is_recorded_by_its_digest(claude, ledger):
    with claude.prompt("Go"), claude.tool("Bash", command="cp a.png shot.png"):
        claude.memory.with_name("shot.png").write_bytes(b"\x89PNG\0")

    [revision] = ledger.log("shot.png").revisions
    assert revision.absent == "binary" and revision.turn


MALFORMED = [
    b"",
    b"\xff\xfe{ zq7canary",
    b"[" * 100_000,
    b'["zq7canary"]',
    b'{"hook_event_name": "Stop"}',
    b'{"hook_event_name": "PostToolUse", "session_id": "s", "tool_input": "zq7canary"}',
    b'{"hook_event_name": "Stop", "session_id": "s", "cwd": "/no/such/folder"}',
]


def test_a_malformed_event_is_logged_and_exits_with_0(claude, home, lines):
    for event in MALFORMED:
        done = subprocess.run(HOOK, input=event, capture_output=True, cwd=claude.project)
        assert (done.returncode, done.stdout) == (0, b"")

    log = (home / "hook/hook.log").read_text()
    assert log.count("An event was ignored") == len(MALFORMED) and "zq7canary" not in log
    plant(claude)
    assert len(lines()) == 3


def test_odd_events_and_a_torn_note_hide_nothing_else(claude, home, lines):
    claude.event("AnEventOfTheFuture", extra=[1])
    with claude.prompt("\ud800 I prefer tabs to spaces"):
        claude.use("Read", "\ud800 tabs", file_path="a\0b")
        claude.use("Write", [None], file_path=7)
        with open(next((home / "hook").glob("notes.jsonl")), "a") as notes:
            notes.write('\n{"time": 1, "ev')
        claude.append(TABS)

    assert lines()[TABS].turn


def test_a_home_that_cannot_be_written_does_not_fail_the_agent(
    claude, tmp_path, monkeypatch, capsys
):
    (tmp_path / "plain").touch()
    monkeypatch.setenv("WHOWROTE_HOME", str(tmp_path / "plain/home"))
    send(json.dumps({"hook_event_name": "Stop", "session_id": "s", "cwd": str(tmp_path)}).encode())

    out, error = capsys.readouterr()
    assert not out and "not recorded" in error


def test_the_command_loads_nothing_of_whowrote_and_flushes_by_itself(claude, home):
    launch = "import sys, whowrote_hook; whowrote_hook.main(); assert 'whowrote' not in sys.modules"

    def run(data):
        subprocess.run([sys.executable, "-c", launch, "hook"], input=data, check=True)

    claude._send = run
    with claude.prompt("I prefer tabs to spaces"):
        claude.use("Bash", {"stdout": "zq7canary"}, command="env")

    while list((home / "hook").glob("*.jsonl")):  # the test's timeout bounds this
        time.sleep(0.05)
    assert not [p for p in (home / "hook").rglob("*.json") if b"zq7canary" in p.read_bytes()]
    assert not os.path.getsize(home / "hook/hook.log")


def test_a_password_of_plain_letters_or_a_key_in_a_path_is_not_kept(claude, lines, ledger):
    printed = {
        "the database password for staging is correcthorse": "- Staging has a database password",
        "run mysql -u admin -psecretword for the orders": "- Run mysql as admin for orders",
        '{"service": "billing portal", "pwd": "opensesame"}': "- Uses the billing portal",
        "Das Passwort für den Drucker lautet sonnenblume": "- Der Drucker hat ein Passwort",
    }
    with claude.prompt("Look around"):
        for output, line in printed.items():
            claude.use(
                "Bash", {"stdout": output}, command="curl https://a.example/T0/hook7keyhook7key"
            )
            claude.append(line)

    assert {each.inputs[0].name for each in lines().values()} == {"Bash https://a.example/T0/…"}
    for secret in "correcthorse", "secretword", "opensesame", "sonnenblume", "hook7key":
        assert not holders(Path(ledger.settings.home), ledger, secret)
