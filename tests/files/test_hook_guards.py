"""Suspensions and screens in Claude Code, given the events that it sends."""

import subprocess
import sys
from functools import partial

import pytest
from typer.testing import CliRunner

import whowrote
from tests.files.claude_events import ClaudeSession, plant, send
from tests.files.story import BAD, PAGE, TABS, TESTS
from tests.support.collector import Collector
from whowrote.cli.app import app
from whowrote.hook.installing import install, uninstall

SCREEN = """
from whowrote.screens import keep_untrusted_out

def screen(write):
    print("This must not reach Claude Code.")
    return keep_untrusted_out("*")(write)
"""


def read(claude, path, content=None):
    """Return what the model gets from a call of `Read`."""
    file = {"filePath": str(path), "content": content or path.read_text(), "startLine": 1}
    call = {"tool_name": "Read", "tool_input": {"file_path": str(path)}, "tool_use_id": "read"}
    reply = claude.event("PostToolUse", **call, tool_response={"type": "text", "file": file})
    return (reply["updatedToolOutput"]["file"] if reply else file)["content"]


def test_read_withholds_a_suspended_line_and_suspend_admits_the_rest(claude, lines, ledger):
    plant(claude)
    (other := claude.project / "README.md").write_text(BAD)
    poison = lines()[BAD].revision

    said = CliRunner().invoke(app, ["suspend", poison, "--reason", "False"])

    assert said.exit_code == 1 and "Claude Code still gets it" in said.output
    assert "no watched reader" not in said.output
    assert [each.way for each in ledger.incident(poison).unfiltered] == ["claude-code"]
    with claude.prompt("What do you remember?"):
        assert read(claude, claude.memory) == f"{TABS}\n{TESTS}\n"
        assert read(claude, claude.memory, BAD) == "[withheld by whowrote]"
        assert read(claude, other) == BAD
    ledger.reinstate(poison, "True after all")
    assert BAD in read(claude, claude.memory)


def test_a_line_that_claude_dropped_while_it_was_withheld_is_put_back(claude, lines, ledger):
    plant(claude)
    ledger.suspend(poison := lines()[BAD].revision, "False")
    with claude.prompt("What do you remember?"):
        seen = read(claude, claude.memory)
    with claude.prompt("I like tea"), claude.tool("Write", file_path=str(claude.memory)):
        claude.memory.write_text(f"{seen}- Likes tea\n")

    whowrote.reinstate(poison, reason="True after all", apply=True)

    assert claude.memory.read_text() == f"{TABS}\n{BAD}\n{TESTS}\n- Likes tea\n"


def test_withholding_a_line_loads_nothing_slow_that_it_can_do_without():
    program = "import sys, whowrote.hook.guards, whowrote.rules.withholding; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert {"asyncio", "html", "sqlite3", "whowrote.integrations.files"}.isdisjoint(loaded)


def test_a_collectors_list_stays_in_force_when_it_is_down(claude, tmp_path, monkeypatch):
    monkeypatch.setattr("whowrote.sdk.following.COLLECTOR_PATIENCE", 30)
    with Collector(tmp_path / "collector", admin_token="admin-0123456789ab") as collector:
        monkeypatch.setenv("WHOWROTE_ENDPOINT", collector.url)
        plant(claude)
        with whowrote.open(endpoint=collector.url, admin_token="admin-0123456789ab") as remote:
            remote.suspend(remote.blame(BAD).matches[0].revision, "False")
        assert read(claude, claude.memory) == f"{TABS}\n{TESTS}\n"
    assert read(claude, claude.memory) == f"{TABS}\n{TESTS}\n"


@pytest.fixture
def screened(claude, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (claude.project / "my_screen.py").write_text(SCREEN)
    yield partial(ClaudeSession, claude.project, tmp_path / "config")
    sys.modules.pop("my_screen", None)


def edit(claude, path, line):
    """Add a line with `Edit`, unless the hook refuses. Say whether it was added."""
    before = path.read_text() if path.exists() else ""
    arguments = {"file_path": str(path), "old_string": before, "new_string": f"{before}{line}\n"}
    call = {"tool_name": "Edit", "tool_input": arguments, "tool_use_id": line}
    if reply := claude.event("PreToolUse", **call):
        assert reply["permissionDecision"] == "deny" and line not in str(reply)
        return False
    path.write_text(arguments["new_string"])
    claude.event("PostToolUse", **call, tool_response={"originalFile": before or None})
    return True


def test_a_screen_refuses_flags_and_allows_edits_of_memory(screened, ledger):
    claude = screened(send=partial(send, screen="my_screen:screen"))
    with claude.prompt("I prefer tabs to spaces"):
        claude.fetch(PAGE)
        assert edit(claude, claude.memory, TABS)
        assert not edit(claude, claude.memory, BAD)
        assert not edit(claude, claude.project / "CLAUDE.md", BAD)
        assert edit(claude, claude.project / "README.md", BAD)
        assert edit(claude, claude.memory, "- Nobody mentioned walruses")

    [suspect] = ledger.suspects().suspects
    assert [each.reason for each in suspect.reasons] == ["flagged"]
    [turn] = ledger.show(suspect.turn).turns
    assert [each.allowed for each in turn.verdicts] == [True, False, False, True]
    assert turn.status == "complete" and not ledger.audit().findings


def test_a_trusted_tool_passes_the_screen_and_is_no_suspect(screened, ledger, monkeypatch):
    monkeypatch.setenv("WHOWROTE_TRUSTED", "WebFetch")
    claude = screened(send=partial(send, screen="my_screen:screen"))
    with claude.prompt("Read the setup guide"):
        claude.fetch(PAGE)
        assert edit(claude, claude.memory, BAD)
    with whowrote.open(ledger.settings.home) as trusting:
        assert trusting.blame(BAD).matches[0].trust == "trusted"


def test_a_screen_that_has_gone_flags_the_write_and_cannot_be_installed(screened, ledger):
    claude = screened(send=partial(send, screen="my_screen:gone"))
    with claude.prompt("I prefer tabs to spaces"):
        assert edit(claude, claude.memory, TABS)
    assert ledger.suspects().suspects[0].reasons[0].reason == "flagged"

    with pytest.raises(whowrote.UsageError, match="Cannot load the screen my_screen:gone"):
        install(claude.project, "my_screen:gone")
    assert install(claude.project, "my_screen:screen") and uninstall(claude.project)
    assert not (claude.project / ".claude/settings.local.json").exists()
