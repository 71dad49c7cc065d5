"""Chooses the part of a long text to show. Poison is seldom at the start of one."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

LEAD = 60  # characters kept before the part that matters
_WORD = re.compile(r"\w{0,30}").match
_REPLACED = re.compile(r"(?<!-)(-+)(\++)").finditer


class Excerpt(NamedTuple):
    before: str
    marked: str
    after: str
    skipped: int  # characters before it
    left: int  # and after it


def spelt(value: Any, indent: int | None = None) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, indent=indent)


def of_match(text: str, query: str, limit: int) -> Excerpt:
    """Mark the query in the text. If it is not there, give the text's start."""
    match = re.search(re.escape(query), text, re.IGNORECASE)
    return _cut(text, *(match.span() if match else (0, 0)), limit)


def of_diff(lines: Sequence[str], limit: int) -> Iterator[tuple[str, Excerpt]]:
    """Yield each line's sign and text. Where one replaces another, mark what differs."""
    signs = "".join(line[:1] or " " for line in lines)
    texts = [line[1:] for line in lines]
    changes: dict[int, tuple[int, int]] = {}
    for run in _REPLACED(signs):
        for old, new in zip(range(*run.span(1)), range(*run.span(2)), strict=False):
            head = _shared(texts[old], texts[new])
            tail = _shared(texts[old][head:][::-1], texts[new][head:][::-1])
            if head or tail:  # marking a whole line would say nothing
                changes |= {at: (head, len(texts[at]) - tail) for at in (old, new)}
    for at, text in enumerate(texts):
        start, end = changes.get(at, (0, 0))
        yield signs[at], _cut(text, start, end, limit)


def _shared(one: str, other: str) -> int:
    """Return how long a start two texts share, but for a word that goes on to differ."""
    length = sum(takewhile(bool, map(eq, one, other)))
    goes_on = any(text[length : length + 1].isalnum() for text in (one, other))
    word = _WORD(one[:length][::-1]) if goes_on else None
    return length - (word.end() if word else 0)


def _cut(text: str, start: int, end: int, limit: int) -> Excerpt:
    first = 0 if len(text) <= limit else max(start - min(LEAD, limit // 2), 0)
    last = min(first + limit, len(text))
    end = min(end, last)
    return Excerpt(text[first:start], text[start:end], text[end:last], first, len(text) - last)
