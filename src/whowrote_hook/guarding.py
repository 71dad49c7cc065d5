"""Decides whether an event needs a suspension or a screen, and words the reply to Claude Code.

Only an event that does need one pays for importing `whowrote`.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from zlib import crc32

from whowrote_hook.claude_files import Places
from whowrote_hook.disk import key_within

TYPE_CHECKING = False  # importing `typing` would slow every call of the hook
if TYPE_CHECKING:
    from typing import Any

_REFUSAL = (
    "The project's screen refused this write to memory, so the file was not changed. "
    "Do not save it in another way. Tell the user."
)


def guard(
    home: str, project: str, screen: str | None, event: dict[str, Any], places: Callable[[], Places]
) -> dict[str, Any] | None:
    """Return the reply to an event, if it needs one. What was decided is added to the event."""
    step = event["hook_event_name"], event.get("tool_name")
    is_read = step == ("PostToolUse", "Read")
    is_edit = screen and step[0] == "PreToolUse" and step[1] in ("Write", "Edit", "MultiEdit")
    path = event.get("tool_input", {}).get("file_path")
    if not (is_read or is_edit) or not (record := _record_at(path, places())):
        return None
    response = event.get("tool_response")
    file = response.get("file") if isinstance(response, dict) else None
    text = file.get("content") if isinstance(file, dict) else None
    if is_read and not (isinstance(text, str) and _may_be_suspended(home, record[1])):
        return None
    from contextlib import closing

    from whowrote.hook import guards
    from whowrote.runtime import make_sink
    from whowrote.settings import load_settings

    settings = load_settings(home=home)
    if screen and is_edit:
        event["screened"] = guards.screen_call(settings, screen, project, event, *record)
        if event["screened"]["ruling"] != "refuse":
            return None
        return {"permissionDecision": "deny", "permissionDecisionReason": _REFUSAL}
    with closing(make_sink(settings)) as sink:
        kept = guards.filtered_text(settings, sink, *record, str(text))
    if kept is None:
        return None
    event["is_filtered"], response = True, event["tool_response"]
    file = {**response["file"], "content": kept, "numLines": kept.count("\n") + 1}
    return {"updatedToolOutput": {**response, "file": file}}


def _may_be_suspended(home: str, key: str) -> bool:
    """Rule out most files by the checksums of keys in the list beside a local ledger."""
    if os.environ.get("WHOWROTE_ENDPOINT") or os.environ.get("WHOWROTE_LEDGER"):
        return True
    try:
        with open(os.path.realpath(f"{home}/ledger.db") + "-suspended", "rb") as file:
            records = json.load(file).get("records", {})
    except FileNotFoundError:
        return False
    hint = crc32(key.encode("utf-8", "backslashreplace"))
    return any(marks[0] == hint for marks in records.values())


def _record_at(path: object, places: Places) -> tuple[str, str] | None:
    """Return the folder and key of the record that a path names, or would name if it existed."""
    if not isinstance(path, str) or not os.path.isabs(path) or "\0" in path:
        return None
    for root, parts in places.items():
        listed = (key_within(root, part) for part in parts)
        if (key := key_within(root, path)) and any(
            part in ("", key) or (part and key.startswith(f"{part}/")) for part in listed
        ):
            return root, key
    return None
