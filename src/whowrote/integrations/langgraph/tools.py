"""Tells a memory tool, whose result is a read or a receipt, from one that brings outside input.

Calling memory a source would hide lineage: text that a turn's sources hold is never taken as
copied from what it read.
"""

import json
from collections.abc import Iterator
from contextvars import ContextVar

from whowrote.evidence.content import canonical, texts_of
from whowrote.evidence.events import Content
from whowrote.sdk.prompts import Recall
from whowrote.sdk.turns import Turn

DISTINCTIVE_LENGTH = 8

_running: ContextVar["ToolCall | None"] = ContextVar("whowrote.tool", default=None)


class ToolCall:
    """What one tool does with memory, from its start to `finish`. Calls may nest."""

    def __init__(self, turn: Turn, name: str, arguments: object) -> None:
        turn.recall.__class__ = _Overheard
        self.name, self._arguments = name, arguments
        self.read: list[bytes] = []
        self.written: list[object] = []
        self.has_searched = False
        self.outer = _running.get()
        _running.set(self)

    def finish(self) -> None:
        _running.set(self.outer)

    def is_outside_input(self, result: object) -> bool:
        if not (self.read or self.written or self.has_searched):
            return True
        text = "\n".join(_texts(result))
        recalled = (one for value in self.read for one in texts_of(Content(json=value.decode())))
        if any(_quotes(text, one) for one in recalled):
            return False
        if self.written:  # it is a source if it stored, and returned, what it was not given
            given = "\n".join(_texts(self._arguments))
            return any(_quotes(text, one) and one not in given for one in _texts(self.written))
        return bool(self.read)  # it only consulted memory, as for a setting


def _texts(value: object) -> list[str]:
    try:
        return texts_of(Content(json=canonical(value).decode()))
    except Exception:  # the value's own code ran, and may have raised anything
        return [str(value)]


def _quotes(text: str, part: str) -> bool:
    if not part or len(part) < min(DISTINCTIVE_LENGTH, len(text) / 4):
        return False
    escaped = json.dumps(part), json.dumps(part, ensure_ascii=False), repr(part)
    return part in text or any(spelling[1:-1] in text for spelling in escaped)


def _calls() -> Iterator[ToolCall]:
    call = _running.get()
    while call is not None:
        yield call
        call = call.outer


def note_search() -> None:
    for call in _calls():
        call.has_searched = True


def note_write(value: object) -> None:
    for call in _calls():
        call.written.append(value)


class _Overheard(Recall):
    """Passes a turn's reads, from any watched store, to the tools that made them."""

    __slots__ = ()

    def add(self, digest: str, encoded: bytes) -> None:
        super().add(digest, encoded)
        for call in _calls():
            call.read.append(encoded)
