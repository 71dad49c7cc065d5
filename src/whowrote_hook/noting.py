"""Takes one event from Claude Code. Whatever goes wrong is logged, and the agent goes on."""

import json
import os
import sys
import time

from whowrote_hook.claude_files import INDEX, memory_folders, with_places_of
from whowrote_hook.notebook import Notebook, open_log

ENDS_A_TURN = "Stop", "StopFailure", "SessionEnd"
#: The events that `whowrote hook install` asks for.
EVENTS = (
    "SessionStart",
    "InstructionsLoaded",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    *ENDS_A_TURN,
)
_FIELDS = {
    "hook_event_name": str,
    "session_id": str,
    "prompt": str,
    "file_path": str,
    "tool_name": str,
    "tool_use_id": str,
    "tool_input": dict,
    "tool_response": object,
    "error": str,
    "duration_ms": int | float,
}


class _Malformed(Exception):
    """An event is not valid. The message never quotes the event, which may hold secrets."""


def take_event() -> None:
    """Note the event on standard input.

    Print nothing, as Claude Code would show it to the model.
    """
    home = _home_of(os.environ.get("CLAUDE_PROJECT_DIR") or ".")
    try:
        event = _parse(sys.stdin.buffer.read())
        cwd = event.get("cwd")
        project = os.environ.get("CLAUDE_PROJECT_DIR") or (cwd if isinstance(cwd, str) else ".")
        if not os.path.isdir(project):
            raise _Malformed("its project folder does not exist")
        home = _home_of(project := os.path.realpath(project))
        _note(home, project, event)
        if event["hook_event_name"] in ENDS_A_TURN:
            _flush_in_background(home)
    except _Malformed as error:
        _log(home, f"An event was ignored, because {error}.")
    except Exception as error:
        _log(home, f"An event was not recorded: {type(error).__name__}: {error}")


def _home_of(project: str) -> str:
    home = os.path.expanduser(os.environ.get("WHOWROTE_HOME") or ".whowrote")
    return os.path.join(project, home)


def _parse(data: bytes) -> dict[str, object]:
    try:
        event = json.loads(data)
    except (ValueError, RecursionError):
        raise _Malformed("it is not JSON") from None
    if not isinstance(event, dict):
        raise _Malformed("it is not a JSON object")
    for name, kind in _FIELDS.items():
        if event.get(name) is None and name in ("hook_event_name", "session_id"):
            raise _Malformed(f"it has no {name}")
        if event.get(name) is not None and not isinstance(event[name], kind):
            raise _Malformed(f"its {name} has the wrong type")
    return event


def _note(home: str, project: str, event: dict[str, object]) -> None:
    memories = memory_folders(project, event.get("transcript_path"))
    kept = {name: event[name] for name in _FIELDS if event.get(name) is not None}
    if event["hook_event_name"] == "SessionStart":  # the index is loaded with no event of its own
        kept["loaded"] = [f"{folder}/{INDEX}" for folder in memories]
    with Notebook(home) as notebook:
        notebook.add(kept, lambda known: with_places_of(known, project, memories, event), memories)


def _flush_in_background(home: str) -> None:
    """Start `whowrote hook flush` in a child process whose output goes to the hook's log.

    The child must not inherit the hook's output, because Claude Code waits for that to close.
    """
    log = open_log(home)
    os.posix_spawn(
        sys.executable,
        [sys.executable, "-P", "-m", "whowrote", "hook", "flush"],
        {**os.environ, "WHOWROTE_HOME": home},
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, log, 1),
            (os.POSIX_SPAWN_DUP2, log, 2),
        ],
        setpgroup=0,
    )


def _log(home: str, message: str) -> None:
    print(f"whowrote: {message}", file=sys.stderr)
    try:
        with open(open_log(home), "a", errors="backslashreplace") as log:
            log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n")
    except OSError as error:
        print(f"whowrote: The log in {home} cannot be written: {error.strerror}.", file=sys.stderr)
