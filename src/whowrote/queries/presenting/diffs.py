"""How one value differs from another."""

import json
import re
from typing import Any

from whowrote.evidence.events import Content
from whowrote.queries.presenting.display import shown
from whowrote.rules.alignment import hunks

# JSON is also cut after each line break inside a string, so a document in a field has lines.
_JSON_LINES = re.compile(r"(?=.)(?:[^\\\n]+|\\[^n])*(?:\\n)?").findall


def _lines(value: Any) -> list[str]:
    if isinstance(value, str):
        return value.split("\n")
    return _JSON_LINES(json.dumps(value, indent=1, ensure_ascii=False))


def diff(old: Content | None, new: Content | None) -> list[str]:
    """Return lines that start with `-`, `+`, a space, or `@@` where some are skipped."""
    if new is not None and new.json is None:
        return []  # it was not kept, which is not the same as empty
    before = _lines(shown(old)) if old and old.json is not None else []
    after = _lines(shown(new)) if new else []
    lines: list[str] = []
    done = 0  # this many of the old lines are done
    changes = hunks(before, after)
    for hunk, following in zip(changes, [*changes[1:], None], strict=False):
        start = max(hunk.old.start - 1, done)
        if start > done and lines:
            lines.append(f"@@ line {hunk.new.start} @@")
        lines += (f" {line}" for line in before[start : hunk.old.start])
        lines += (f"-{before[at]}" for at in hunk.old)
        lines += (f"+{after[at]}" for at in hunk.new)
        done = min(hunk.old.stop + 1, following.old.start if following else len(before))
        lines += (f" {line}" for line in before[hunk.old.stop : done])
    return lines
