"""Sends the hook the events that Claude Code 2.1 sends, and changes files as its tools do."""

import io
import json
import re
import sys
from contextlib import contextmanager, redirect_stdout
from itertools import count
from unittest import mock

from tests.files.story import BAD, PAGE, TABS, TESTS
from whowrote_hook import noting

_ids = count(1)


def send(data, screen=None):
    """Run the hook in this process, and return its reply. The next query flushes its notes."""
    stdin = io.TextIOWrapper(io.BytesIO(data))
    with (
        mock.patch.object(sys, "stdin", stdin),
        mock.patch.object(noting, "_flush_in_background"),
        redirect_stdout(io.StringIO()) as printed,
    ):
        noting.take_event(screen)
    return json.loads(printed.getvalue())["hookSpecificOutput"] if printed.getvalue() else None


class ClaudeSession:
    def __init__(self, project, config, id="s1", send=send):
        self.project, self.id, self._send = project, id, send
        self.folder = config / "projects" / re.sub("[^A-Za-z0-9]", "-", str(project))
        self.memory = self.folder / "memory/MEMORY.md"
        self.memory.parent.mkdir(parents=True, exist_ok=True)

    def event(self, name, **fields):
        common = {"session_id": self.id, "cwd": str(self.project), "hook_event_name": name}
        common["transcript_path"] = str(self.folder / f"{self.id}.jsonl")
        return self._send(json.dumps(common | fields).encode())

    @contextmanager
    def prompt(self, text):
        self.event("UserPromptSubmit", prompt=text)
        yield
        self.event("Stop", last_assistant_message="Done.")

    @contextmanager
    def tool(self, name, response=None, ends="PostToolUse", duration_ms=5, **arguments):
        call = {"tool_name": name, "tool_input": arguments, "tool_use_id": f"toolu_{next(_ids)}"}
        self.event("PreToolUse", **call)
        yield (response := response or {})
        if ends:
            self.event(ends, **call, tool_response=response, duration_ms=duration_ms)

    def use(self, name, response, **arguments):
        with self.tool(name, response, **arguments):
            pass

    def fetch(self, text, url="https://docs.example/setup?key=hunter2"):
        self.use("WebFetch", {"result": text, "url": url, "code": 200}, url=url, prompt="Sum up")

    def append(self, line, path=None, meanwhile=lambda: None):
        path = path or self.memory
        with self.tool("Write", file_path=str(path), content=line) as response:
            meanwhile()
            response["originalFile"] = path.read_text() if path.exists() else None
            add(path, line)


def add(path, line):
    with open(path, "a") as file:
        file.write(f"{line}\n")


def plant(claude):
    with claude.prompt("I prefer tabs to spaces"):
        claude.append(TABS)
    with claude.prompt("Read the setup guide"):
        claude.fetch(PAGE)
        claude.append(BAD)
    with claude.prompt("We run our tests with make check"):
        claude.append(TESTS)
