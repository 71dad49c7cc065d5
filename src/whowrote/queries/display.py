"""Results as text, for every front end. Memory content is attacker-written, and stays text."""

import json
import re

import msgspec

SHORT_ID = 12
# Controls, line separators, marks that reorder or hide text, and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)


def safe(text: str, limit: int | None = None) -> str:
    """Spell out each character that would act or hide, and cut the text with a count."""
    if limit is not None and len(text) > limit:
        text = f"{text[:limit]}… (+{len(text) - limit:,} characters)"
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def to_json(result: object, indent: int | None = None) -> str:
    """All in ASCII, so that no terminal acts on it and a lone surrogate survives."""
    return json.dumps(msgspec.to_builtins(result), indent=indent).replace("\x7f", "\\u007f")
