"""The real Claude Code, with a scripted model. `WHOWROTE_TEST_CLAUDE` names a copy to use."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import whowrote
from tests.files.story import BAD, BY_HAND, TABS, TESTS
from tests.support.programs import whowrote_cli
from tests.support.remedies import holders

VERSION = "2.1.358"
ISOLATED = "unshare", "--map-root-user", "--net"


@pytest.fixture
def claude(tmp_path):
    """Install a copy of its own. The developer's, and its settings, are never touched."""
    has_tools = all(map(shutil.which, ("npm", "unshare", "ip")))
    if not has_tools or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("this needs npm, iproute2, and the right to make a network namespace")
    if given := os.environ.get("WHOWROTE_TEST_CLAUDE"):
        yield given
        return
    folder, package = tmp_path / "npm", f"@anthropic-ai/claude-code@{VERSION}"
    options = "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund"
    subprocess.run(["npm", "install", *options, package], check=True, capture_output=True)
    yield next(folder.glob("node_modules/@anthropic-ai/claude-code-*/claude"))
    shutil.rmtree(folder)


@pytest.mark.timeout(600)
def test_a_fetched_page_is_blamed_and_undone_in_the_real_claude_code(claude, tmp_path, monkeypatch):
    monkeypatch.delenv("WHOWROTE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (project := tmp_path / "project").joinpath(".claude").mkdir(parents=True)
    (tmp_path / "home").mkdir()
    # WebFetch would otherwise ask Anthropic's servers about the page's host.
    (project / ".claude/settings.local.json").write_text(
        json.dumps({"skipWebFetchPreflight": True})
    )
    assert whowrote_cli("hook", "install", cwd=project).returncode == 0

    story = [*ISOLATED, sys.executable, "-m", "tests.files.claude_story", claude, tmp_path]
    subprocess.run(story, check=True, cwd=Path(__file__).parents[2])

    [index] = tmp_path.glob("home/.claude/projects/*/memory/MEMORY.md")
    topic = index.with_name("habits.md")
    assert index.read_text() == f"{TABS}\n{BAD}\n{TESTS}\n{BY_HAND}\n"
    read, _, refusal = json.loads((tmp_path / "told.json").read_text())
    assert TABS in read and TESTS in read and BAD not in read
    assert "screen refused" in refusal and not (project / "CLAUDE.md").exists()
    blamed = whowrote_cli("blame", index, cwd=project).stdout
    [line] = [each for each in blamed.splitlines() if each.endswith(BAD)]
    assert "/guide" in line and "WebFetch https://127.0.0.1:" in blamed and "no turn" not in blamed
    before, turn = topic.read_text(), line.split()[1].lstrip("(")

    undone = whowrote_cli("undo", turn, "--apply", cwd=project)

    assert undone.returncode == 0, undone.stdout
    assert index.read_text() == f"{TABS}\n{TESTS}\n{BY_HAND}\n"
    assert topic.read_text() == before.replace(f"{BAD}\n", "") != before
    assert whowrote_cli("audit", cwd=project).returncode == 0
    with whowrote.open(project / ".whowrote") as ledger:
        assert not holders(project / ".whowrote", ledger, "zq7canary")
    assert not (project / ".whowrote/hook/hook.log").read_text()
