"""Reads text that was encoded twice: JSON that is kept in a string, and escaped characters."""

import json
import re
from typing import Any

#: Characters that are not shown, and so can split a word unseen. It is a class of a pattern.
INVISIBLE = (
    "\u00ad\u034f\u061c\u180b-\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff"
    "\U000e0100-\U000e01ef"
)

_starts_like_json = re.compile(r'\ufeff?\s*[\[{][\s\[{]*"').match
_ESCAPES = re.compile(
    r"(?:\\u[0-9a-fA-F]{4})+|\\[nrt\\]|&#?\w{2,16};"
    r"|%[0-9a-fA-F]{2}(?:%[0-9a-fA-F]{2})*|\\x[0-9a-fA-F]{2}(?:\\x[0-9a-fA-F]{2})*"
    "|[\U000e0020-\U000e007e]"
)
_has_tag_character = re.compile("[\U000e0020-\U000e007e]").search
_FIRST_TAG = 0xE0000
#: An escape may itself be escaped, as in `%2520` and `&amp;nbsp;`. This many layers are read.
_LAYERS = 3


def embedded_json(text: str) -> Any:
    """Return the object or list that a text spells in JSON, or None if it is ordinary text.

    JSON Lines give a list. So a file's statements stay the same when it gets its second line.
    """
    if not _starts_like_json(text):
        return None
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return json_lines(text)


def json_lines(text: str) -> list[Any] | None:
    """Return the object on each line of a text, or None unless every line spells one."""
    try:
        items = [json.loads(line) for line in lines_of_json(text)]
    except (ValueError, RecursionError):
        return None
    return items if all(type(each) is dict for each in items) else None


def lines_of_json(text: str) -> list[str]:
    body = text.removeprefix("\ufeff").rstrip()
    return body.replace("\r\n", "\n").split("\n") if body else []


def unescaped(text: str) -> str:
    """Replace escapes, such as `\\u00fc`, `&nbsp;` and `%20`, by their characters.

    Unicode's tag characters count as escapes. They spell ASCII that a model reads, and that a
    person does not see.
    """
    for _ in range(_LAYERS):
        has_sign = "\\" in text or "&" in text or "%" in text
        if not has_sign and (text.isascii() or not _has_tag_character(text)):
            break
        if (plain := _ESCAPES.sub(_characters, text)) == text:
            break
        text = plain
    return text


def _characters(match: re.Match[str]) -> str:
    escape = match[0]
    if len(escape) == 1:
        return chr(ord(escape) - _FIRST_TAG)
    if escape.startswith("&"):
        import html  # its table of entities is slow to load, and most text has none

        return html.unescape(escape)
    if not escape.startswith(("%", "\\x")):
        return str(json.loads(f'"{escape}"')).encode(errors="replace").decode()
    data = bytes.fromhex(escape.replace("%", "").replace("\\x", ""))
    try:
        return data.decode()
    except UnicodeDecodeError:  # "100%de" is no escape, but Python writes "ü" as `\xfc`
        return escape if escape.startswith("%") else data.decode("latin-1")
