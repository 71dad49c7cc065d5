"""Takes the accents off Latin letters, since people often type "Zurich" for "Zürich"."""

import re
import unicodedata
from functools import cache

#: The accented letters of most languages, and then those of Vietnamese.
_LETTERS = "".join(map(chr, (*range(0xC0, 0x250), *range(0x1E00, 0x1F00))))
_ACCENTED = re.compile(f"[{_LETTERS}]")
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
def _accented_forms(letter: str) -> str:
    """Return the lower-case letters that are this one with an accent."""
    return "".join(each for each in _LETTERS if each != letter and _bare(each) == letter)


def with_any_accents(word: str) -> str:
    """Return a pattern for a word of letters, as a regular expression."""
    return "".join(f"[{letter}{_accented_forms(letter)}]" for letter in word)
