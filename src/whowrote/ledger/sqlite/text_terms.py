"""How a text and a needle are cut up, so that the needle's pieces are among the text's.

A text is cut into runs. A run is either a word, which the index holds whole, or anything else,
such as a number, an id or a script without spaces, which it holds as grams. The index has no
positions, so a *seam* stands for two neighbouring runs: the end of one, and the start of the next.
Changing any of this makes the index of an existing ledger wrong.
"""

import re
from collections.abc import Iterator
from itertools import filterfalse, pairwise
from string import ascii_letters, digits, punctuation

from whowrote.rules.accents import unaccented
from whowrote.rules.pasted import Needle

#: Alphabets up to Arabic. Every part of a word is a word too.
is_word = re.compile(r"[A-Za-z\x80-\u07ff]{1,24}").fullmatch
# Three ASCII characters say about as much as two of any other kind.
_grams = re.compile(r"(?=([\0-\x7f]{3}|[^\0-\x7f].|.[^\0-\x7f]))").findall
_latin_runs = re.compile(r"[A-Za-z0-9\xc0-\u024f]+").findall
_AT_ONCE = 10_000
_SEAM_CHARACTERS = 3


def _keeping(kept: bytes) -> bytes:
    return bytes(byte if byte in kept else ord(" ") for byte in range(256))


_LETTERS = _keeping((ascii_letters + digits).encode() + bytes(range(128, 256)))
_SIGNS = _keeping((punctuation + digits).encode())  # for the likes of 10.0.0.1 and c++


def _blanked(text: str, table: bytes) -> str:
    return text.encode().translate(table).decode()


def _is_telling(signs: str) -> bool:
    """Say whether a run of signs and digits is worth indexing.

    A lone sign is in most texts, and digits alone are indexed with the letters.
    """
    return len(signs) > 1 and not signs.isdigit()


def runs(text: str) -> set[str]:
    """Return a text's runs.

    Latin words are also given bare: without accents, and without curly quotes or other scripts
    around them. That is how `why` looks them up.
    """
    found = set(_blanked(text, _LETTERS).split())
    if not text.isascii():
        found.update(_latin_runs(unaccented(" ".join(filterfalse(str.isascii, found)))))
    found.update(filter(_is_telling, set(_blanked(text, _SIGNS).split())))
    return found


def seams(text: str) -> set[str]:
    return _seams(_blanked(text, _LETTERS).split())


def seams_of_needle(needle: str) -> set[str]:
    """Return a needle's seams.

    A short piece at either end gives none, as it may be part of a run.
    """
    blanked = _blanked(needle, _LETTERS)
    found = blanked.split()
    if found and not blanked[0].isspace() and len(found[0]) < _SEAM_CHARACTERS:
        del found[0]
    if found and not blanked[-1].isspace() and len(found[-1]) < _SEAM_CHARACTERS:
        del found[-1]
    return _seams(found)


def _seams(in_order: list[str]) -> set[str]:
    size = _SEAM_CHARACTERS
    return {f"{first[-size:]}_{second[:size]}" for first, second in pairwise(in_order)}


def padded(run: str) -> str:
    return f" {run} "


def fragments(needle: str) -> Iterator[str]:
    """Yield what must be part of some padded run of any text that holds the needle."""
    # White space may come or go between two signs, so those are taken one piece at a time.
    for text, table in [(needle, _LETTERS), *((each, _SIGNS) for each in Needle(needle).pieces)]:
        for before, run, after in re.findall(r"(\s?)(\S+)(?=(\s?))", _blanked(text, table)):
            if table is _LETTERS or _is_telling(run):
                yield " " * len(before) + run + " " * len(after)


def grams(fragment: str) -> set[str]:
    found = set()
    for at in range(0, len(fragment), _AT_ONCE):  # a run can be megabytes long
        found.update(_grams(fragment, at, at + _AT_ONCE + 2))
    return found
