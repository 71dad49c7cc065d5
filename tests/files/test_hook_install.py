"""`whowrote hook install` and `uninstall`."""

import json
import stat

import pytest

from tests.support.programs import whowrote_cli
from whowrote import UsageError
from whowrote.hook.installing import install, uninstall
from whowrote_hook.noting import EVENTS

THEIRS = {
    "permissions": {"allow": ["Bash(echo é *)"]},
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}]
    },
}


@pytest.fixture
def settings(tmp_path):
    (tmp_path / ".claude").mkdir()
    return tmp_path / ".claude/settings.local.json"


@pytest.mark.parametrize(("mark", "indent", "end"), [("", 2, "\n"), ("\ufeff", "\t", "\r\n")])
def test_it_keeps_what_is_there_and_can_be_reversed(tmp_path, settings, mark, indent, end):
    text = mark + json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n"
    settings.write_bytes(original := text.replace("\n", end).encode())
    settings.chmod(0o600)

    assert install(tmp_path) and not install(tmp_path)
    now = json.loads(settings.read_bytes())
    assert now["permissions"] == THEIRS["permissions"] and set(now["hooks"]) == set(EVENTS)
    assert now["hooks"]["PreToolUse"][:-1] == THEIRS["hooks"]["PreToolUse"]
    assert uninstall(tmp_path) and not uninstall(tmp_path)
    assert settings.read_bytes() == original and stat.S_IMODE(settings.stat().st_mode) == 0o600


def test_a_hook_for_another_python_is_replaced(tmp_path, settings, monkeypatch):
    install(tmp_path)
    monkeypatch.setattr("sys.executable", "/new env/python")
    install(tmp_path)

    [group] = json.loads(settings.read_text())["hooks"]["Stop"]
    assert group["hooks"][0]["command"].startswith("'/new env/python' ")


@pytest.mark.parametrize(
    "text", [b"{ // mine\n}", b"[]", b'{"hooks": {"Stop": 1}}', b"\xff\xfe{\0"]
)
@pytest.mark.parametrize("action", [install, uninstall])
def test_settings_that_cannot_be_parsed_are_left_untouched(tmp_path, settings, text, action):
    settings.write_bytes(text)
    with pytest.raises(UsageError, match="left untouched"):
        action(tmp_path)
    assert settings.read_bytes() == text


def test_a_link_to_settings_outside_the_project_is_refused(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/.claude").symlink_to(tmp_path)
    with pytest.raises(UsageError, match="outside the folder"):
        install(tmp_path / "project")


def test_the_commands_leave_a_new_project_with_no_settings(tmp_path):
    assert "Added the hook" in whowrote_cli("hook", "install", cwd=tmp_path).stdout
    assert "Took the hook out" in whowrote_cli("hook", "uninstall", "--project", tmp_path).stdout
    assert not list((tmp_path / ".claude").iterdir())
