"""Cuts a large value where its content says to, so that an edit changes only the pieces near it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from zlib import crc32

#: A record's value is large if it has at least this many characters.
LARGE_CHARACTERS = 16 << 10
_LEAST_BYTES, _USUAL_BYTES, _MOST_BYTES = 768, 1280, 8192
_FINER = 8
#: A cut follows the first of these that gives short enough units. JSON spells a line break `\n`.
_SEPARATORS = b"\n", b"\\n", b'",', b". ", "。".encode(), b",", b" "
#: With no separator, a unit ends at the end of a character, so that each piece is valid UTF-8.
_LONGEST_UNITS = re.compile(rb"(?s).{1,%d}[\x80-\xbf]*" % _MOST_BYTES).findall

_Unit = tuple[int, int]  # a length and a checksum


def cut(data: bytes) -> list[bytes]:
    """Return pieces of about 2 KB that join to give `data`.

    Most edits add to the end, and each stores the last piece anew. So the end is cut more finely.
    """
    ends, rest = _ends(0, _units(data, _SEPARATORS), _LEAST_BYTES, _USUAL_BYTES)
    ends += _ends(ends[-1] if ends else 0, rest, _LEAST_BYTES // _FINER, _USUAL_BYTES // _FINER)[0]
    return [data[start:end] for start, end in pairwise([0, *ends, len(data)]) if start < end]


def _ends(
    end: int, units: Iterable[_Unit], least: int, usual: int
) -> tuple[list[int], list[_Unit]]:
    """Group `units`, which start at the offset `end`, into pieces.

    Return the offset at which each piece ends, and the units left over after the last piece.
    Whether a piece ends after a line depends on that line's checksum, and on the piece's size.
    """
    ends, rest, start = [], [], end
    for unit in units:
        length, checksum = unit
        rest.append(unit)
        size = (end := end + length) - start
        if size >= _MOST_BYTES or (size >= least and checksum % usual < length):
            ends.append(start := end)
            rest = []
    return ends, rest


def _units(data: bytes, separators: Sequence[bytes]) -> Iterator[_Unit]:
    """Yield the length and checksum of each line, or of each smaller unit of a long line."""
    if not separators:
        yield from ((len(unit), 0) for unit in _LONGEST_UNITS(data))
        return
    separator, width = separators[0], len(separators[0])
    *ended, last = data.split(separator)
    for unit in ended:
        if len(unit) <= _MOST_BYTES:
            yield len(unit) + width, crc32(unit)
        else:
            yield from _units(unit + separator, separators[1:])
    if len(last) <= _MOST_BYTES:
        yield len(last), crc32(last)
    else:
        yield from _units(last, separators[1:])
