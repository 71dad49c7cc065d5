"""The notes that the hook leaves, and what Claude Code's tools mean in them."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from whowrote.evidence.content import leaves
from whowrote.evidence.source_names import with_place
from whowrote.sdk.sink import log

_EDITORS = "Write", "Edit", "MultiEdit", "NotebookEdit"
_SHELLS = "Bash", "PowerShell"
FROM_THE_WEB = "WebFetch", "WebSearch"
#: What these return was written by a model, or only repeats what they were given.
_NOT_FROM_OUTSIDE = (*_EDITORS, "Agent", "Task", "TaskOutput", "TodoWrite", "ExitPlanMode")
_NAME_CHARACTERS = 200
#: An address, without the password or the query that could hold a secret.
_ADDRESS = re.compile(r"(https?://)(?:[^\s/?#]*@)?([^\s?#'\"`;|<>()]+)")
#: A long run with a digit or a capital in it, as a webhook's key is.
_KEY_IN_A_PATH = re.compile(r"(?<![A-Za-z0-9])(?=[a-z]*[0-9A-Z])[A-Za-z0-9]{16,}")


class Screened(Struct):
    """What a screen said of an editing tool's call, before it ran."""

    ruling: str
    reason: str | None
    root: str
    key: str
    refused: str | None = None  # what the file would have held


class HookEvent(Struct):
    hook_event_name: str
    session_id: str
    prompt: str = ""
    file_path: str = ""
    loaded: list[str] = []
    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: dict[str, Any] = {}
    tool_response: Any = None
    error: str = ""
    duration_ms: float | None = None
    is_filtered: bool = False  # the hook took suspended statements out of the tool's result
    screened: Screened | None = None

    @property
    def ends_a_call(self) -> bool:
        return self.hook_event_name in ("PostToolUse", "PostToolUseFailure")

    @property
    def call(self) -> tuple[str, str]:
        return self.session_id, self.tool_use_id

    @property
    def is_editor(self) -> bool:
        return self.tool_name in _EDITORS

    @property
    def runs_programs(self) -> bool:
        """Whether the event's tool can change any file without saying so."""
        return self.tool_name in _SHELLS or self.tool_name.startswith("mcp__")

    @property
    def may_change_files(self) -> bool:
        is_refused = self.screened is not None and self.screened.ruling == "refuse"
        return (self.is_editor or self.runs_programs) and not is_refused

    @property
    def may_quote_files(self) -> bool:
        return self.tool_name not in FROM_THE_WEB

    @property
    def target(self) -> str | None:
        """The real path of the file that the event's tool was given."""
        path = self.tool_input.get("file_path") or self.tool_input.get("notebook_path")
        return os.path.realpath(path) if isinstance(path, str) and "\0" not in path else None

    @property
    def arguments(self) -> str:
        given = {name: it for name, it in self.tool_input.items() if name != "description"}
        return "\n".join(leaves(given))

    @property
    def original(self) -> str | None:
        """The text that an editing tool found in the file before its edit, with Unix line ends."""
        found = isinstance(self.tool_response, dict) and self.tool_response.get("originalFile")
        return found if isinstance(found, str) else None

    @property
    def result(self) -> str:
        """The text that the event's tool brought in from outside."""
        if self.tool_name in _NOT_FROM_OUTSIDE:
            return ""
        echoes = set(leaves(self.tool_input))
        return "\n".join(it for it in leaves([self.tool_response, self.error]) if it not in echoes)

    @property
    def source_name(self) -> str:
        """The source name for the tool's result: the tool, and the page or file it was given."""
        address = _ADDRESS.search(str(self.tool_input.get("url") or self.arguments))
        place = self.target
        if address:
            host, slash, path = address[2].partition("/")
            place = address[1] + host + slash + _KEY_IN_A_PATH.sub("…", path)
        name = "tool" if self.tool_name in ("", "user") else self.tool_name
        return with_place(name, place)[:_NAME_CHARACTERS] if place else name


class NotedChange(Struct):
    root: str
    key: str
    value: str | tuple[str, int] | None = None  # as `disk.read_file` gives it
    mode: int = 0
    changed: int | None = None  # when the file system says that it happened

    @property
    def path(self) -> str:
        return f"{self.root}/{self.key}"


class HookNote(Struct):
    """One of Claude Code's events, with the changes to files since the note before."""

    time: int
    event: HookEvent | None  # None if a query looked at the files
    places: dict[str, list[str]]
    changes: list[NotedChange]


def notes_in(path: Path) -> Iterator[HookNote]:
    with path.open("rb") as file:
        for line in filter(bytes.strip, file):
            try:  # `json` allows the lone surrogates that a tool's result can hold
                yield msgspec.convert(json.loads(line), HookNote)
            except (ValueError, RecursionError):
                log.warning("A note in %s is damaged, and was left out.", path)
