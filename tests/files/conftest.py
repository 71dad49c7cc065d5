"""Fixtures for the tests of Claude Code's hook."""

import pytest

from tests.files.claude_events import ClaudeSession
from whowrote.remedy.live.folders import record_at


@pytest.fixture
def claude(tmp_path, ledger, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    (tmp_path / "project/.git").mkdir(parents=True)
    session = ClaudeSession(tmp_path / "project", tmp_path / "config")
    session.event("SessionStart", source="startup")
    return session


@pytest.fixture
def lines(claude, ledger):
    def lines(path=claude.memory):
        revision = ledger.blame(record_at(str(path)), lines=True).matches[0]
        return {each.text: each for each in revision.statements}

    return lines
