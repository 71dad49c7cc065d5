"""Cuts a large value where its content says to, so that an edit changes only the pieces near it."""

from collections.abc import Iterator, Sequence
from zlib import crc32

#: A value of a record is large from so many characters.
LARGE_CHARACTERS = 16 << 10
_LEAST_BYTES, _USUAL_BYTES, _MOST_BYTES = 768, 1280, 8192
#: A cut follows the first of these that gives short enough units. JSON spells a line break `\n`.
_SEPARATORS = b"\n", b"\\n", b'",', b". ", "。".encode(), b",", b" "


def cut(data: bytes) -> list[bytes]:
    """Return pieces of about 2 KB that join to give `data`.

    Whether a piece ends after a line depends on that line's checksum, and on the piece's size.
    """
    pieces, start, end = [], 0, 0
    for length, checksum in _units(data, _SEPARATORS):
        end += length
        size = end - start
        if size >= _MOST_BYTES or (size >= _LEAST_BYTES and checksum % _USUAL_BYTES < length):
            pieces.append(data[start:end])
            start = end
    return [*pieces, data[start:]] if start < len(data) else pieces


def _units(data: bytes, separators: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    """Yield the length and checksum of each line, or of each smaller unit of a long line."""
    if not separators:
        for at in range(0, len(data), _MOST_BYTES):
            yield min(_MOST_BYTES, len(data) - at), 0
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
