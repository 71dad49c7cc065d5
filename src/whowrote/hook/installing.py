"""Adds the hook to one project's Claude Code settings, and takes it out again."""

import json
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from whowrote.errors import UsageError
from whowrote.hook.guards import load_screen
from whowrote.integrations.files.folder import Folder
from whowrote_hook.noting import EVENTS

#: The settings that belong to one machine, as the hook's command has this Python's path in it.
SETTINGS = Path(".claude", "settings.local.json")
_MODULE = "whowrote_hook"
_TIMEOUT_SECONDS = 10


def install(project: Path, screen: str | None = None) -> bool:
    """Add the hook in place of any earlier one. Return whether the settings changed.

    `screen` names a function to ask before each write to memory, as `module:function`.
    """
    path, text, settings = _read(project)
    if screen is not None:
        load_screen(screen, str(project.resolve()))
    hook = {
        "type": "command",
        # With -P, a module in the project cannot stand in for one that the hook imports.
        "command": shlex.join([sys.executable, "-P", "-m", _MODULE, *filter(None, [screen])]),
        "timeout": _TIMEOUT_SECONDS,
    }
    hooks = dict(settings.get("hooks", {}))
    for event in EVENTS:
        if {"hooks": [hook]} not in hooks.get(event, ()):
            hooks[event] = [*_without_ours(hooks.get(event, [])), {"hooks": [hook]}]
    return _write(path, text, settings, {**settings, "hooks": hooks})


def uninstall(project: Path) -> bool:
    """Remove the hook, and the file if it held nothing else. Return whether anything changed."""
    path, text, settings = _read(project)
    before = settings.get("hooks", {})
    left = {event: _without_ours(groups) for event, groups in before.items()}
    if left == before:
        return False
    changed = {
        **settings,
        "hooks": {e: groups for e, groups in left.items() if groups or not before[e]},
    }
    if not changed["hooks"]:
        del changed["hooks"]
    if changed or (project / SETTINGS).is_symlink():
        return _write(path, text, settings, changed)
    path.unlink()
    return True


def _without_ours(groups: list[Any]) -> list[Any]:
    kept = []
    for group in groups:
        hooks = group.get("hooks") if isinstance(group, dict) else None
        others = [hook for hook in hooks if not _is_ours(hook)] if isinstance(hooks, list) else None
        if others is None or others == hooks:
            kept.append(group)
        elif others:
            kept.append({**group, "hooks": others})
    return kept


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and f" -m {_MODULE} " in f"{hook.get('command')} "


def _read(project: Path) -> tuple[Path, str, dict[str, Any]]:
    if not project.is_dir():
        raise UsageError(f"{project} is not a folder. Give --project the folder of a project.")
    path = Path(Folder(str(project), "").path_of(str(SETTINGS)))
    try:
        text = path.read_bytes().decode() if path.exists() else ""
        settings = json.loads(text.removeprefix("\ufeff").strip() or "{}")
    except ValueError as error:
        raise _untouched(path, f"is not valid JSON in UTF-8 ({error})") from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict) or not all(isinstance(each, list) for each in hooks.values()):
        raise _untouched(path, 'is not an object whose "hooks" gives a list for each event')
    return path, text, settings


def _untouched(path: Path, problem: str) -> UsageError:
    return UsageError(f"{path} {problem}, so it was left untouched. Mend it, and run this again.")


def _write(path: Path, text: str, before: object, after: object) -> bool:
    """Save changed settings.

    The file keeps its indentation, line ends, byte order mark and mode.
    """
    if after == before:
        return False
    indent = re.search(r"^[ \t]+", text, re.MULTILINE)
    new = json.dumps(after, indent=indent[0] if indent else 2, ensure_ascii=False)
    new = "\ufeff" * text.startswith("\ufeff") + new + "\n" * (text.endswith("\n") or not text)
    new = new.replace("\n", "\r\n") if "\r\n" in text else new
    Folder(str(path.parent), "").write(path.name, new.encode(errors="backslashreplace"))
    return True
