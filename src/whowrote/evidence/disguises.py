"""Reads text whose words a literal search would miss: they are escaped, or cut into short lines."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise, starmap

from whowrote.evidence.escapes import INVISIBLE, unescaped

#: Accents that stand alone, ligatures, and wide or mathematical letters and digits.
_ODD_LETTERS = (
    "\u0300-\u036f\ufb00-\ufb06\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d7ff"
)
_has_odd_character = re.compile(f"[{INVISIBLE}{_ODD_LETTERS}\U000e0020-\U000e007e]").search
_without_invisible = re.compile(f"[{INVISIBLE}]").sub
_has_percent_escape = re.compile("%[0-9a-fA-F]{2}").search
_has_entity = re.compile(r"&#?\w{2,16};").search
#: A query string has a plus sign for each space.
_is_form_encoded = re.compile(r'\+[^\s+"]+\+\w').search
#: Three or more lines in a row, each too short to be sure to hold a run. Lines of JSON are not.
_SHORT_LINES = re.compile(r'^(?:[^\n"{}]{1,32}\n){2,}[^\n"{}]{1,32}$', re.MULTILINE)
_has_short_line = re.compile(r"\n[^\n]{1,32}\n").search
_MARGIN = re.compile(r"^[ \t]*(?:[>#|]|//)[ \t>#|]*|\r$", re.MULTILINE)


def may_be_disguised(text: str) -> bool:
    """Say quickly whether a text has an escape or an odd character."""
    return bool(
        "\\" in text
        or ("%" in text and _has_percent_escape(text))
        or ("&" in text and _has_entity(text))
        or ("+" in text and _is_form_encoded(text))
        or (not text.isascii() and _has_odd_character(text))
    )


def undisguised(line: str) -> str:
    """Return a line with its escapes read, and its odd characters made plain."""
    if "+" in line and _is_form_encoded(line):
        line = line.replace("+", " ")
    if (line := unescaped(line)).isascii() or not _has_odd_character(line):
        return line
    return unicodedata.normalize("NFKC", _without_invisible("", line))


def plain_readings(texts: Iterable[str]) -> Iterator[str]:
    """Yield in plain each part of some texts that is disguised."""
    for text in texts:
        if may_be_disguised(text):
            yield from _plain_stretches(text.split("\n"))
        for lines in _short_lines(text):
            if (bare := _bare(lines)) != lines:  # a search ignores line breaks anyway
                yield bare
            yield from _unbroken(bare)


def rejoined(text: str) -> Iterator[str]:
    """Yield each stretch of very short lines as one line, in each way that it may read."""
    for lines in _short_lines(text):
        yield (bare := _bare(lines)).replace("\n", " ")
        yield from _unbroken(bare)


def _short_lines(text: str) -> list[str]:
    return _SHORT_LINES.findall(text) if _has_short_line(text) else []


def _bare(lines: str) -> str:
    """Take away a margin such as "> ", and mend the words that a hyphen breaks."""
    return _MARGIN.sub("", lines).replace("-\n", "")


def _unbroken(stretch: str) -> Iterator[str]:
    """Yield as one line each run of lines that were cut at one width, even inside words."""
    lines, at = stretch.split("\n"), 0
    for _, group in groupby(lines, len):
        start, at = at, at + len([*group])
        cut = lines[start : at + 1]  # with the shorter last line
        if at - start > 1 and 2 * sum(starmap(_starts_an_item, pairwise(cut))) < len(cut) - 1:
            yield "".join(cut)


def _starts_an_item(before: str, line: str) -> bool:
    """Say whether a line looks like the next item of a list, whose items may all be as long."""
    return line[:2] == before[:2] or (before[-1:].islower() and line[:1].isupper())


def _plain_stretches(lines: list[str]) -> Iterator[str]:
    """Yield each disguised line in plain, with its neighbours, as a phrase may run on into them."""
    plain = [undisguised(line) for line in lines]
    changed = (at for at, line in enumerate(lines) if line != plain[at])
    wanted = {near for at in changed for near in (at - 1, at, at + 1) if 0 <= near < len(lines)}
    yield from (plain[at] for at in sorted(wanted))
