"""Reads text that was encoded twice: JSON that is kept in a string, and escaped characters."""

import html
import json
import re
from typing import Any

_starts_like_json = re.compile(r'\ufeff?\s*[\[{][\s\[{]*"').match
_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\[nrt\\]|&#?\w{2,8};")


def embedded_json(text: str) -> Any:
    """Return the object or list that a text spells in JSON, or None if it is ordinary text."""
    if not _starts_like_json(text):
        return None
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return None


def unescaped(text: str) -> str:
    """Replace the escapes of JSON and HTML, such as `\\u00fc` and `&nbsp;`, by their characters."""
    return _ESCAPES.sub(_character, text) if "\\" in text or "&" in text else text


def _character(escape: re.Match[str]) -> str:
    if escape[0].startswith("&"):
        return html.unescape(escape[0])
    return str(json.loads(f'"{escape[0]}"')).encode(errors="replace").decode()
