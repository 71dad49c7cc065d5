"""Finds the parts of a value that are not words, and so could hold the poison unseen.

Such a part is base64, hex or other code, a row of numbers or symbols, or binary data. Ids, digests
and vectors of floats are not counted, as programs add them to innocent values.
"""

import base64
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from whowrote.evidence.escapes import embedded_json, unescaped
from whowrote.rules.statements import Text

#: Shorter code than this is taken for an id, unless it decodes to text.
LONG_CODE = 40
#: A row of this many whole numbers may be the bytes or the tokens of a text.
LONG_ROW = 12
#: Code changes between letters, capitals, digits and signs more often than once in this many.
_PIECE_CHARACTERS = 3.5
_DISTINCT_SYMBOLS = 8
_MOST_DECODED, _LAYERS = 1 << 16, 3
#: Code may decode to this many times its length, so that a small value cannot cost a large one.
_MOST_GROWTH = 8

_CODE = re.compile(r"[A-Za-z0-9+/_-]{16,}")
_UNSPACED = re.compile(rf"[!-~]{{{LONG_CODE},}}")
_UNBROKEN = re.compile(rf"[A-Za-z0-9+]{{{LONG_CODE}}}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d{1,4}")
_ID = re.compile(
    r"\b(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}"
    r"|[a-z]{2,12}_[A-Za-z0-9]{16,64}|\d{4}-\d\d-\d\dT[\d:.]+)\b"
)
_ROW = re.compile(rf"\b(?:[0-9a-fA-F]{{2,8}}(?:, ?|[ :])){{{LONG_ROW - 1},}}[0-9a-fA-F]{{2,8}}\b")
_SYMBOLS = re.compile(r"[^\w\x00-\x7f](?: ?[^\w\x00-\x7f]){15,}")
_BINARY = re.compile("[\x00-\x08\x0e-\x1a\ufffd]")
_BINARY_CHARACTERS = 8


class Opaque(NamedTuple):
    code: str
    plain: str = ""  # the text that it decodes to, if it does


def opaque_parts(data: object) -> list[Opaque]:
    """Return the opaque parts of JSON data, from its keys and its leaves."""
    found: dict[str, Opaque] = {}
    stack = [data]
    while stack:
        item = stack.pop()
        if isinstance(item, str) and not (embedded := embedded_json(item)):
            found |= {part.code: part for part in _parts_of(item)}
        elif isinstance(item, str):
            stack.append(embedded)
        elif isinstance(item, dict):
            stack += (*item, *item.values())
        elif isinstance(item, list):
            is_row = len(item) >= LONG_ROW and all(type(each) is int for each in item)
            stack += [" ".join(f"{abs(each):02}" for each in item)] if is_row else item
    return [*found.values()]


def opaque_in(text: Text) -> list[Opaque]:
    """Return the opaque parts of a text's statements."""
    return opaque_parts([each.sentence.text for each in text.statements])


def not_among(parts: list[Opaque], known: Iterable[Opaque]) -> list[Opaque]:
    """Return the parts that are not known. `known` is only read if there is a part."""
    codes = {each.code for each in known} if parts else ()
    return [part for part in parts if part.code not in codes]


def _parts_of(text: str) -> Iterator[Opaque]:
    if len(_BINARY.findall(unescaped(text))) >= _BINARY_CHARACTERS:
        yield Opaque(text)
        return
    readable = [Opaque(code, plain) for code in _CODE.findall(text) if (plain := _decoded(code))]
    yield from readable
    read = {part.code for part in readable}
    for stretch in _UNSPACED.findall(text):
        if read.isdisjoint(_CODE.findall(stretch)) and _is_code(stretch):
            yield Opaque(stretch.strip(".,;:!?()[]<>\"'`"))
    yield from (Opaque(row, _decoded(row)) for row in _ROW.findall(text))
    yield from (Opaque(row) for row in _SYMBOLS.findall(text) if len(set(row)) >= _DISTINCT_SYMBOLS)


def _is_code(stretch: str) -> bool:
    """Say whether a stretch without spaces is code, unlike a path or a link made of words."""
    pieces = _PIECE.findall(rest := _ID.sub("", unescaped(stretch)))
    is_choppy = sum(map(len, pieces)) < _PIECE_CHARACTERS * len(pieces)
    return len(rest) >= LONG_CODE and (is_choppy or bool(_UNBROKEN.search(rest)))


def _from_base64(code: str) -> bytes:
    return base64.b64decode(code + "==", altchars=b"-_")


def _from_base32(code: str) -> bytes:
    return base64.b32decode(code + "=" * (-len(code) % 8))


def _from_hex(code: str) -> bytes:
    return bytes.fromhex(code.removeprefix("0x").replace(":", "").replace(",", ""))


def _from_decimal(code: str) -> bytes:
    return bytes(map(int, code.replace(",", " ").split()))


_DECODERS: tuple[Callable[[str], bytes], ...] = _from_decimal, _from_hex, _from_base32, _from_base64


def _decoded(code: str, layers: int = _LAYERS, limit: int = _MOST_DECODED) -> str:
    """Return the text that some code stands for, or nothing if no decoder gives text."""
    limit = min(limit, _MOST_GROWTH * len(code))
    for decode in _DECODERS:
        with suppress(ValueError):
            text = _inflated(decode(code), limit).decode()
            if "".join(text.split()).isprintable():
                is_nested = layers > 1 and _CODE.fullmatch(inner := text.rstrip("=\n"))
                return (is_nested and _decoded(inner, layers - 1, limit)) or text
    return ""


def _inflated(data: bytes, limit: int) -> bytes:
    """Undo zlib or gzip, if all of the data is in either and fits the limit.

    A part of the text is of no use, as the poison could be in the rest.
    """
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    try:
        plain = inflater.decompress(data, limit)
    except zlib.error:
        return data
    return plain if inflater.eof and not inflater.unused_data else data
