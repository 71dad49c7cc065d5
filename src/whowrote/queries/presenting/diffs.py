"""How one value differs from another."""

import difflib
import json

from whowrote.evidence.events import Content
from whowrote.queries.presenting.display import shown

DIFF_LINES = 1000  # comparing more could take the square of their number


def _lines(content: Content | None) -> list[str]:
    if content is None or content.json is None:
        return []
    value = shown(content)
    text = value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
    return text.split("\n")


def diff(old: Content | None, new: Content | None) -> list[str]:
    """Return lines that start with `-`, `+`, a space, or `@@` where some are skipped."""
    if new is not None and new.json is None:
        return []  # it was not kept, which is not the same as empty
    before, after = _lines(old), _lines(new)
    if max(len(before), len(after)) > DIFF_LINES:
        return [f"@@ {len(before)} lines became {len(after)}: too many to compare @@"]
    if max(len(before), len(after)) == 1 and before != after:  # most values, and much quicker
        return [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    return list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:]
