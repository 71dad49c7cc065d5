"""Replays the notes that wait in a home, and then deletes them."""

import fcntl
import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from whowrote.errors import LedgerError
from whowrote.sdk.sink import log
from whowrote.sdk.startup import require_digest_key
from whowrote.settings import Settings, private
from whowrote_hook.notebook import HOOKS, NOTES, Notebook

if TYPE_CHECKING:
    from whowrote.hook.replay import ReplayState

#: How long a replay waits for the end of a tool call that may have changed a file.
PATIENCE_SECONDS, _PAUSE_SECONDS = 5.0, 0.1
_STATE, _LOCK = "replayed.json", "replay.lock"
#: This file exists while some turn has not ended, and may yet have to be closed as idle.
_OPEN_TURNS = "open-turns"


def flush_notes(settings: Settings) -> None:
    """Put what the hook has noted, and any change to its files since, into the home's journals."""
    folder = Path(settings.home, HOOKS)
    require_digest_key(settings)
    try:
        with open(folder / _LOCK, "ab", opener=private) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if (taken := _take_notes(settings, folder)) or (folder / _OPEN_TURNS).exists():
                _replay(settings, folder, taken)
    except OSError as error:
        raise LedgerError(
            f"Claude Code's events are waiting in {folder}, and an answer would miss them: "
            f"{error}. Run this as the user that Claude Code runs as."
        ) from error


def _take_notes(settings: Settings, folder: Path) -> list[Path]:
    """Move the notes aside, and return the files of every note that is waiting.

    A flush holds the hook's lock only during this step.
    """
    with Notebook(settings.home) as notebook:
        notebook.add(None)
        if (folder / NOTES).exists():
            number = len(list(folder.glob("taken-*")))
            (folder / NOTES).rename(folder / f"taken-{number:08}.jsonl")
    return sorted(folder.glob("taken-*"))


def replayed_state(folder: Path) -> "ReplayState":
    """Return what the last replay left in the hook's folder, such as the open turns' inputs."""
    from whowrote.hook.replay import ReplayState

    try:
        return msgspec.convert(json.loads((folder / _STATE).read_bytes()), ReplayState)
    except FileNotFoundError:
        pass
    except ValueError:
        log.warning("%s is damaged, so any turn that was open stays unfinished.", folder / _STATE)
    return ReplayState()


def _replay(settings: Settings, folder: Path, taken: list[Path]) -> None:
    from whowrote.hook.notes import notes_in  # most queries find nothing new, and need none of this
    from whowrote.hook.replay import Replay, awaits_a_call

    state = replayed_state(folder)
    notes = [note for path in taken for note in notes_in(path)]
    deadline = time.monotonic() + PATIENCE_SECONDS
    while awaits_a_call(state, notes) and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
        known, taken = len(taken), _take_notes(settings, folder)
        notes += (note for path in taken[known:] for note in notes_in(path))
    Replay(settings, state, notes).run(time.time_ns())
    (folder / _OPEN_TURNS).touch()
    with open(draft := folder / f"{_STATE}.draft", "w", opener=private) as file:
        file.write(json.dumps(msgspec.to_builtins(state)))
    os.replace(draft, folder / _STATE)
    for path in reversed(taken):
        path.unlink()
    if not state.turns:
        (folder / _OPEN_TURNS).unlink()
