"""Values, diffs and times as HTML. All that comes from evidence is escaped here."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from markupsafe import Markup, escape

from whowrote.queries.presenting.display import safe
from whowrote.queries.presenting.excerpts import Excerpt, of_diff, of_match, spelt

BLOCK_CHARACTERS = 20_000
DIFF_LINE_CHARACTERS = 2000
_KINDS = {"+": "added", "-": "removed", " ": "kept"}


def excerpt(value: Any, limit: int = 160, around: str = "") -> Markup:
    """Return one line of a value. With `around`, the part that holds that text, marked."""
    return _marked(of_match(spelt(value), around, limit))


def _marked(part: Excerpt) -> Markup:
    marked = Markup("<mark>{}</mark>").format(_line(part.marked)) if part.marked else ""
    text = _line(part.before) + marked + _line(part.after)
    return "…" * bool(part.skipped) + text + "…" * bool(part.left)


def _line(text: str) -> Markup:
    return escape(safe(text.replace("\n", " ")))


def block(value: Any, limit: int = BLOCK_CHARACTERS) -> Markup:
    """Return a value with its lines kept, for a `pre`."""
    text = spelt(value, indent=2)
    shown = escape("\n".join(map(safe, text[:limit].split("\n"))))
    if len(text) > limit:
        rest = len(text) - limit
        return shown + Markup('<span class="muted">… (+{:,} characters)</span>').format(rest)
    return shown


def diff_rows(lines: list[str]) -> Iterator[tuple[str, str, Markup]]:
    """Yield each line's kind, sign and text."""
    for sign, part in of_diff(lines, DIFF_LINE_CHARACTERS):
        if sign in _KINDS:
            yield _KINDS[sign], sign, _marked(part)
        else:
            yield "skipped", "", sign + _marked(part)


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
