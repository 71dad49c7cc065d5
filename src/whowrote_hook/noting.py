"""Takes one event from Claude Code. Whatever goes wrong is logged, and the agent goes on."""

import json
import os
import sys
import time

from whowrote_hook.claude_files import INDEX, Places, memory_folders, with_places_of
from whowrote_hook.guarding import guard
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


def take_event(screen: str | None = None) -> None:
    """Note the event on standard input. `screen` names a check of writes, as `module:function`.

    Print only a reply that withholds or refuses, as Claude Code shows other output to the model.
    """
    home = _home_of(os.environ.get("CLAUDE_PROJECT_DIR") or ".")
    try:
        event = _parse(sys.stdin.buffer.read())
        cwd = event.get("cwd")
        project = os.environ.get("CLAUDE_PROJECT_DIR") or (cwd if isinstance(cwd, str) else ".")
        if not os.path.isdir(project):
            raise _Malformed("its project folder does not exist")
        home = _home_of(project := os.path.realpath(project))
        _note(home, project, event, screen)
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


def _note(home: str, project: str, event: dict[str, object], screen: str | None) -> None:
    memories = memory_folders(project, event.get("transcript_path"))
    kept = {name: event[name] for name in _FIELDS if event.get(name) is not None}
    if event["hook_event_name"] == "SessionStart":  # the index is loaded with no event of its own
        kept["loaded"] = [f"{folder}/{INDEX}" for folder in memories]
    notebook = Notebook(home)

    def widen(known: Places) -> Places:
        return with_places_of(known, project, memories, event)

    try:
        if reply := guard(home, project, screen, kept, lambda: widen(notebook.last_scan()[0])):
            reply["hookEventName"] = event["hook_event_name"]
            print(json.dumps({"hookSpecificOutput": reply}), flush=True)
    except Exception as error:  # the message may quote the event, and the event must still be noted
        _log(home, f"A call was not screened or filtered: {type(error).__name__} was raised.")
    with notebook:
        notebook.add(kept, widen, memories)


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
