"""Chooses the part of a long text to show. Poison is seldom at the start of one."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from whowrote.rules.alignment import hunks
from whowrote.rules.pasted import Needle

Mark = tuple[int, int]  # where a marked part starts and ends

LEAD = 60  # characters kept before the part that matters
_TOKENS = re.compile(r"\w{1,30}|\W").findall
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
    return _cut(text, *((query and Needle(query).span_in(text)) or (0, 0)), limit)


def of_diff(lines: Sequence[str], limit: int) -> Iterator[tuple[str, Excerpt]]:
    """Yield each diff line's sign and text. Where a line replaces another, mark what differs.

    A long line whose changes do not fit in one excerpt is given in several, so that none is hidden.
    """
    signs = "".join(line[:1] or " " for line in lines)
    texts = [line[1:] for line in lines]
    marks: dict[int, list[Mark]] = {}
    for run in _REPLACED(signs):
        for old, new in zip(range(*run.span(1)), range(*run.span(2)), strict=False):
            marks[old], marks[new] = _changes(texts[old], texts[new], limit)
    for at, text in enumerate(texts):
        for start, end in marks.get(at) or [(0, 0)]:
            yield signs[at], _cut(text, start, end, limit)


def _changes(old: str, new: str, limit: int) -> tuple[list[Mark], list[Mark]]:
    """Return what to mark in each of two lines, word by word."""
    before, after = _TOKENS(old), _TOKENS(new)
    in_old, in_new = ([0, *accumulate(map(len, tokens))] for tokens in (before, after))
    found = hunks(before, after)
    marks = (
        _joined([(in_old[h.old.start], in_old[h.old.stop]) for h in found], len(old), limit),
        _joined([(in_new[h.new.start], in_new[h.new.stop]) for h in found], len(new), limit),
    )
    is_whole = marks == ([(0, len(old))], [(0, len(new))])  # marking it all would say nothing
    return ([], []) if is_whole else marks


def _joined(marks: list[Mark], length: int, limit: int) -> list[Mark]:
    """Join the marks that one excerpt can show together."""
    reach = length if length <= limit else limit - min(LEAD, limit // 2)
    joined: list[Mark] = []
    for start, end in marks:
        if joined and end - joined[-1][0] <= reach:
            joined[-1] = joined[-1][0], end
        else:
            joined.append((start, end))
    return joined


def _cut(text: str, start: int, end: int, limit: int) -> Excerpt:
    first = 0 if len(text) <= limit else max(start - min(LEAD, limit // 2), 0)
    last = min(first + limit, len(text))
    end = min(end, last)
    return Excerpt(text[first:start], text[start:end], text[end:last], first, len(text) - last)
