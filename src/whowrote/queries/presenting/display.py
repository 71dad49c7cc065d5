"""Results as text, for every front end. Memory content is attacker-written, and stays text."""

import json
import re
from typing import Any

import msgspec

from whowrote.evidence.content import json_of
from whowrote.evidence.events import Content
from whowrote.queries.results import How, Revision, Statement

SHORT_ID = 12
MAX_DEPTH = 100
#: Each is followed by the revision or the answer that a statement went on to.
HOW_IT_WENT: dict[How, str] = {
    "introduced": "introduced in",
    "kept": "kept in",
    "copied": "copied into",
    "merged": "merged into",
    "derived": "used for",
    "restored": "restored as",
    "reworded": "reworded as",
    "in-prompt": "in the prompt of",
    "in-view": "read before",
}
_NESTED = dict, list
# Controls, line separators, marks that reorder or hide text, and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)


def shown(content: Content | None) -> Any:
    """Return a value for a result. One nested too deeply for an encoder is given as JSON text."""
    value = json_of(content)
    if not isinstance(value, _NESTED) or content is None or content.json is None:
        return value
    level = [value] if len(content.json) > 2 * MAX_DEPTH else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inside for item in items if isinstance(item, _NESTED)]
    return content.json if level else value


def safe(text: str, limit: int | None = None) -> str:
    """Spell out each character that would act or hide, and cut the text with a count."""
    if limit is not None and len(text) > limit:
        text = f"{text[:limit]}… (+{len(text) - limit:,} characters)"
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def to_json(result: object, indent: int | None = None) -> str:
    """Return JSON in pure ASCII, so that no terminal acts on it and a lone surrogate survives."""
    return json.dumps(msgspec.to_builtins(result), indent=indent).replace("\x7f", "\\u007f")


def standing(revision: Revision) -> str:
    """Return "current", "perhaps current" or "replaced", or "" if the write left no value."""
    if revision.current is None or revision.state in ("aborted", "no-effect", "refused"):
        return ""
    return {"yes": "current", "unknown": "perhaps current", "no": "replaced"}[revision.current]


def field_name(statement: Statement) -> str:
    """Say where a statement is in its value: `7` for a line, or `notes[2].text`, or `content:7`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in statement.path)
    field = "".join(steps).removeprefix(".")
    if not field:
        return str(statement.line)
    return f"{field}:{statement.line}" if statement.line > 1 else field
