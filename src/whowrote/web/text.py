"""Values, diffs and times as HTML. All that comes from evidence is escaped here."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from markupsafe import Markup, escape

from whowrote.queries.presenting.display import safe
from whowrote.queries.presenting.excerpts import Excerpt, of_diff, of_match, spelt

DIFF_LINE_CHARACTERS = 2000
_KINDS = {"+": "added", "-": "removed", " ": "kept"}
_UNCARRIED = re.compile("[\x00\ud800-\udfff]").sub


def excerpt(value: Any, limit: int = 160, around: str = "") -> Markup:
    """Return one line of a value. With `around`, the part that holds that text, marked.

    It is isolated, so that right-to-left text does not swap places with the words beside it.
    """
    return Markup("<bdi>{}</bdi>").format(_marked(of_match(spelt(value), around, limit)))


def with_words(value: Any, words: Sequence[str], limit: int = 300) -> Markup:
    """Return a one-line excerpt of a value around the first of `words`, and mark all of them."""
    part = of_match(spelt(value), words[0] if words else "", limit)
    text = part.before + part.marked + part.after
    pattern = "|".join(map(re.escape, sorted(filter(None, words), key=len, reverse=True)))
    pieces = re.split(f"({pattern})", text, flags=re.IGNORECASE) if pattern else [text]
    forms = Markup("{}"), Markup("<mark>{}</mark>")
    line = Markup().join(forms[at % 2].format(_line(piece)) for at, piece in enumerate(pieces))
    return Markup("<bdi>{}{}{}</bdi>").format("…" * bool(part.skipped), line, "…" * bool(part.left))


def gist(value: Any) -> str:
    """Return a value's leaves without their keys, for a card that has room for only a few words."""
    if isinstance(value, dict | list):
        return " · ".join(map(gist, value.values() if isinstance(value, dict) else value))
    return spelt(value)


def plain(value: Any, limit: int = 160) -> Markup:
    """Return a one-line excerpt of a value with no tags, for use in a title or an attribute."""
    return _marked(of_match(spelt(value), "", limit))


def verbatim(text: str) -> Markup:
    """Escape a form field's value, so that the form sends back exactly what was given.

    Only the characters that HTML cannot carry are replaced by visible escapes.
    """
    return escape(_UNCARRIED(lambda match: safe(match[0]), text))


def _marked(part: Excerpt) -> Markup:
    marked = Markup("<mark>{}</mark>").format(_line(part.marked)) if part.marked else ""
    text = _line(part.before) + marked + _line(part.after)
    return "…" * bool(part.skipped) + text + "…" * bool(part.left)


def _line(text: str) -> Markup:
    return escape(safe(text.replace("\r\n", " ").replace("\n", " ")))


def _lines(text: str) -> Markup:
    return escape("\n".join(map(safe, text.split("\n"))))


def block(
    value: Any, limit: int | None = None, rest: str | None = None, around: str = ""
) -> Markup:
    """Return a value as HTML for a `pre` element, with its line breaks kept.

    Where text is cut, a note says how much is missing and links to the address `rest`.
    """
    text = spelt(value, indent=2)
    part = of_match(text, around, limit or len(text))
    marked = Markup("<mark>{}</mark>").format(_lines(part.marked)) if part.marked else ""
    shown = _lines(part.before) + marked + _lines(part.after)
    return _cut(part.skipped, "earlier", rest) + shown + _cut(part.left, "more", rest)


def passage(value: Any, wanted: str, limit: int, rest: str | None = None) -> Markup:
    """Return a value as `block` does, with the passage `wanted` marked.

    If the passage is not found, as when JSON escapes it, it is shown above the value instead.
    """
    text = block(value, limit, rest, around=wanted.strip("… "))
    return (
        text if "<mark>" in text else Markup("<mark>{}</mark>\n\n{}").format(_lines(wanted), text)
    )


def _cut(characters: int, which: str, rest: str | None) -> Markup:
    if not characters:
        return Markup()
    link = Markup(' <a href="{}">Read it all</a>').format(rest) if rest else ""
    return Markup('<span class="cut">… {:,} {} characters.{}</span>').format(
        characters, which, link
    )


def diff_rows(lines: Sequence[str]) -> Iterator[tuple[str, str, Markup]]:
    """Yield each line's kind, sign and text."""
    for sign, part in of_diff(lines, DIFF_LINE_CHARACTERS):
        if sign in _KINDS:
            yield _KINDS[sign], sign, _marked(part)
        else:
            yield "skipped", "", sign + _marked(part)


def when(time: datetime) -> Markup:
    """Return a `<time>` element, in UTC so that people who share a link see the same time."""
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
    """Return one of whowrote's messages as HTML, with the parts in backticks shown as code."""
    parts = (escape(safe(part)) for part in message.split("`"))
    forms = Markup("{}"), Markup("<code>{}</code>")
    return Markup().join(forms[at % 2].format(part) for at, part in enumerate(parts))
