"""Tells outside input, which is a source, from memory that is only being passed along.

Recording memory as a source would hide lineage. Text that a turn's sources hold is never counted as
copied from what the turn read, so undo would miss the copy.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol, runtime_checkable

from whowrote.evidence.content import try_canonical
from whowrote.sdk.access import MISSING
from whowrote.sdk.prompts import spellings, texts_in
from whowrote.sdk.turns import Turn, listeners

DISTINCTIVE_LENGTH = 8
EXCERPT_WORDS = 5
RECEIPT_LENGTH = 160
REMEMBERED_CHATS = 1 << 14

_words = re.compile(r"\w+").findall


@runtime_checkable
class RunsTools(Protocol):
    def was_given(self, text: str) -> bool:
        """Say whether the text quotes the arguments of a tool that is running."""


def note_input(turn: Turn, name: str, value: object) -> None:
    """Record what a run starts with, unless the model wrote it or it quotes what the turn read."""
    # The turn has read nothing that the text could quote.
    if turn.recall.is_empty and not listeners.get():
        turn.source(name, value)
        return
    text = _text_of(value)
    if any(isinstance(each, RunsTools) and each.was_given(text) for each in listeners.get()):
        return
    if not turn.recall.found_in(value, shortest=_shortest(text)):
        turn.source(name, value)


class Said(NamedTuple):
    """One message of a chat. A tool's result has the role "tool"."""

    role: object
    content: object
    tool: str | None = None


def since_last_reply(newest_first: Iterable[Said]) -> list[tuple[str, object]]:
    """Return a chat's new input as sources. What came before the reply entered earlier turns."""
    sources: list[tuple[str, object]] = []
    for role, content, tool in newest_first:
        if role == "user":
            sources.append(("user", content))
        elif role == "tool":
            # The name "user" marks the user's own words, so no tool may take it.
            sources.append((tool if tool and tool != "user" else "tool", content))
        elif role not in ("system", "developer"):
            break
    return sources[::-1]


class NewMessages:
    """Picks out the user's new messages, for a memory that is given the whole chat each time."""

    def __init__(self) -> None:
        self._given: dict[object, tuple[int, int]] = {}  # for each chat, a length and a hash

    def note(self, turn: Turn, chat: object, messages: Iterable[Said]) -> None:
        """Record as sources the user's messages that the last call for this chat did not have."""
        texts = [content for role, content, _ in messages if role == "user"]
        count, known = self._given.pop(chat, (0, 0))
        self._given[chat] = len(texts), hash(repr(texts))
        if len(self._given) > REMEMBERED_CHATS:
            self._given.clear()
        is_continued = count < len(texts) and hash(repr(texts[:count])) == known
        for text in texts[count if is_continued else 0 :]:
            if type(text) is not str or hash(text) not in turn.source_hashes:
                note_input(turn, "user", text)


class ToolCall:
    """A `Listener` that hears what one tool does with memory, until `finish`."""

    def __init__(self, name: str, arguments: object) -> None:
        self._name, self._arguments = name, arguments
        self._read: set[bytes] = set()
        self._written: list[object] = []
        self._has_missed = False
        self.is_running = True
        self.has_delegated = False  # it ran a sub-agent, so its result is an assistant's message

    @property
    def has_written(self) -> bool:
        return bool(self._written)

    def was_given(self, text: str) -> bool:
        return self.is_running and _quotes(text, _texts(self._arguments))

    def on_read(self, encoded: bytes | None) -> None:
        if encoded is None:
            self._has_missed = True
        elif self.is_running:
            self._read.add(encoded)

    def on_write(self, value: object) -> None:
        if self.is_running:
            self._written.append(None if value is MISSING else value)

    def finish(self, turn: Turn, result: object = MISSING) -> None:
        """Record the result as a source, if there is one and it came from outside."""
        self.is_running = False
        if result is not MISSING and self._is_outside_input(result):
            turn.source(self._name, result)

    def _is_outside_input(self, result: object) -> bool:
        text = _text_of(result)
        if self.has_delegated or self._is_echo(text):
            return False
        if not (self._read or self._written or self._has_missed):
            return True
        if _quotes(text, [part for value in list(self._read) for part in texts_in(value)]):
            return False
        if self._read and not self._written:
            return True  # it only consulted memory, as for a setting
        arguments = _texts(self._arguments)
        given = "\n".join(arguments)
        stored = (part for part in _texts(self._written) if part not in given)
        if _quotes(text, [part for part in stored if not _quotes(given, [part])]):
            return True  # it stored, and returned, what it must have fetched
        echoed = sum(len(part) for part in arguments if _quotes(text, [part]))
        return len(text) - echoed > RECEIPT_LENGTH  # more than "Saved" or "Nothing found"

    def _is_echo(self, text: str) -> bool:
        """Say whether the result mostly repeats sentences that the model gave as arguments."""
        sentences = (part for part in _texts(self._arguments) if len(_words(part)) >= EXCERPT_WORDS)
        repeated = (part for part in sentences if any(each in text for each in spellings(part)))
        return sum(map(len, repeated)) > len(text) / 2


def _texts(value: object) -> list[str]:
    encoded = try_canonical(value)
    return [str(value)] if encoded is None else texts_in(encoded)


def _text_of(value: object) -> str:
    return "\n".join(_texts(value))


def _shortest(text: str) -> float:
    """Return the shortest length that counts as a quote in a text.

    A short string turns up by chance, unless it is much of the text.
    """
    return max(min(DISTINCTIVE_LENGTH, len(text) / 4), 1)


def _quotes(text: str, parts: list[str]) -> bool:
    """Say whether the text holds one of the parts, or an excerpt of one."""
    shortest = _shortest(text)
    parts = [part for part in parts if len(part) >= shortest]
    if any(spelling in text for part in parts for spelling in spellings(part)):
        return True
    excerpts = {run for part in parts for run in _runs(part)}
    return bool(excerpts) and not excerpts.isdisjoint(_runs(text))


def _runs(text: str) -> Iterator[tuple[str, ...]]:
    words = _words(text.casefold())
    return zip(*(words[start:] for start in range(EXCERPT_WORDS)), strict=False)
