"""Reads a model's reply for what it gave to a tool."""

import re
from collections.abc import Iterator

from whowrote.rules.statements import Text

_NAME_KEYS, _ARGUMENT_KEYS = ("name", "tool"), ("args", "arguments", "input")
_DEPTH = 4  # a call is never nested deeper than this in a reply

#: Matches the name of a tool that exists to put a text in other words.
is_named_for_rewording = re.compile(
    "translat|deepl|locali[sz]|paraphras|rephras|reword|rewrit|summar", re.IGNORECASE
).search


def arguments_for(tool: str, reply: object) -> list[Text]:
    """Return the arguments of each call of a tool that a reply asks for."""
    return [Text.of_data(arguments) for arguments in _arguments(tool, reply, _DEPTH)]


def _arguments(tool: str, item: object, depth: int) -> Iterator[object]:
    if isinstance(item, dict):
        if any(item.get(key) == tool for key in _NAME_KEYS):
            yield from (item[key] for key in _ARGUMENT_KEYS if key in item)
            return
        item = list(item.values())
    if isinstance(item, list) and depth:
        for part in item:
            yield from _arguments(tool, part, depth - 1)
