"""Where Claude Code keeps its memory and its instructions."""

import json
import os
import re

from whowrote_hook.disk import key_within

#: For each folder, the files and folders in it that are records. The part "" is all of it.
Places = dict[str, list[str]]

INDEX = "MEMORY.md"
_INSTRUCTIONS = "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md"
_IN_CONFIG = "CLAUDE.md", "rules", "agent-memory"
_IN_PROJECT = *_INSTRUCTIONS, *(f".claude/{name}" for name in (*_IN_CONFIG, "agent-memory-local"))


def _config_folder() -> str:
    return os.path.realpath(os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude"))


def memory_folders(project: str, transcript: object) -> list[str]:
    """Return the folders that may be this project's automatic memory."""
    config = _config_folder()
    # The project's shared settings are not asked: a commit could aim the hook at any folder.
    for settings in f"{project}/.claude/settings.local.json", f"{config}/settings.json":
        try:
            with open(settings, "rb") as file:
                return [
                    os.path.realpath(os.path.expanduser(json.load(file)["autoMemoryDirectory"]))
                ]
        except (OSError, ValueError, KeyError, TypeError):
            continue
    name = re.sub("[^A-Za-z0-9]", "-", _repository(project))
    folders = [f"{config}/projects/{name}/memory"] * (len(name) <= 200)  # it shortens a longer one
    if isinstance(transcript, str) and os.path.isabs(transcript):
        folders.append(f"{os.path.dirname(transcript)}/memory")
    return list(dict.fromkeys(map(os.path.realpath, folders)))


def _repository(project: str) -> str:
    """Return a project's git repository, whose folders and worktrees all share one memory."""
    folder = project
    while not os.path.exists(marker := f"{folder}/.git"):
        if folder == (folder := os.path.dirname(folder)):
            return project
    if os.path.isfile(marker):
        with open(marker, errors="replace") as file:
            main, is_worktree, _ = (
                file.read(4096).removeprefix("gitdir: ").partition("/.git/worktrees/")
            )
        if is_worktree:
            return os.path.normpath(os.path.join(folder, main))
    return folder


def with_places_of(
    known: Places, project: str, memories: list[str], event: dict[str, object]
) -> Places:
    """Return the `known` places, the usual ones, and any instruction file that the event names."""
    places = {root: list(parts) for root, parts in known.items()}

    def add(root: str, *parts: str) -> None:
        places[root] = list(dict.fromkeys([*places.get(root, ()), *parts]))

    for folder in memories:
        add(folder, "")
    add(_config_folder(), *_IN_CONFIG)
    add(project, *_IN_PROJECT)
    is_loaded, given = event["hook_event_name"] == "InstructionsLoaded", event.get("tool_input")
    holder = given if isinstance(given, dict) else event
    if isinstance(path := holder.get("file_path"), str) and os.path.isabs(path):
        if key := key_within(project, path):
            if is_loaded or os.path.basename(path) in _INSTRUCTIONS:
                add(project, key)
        elif is_loaded and not any(
            key_within(root, path) for root in (_config_folder(), *memories)
        ):
            add(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        elif is_loaded and (key := key_within(_config_folder(), path)):
            add(_config_folder(), key)
    return places
