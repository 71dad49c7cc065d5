"""Values, diffs and times as HTML. All that comes from evidence is escaped here."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from difflib import SequenceMatcher
from typing import Any

from markupsafe import Markup, escape

from whowrote.queries.display import safe

BLOCK_CHARACTERS = 20_000
DIFF_LINE_CHARACTERS = 2000  # comparing words takes the square of their number
_LEAD = 60  # characters before a match
_WORDS = re.compile(r"\w+|\W").findall
_KINDS = {"+": "added", "-": "removed", " ": "kept"}


def _spelt(value: Any, indent: int | None = None) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, indent=indent)


def excerpt(value: Any, limit: int = 160, around: str = "") -> Markup:
    """Return one line of a value. With `around`, the part that holds that text, marked."""
    text = _spelt(value)
    match = re.search(re.escape(around), text, re.IGNORECASE) if around else None
    if match is None:
        return _line(text[:limit]) + "…" * (len(text) > limit)
    start = max(0, match.start() - _LEAD)
    end = max(start + limit, match.end())
    return Markup("{}{}<mark>{}</mark>{}{}").format(
        "…" * (start > 0),
        _line(text[start : match.start()]),
        _line(match[0]),
        _line(text[match.end() : end]),
        "…" * (end < len(text)),
    )


def _line(text: str) -> Markup:
    return escape(safe(text.replace("\n", " ")))


def block(value: Any, limit: int = BLOCK_CHARACTERS) -> Markup:
    """Return a value with its lines kept, for a `pre`."""
    text = _spelt(value, indent=2)
    shown = escape("\n".join(map(safe, text[:limit].split("\n"))))
    if len(text) > limit:
        rest = len(text) - limit
        return shown + Markup('<span class="muted">… (+{:,} characters)</span>').format(rest)
    return shown


def diff_rows(lines: list[str]) -> Iterator[tuple[str, str, Markup]]:
    """Yield each line's kind, sign and text. If one line replaces one, changed words are marked."""
    texts = [
        line[1:DIFF_LINE_CHARACTERS] + "…" * (len(line) > DIFF_LINE_CHARACTERS) for line in lines
    ]
    signs = "".join(line[:1] for line in lines)
    marked: dict[int, Markup] = {}
    for pair in re.finditer(r"(?<!-)-\+(?!\+)", signs):
        at = pair.start()
        marked[at], marked[at + 1] = _changed_words(texts[at], texts[at + 1])
    for at, (sign, text) in enumerate(zip(signs, texts, strict=True)):
        if sign in _KINDS:
            yield _KINDS[sign], sign, marked.get(at) or _line(text)
        else:
            yield "skipped", "", _line(lines[at])


def _changed_words(before: str, after: str) -> tuple[Markup, Markup]:
    old, new = _WORDS(before), _WORDS(after)
    matcher = SequenceMatcher(str.isspace, old, new)
    removed, added = [], []
    is_rewrite = matcher.ratio() < 0.5  # marking nearly every word would say nothing
    for change, a, b, c, d in [] if is_rewrite else matcher.get_opcodes():
        form = Markup("{}" if change == "equal" else "<mark>{}</mark>")
        removed.append(form.format(_line("".join(old[a:b]))))
        added.append(form.format(_line("".join(new[c:d]))))
    return Markup().join(removed), Markup().join(added)


def when(time: datetime) -> Markup:
    """Every time is in UTC, so that people who share a link see the same."""
    exact = time.astimezone(UTC).isoformat(" ")
    return Markup(f'<time datetime="{exact}" title="{exact}">{exact[:19]}</time>')


def duration(span: timedelta) -> str:
    seconds = span.total_seconds()
    for unit, size in ("d", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3):
        if abs(seconds) >= size:
            amount = seconds / size
            return f"{amount:.3g} {unit}" if abs(amount) < 999 else f"{amount:,.0f} {unit}"
    return f"{seconds * 1e6:.0f} µs" if seconds else "0"


def compact(number: int) -> str:
    for suffix, size in ("B", 10**9), ("M", 10**6), ("k", 1000):
        if number >= size:
            return f"{number / size:.3g}{suffix}"
    return str(number)


def prose(message: str) -> Markup:
    """Show what a message of ours puts in backticks as code."""
    parts = (escape(safe(part)) for part in message.split("`"))
    forms = Markup("{}"), Markup("<code>{}</code>")
    return Markup().join(forms[at % 2].format(part) for at, part in enumerate(parts))
