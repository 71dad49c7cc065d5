"""Takes the accents off Latin letters, since people often type "Zurich" for "Zürich"."""

import re
import unicodedata
from functools import cache

#: The first and last of the accented letters that most languages use. Vietnamese has more.
FIRST_ACCENTED, LAST_ACCENTED = "\u00c0", "\u024f"
_ACCENTED = re.compile(f"[{FIRST_ACCENTED}-{LAST_ACCENTED}\u1e00-\u1eff]")
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i"}


def unaccented(lower_case: str) -> str:
    """Return a text without its accents. Every character keeps its position."""
    if lower_case.isascii():
        return lower_case
    return _ACCENTED.sub(lambda match: _bare(match[0]), lower_case)


@cache
def _bare(letter: str) -> str:
    return _STROKED.get(letter) or unicodedata.normalize("NFD", letter)[0]


@cache
def accented_forms(letter: str) -> str:
    """Return the lower-case letters that are this one with an accent."""
    codes = (*range(ord(FIRST_ACCENTED), ord(LAST_ACCENTED) + 1), *range(0x1E00, 0x1F00))
    return "".join(each for each in map(chr, codes) if each != letter and _bare(each) == letter)


def with_any_accents(word: str) -> str:
    """Return a pattern for a word of letters, as both a regular expression and a GLOB."""
    return "".join(f"[{letter}{accented_forms(letter)}]" for letter in word)
