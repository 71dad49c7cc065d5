"""Stored structures: MessagePack, compressed with Zstandard, whose checksum shows any damage."""

import threading
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec
import zstandard

from whowrote.errors import LedgerError

T = TypeVar("T")
TIGHT = 1
QUICK = -1  # it builds no entropy tables, which are most of the time that a small value takes


class DamagedError(LedgerError):
    """Stored bytes are not what was written."""


def damaged(what: str) -> DamagedError:
    return DamagedError(
        f"The ledger is damaged: {what}. Run `whowrote verify`, or restore it from a backup."
    )


def unpacked_size(blob: bytes) -> int:
    with suppress(zstandard.ZstdError):  # loading the blob will report the damage
        return max(0, zstandard.frame_content_size(blob))
    return 0


class _Coders(threading.local):
    def __init__(self) -> None:
        self.compress = {
            level: zstandard.ZstdCompressor(level=level, write_checksum=True).compress
            for level in (TIGHT, QUICK)
        }
        self.decompress = zstandard.ZstdDecompressor().decompress


_coders = _Coders()
_encode = msgspec.msgpack.Encoder().encode


def compress(data: bytes, level: int = TIGHT) -> bytes:
    return _coders.compress[level](data)


def decompress(blob: bytes) -> bytes:
    try:
        return _coders.decompress(blob)
    except (zstandard.ZstdError, TypeError) as error:  # SQLite lets a column hold any type
        raise damaged(f"a stored block cannot be read ({error})") from error


class Plain(Generic[T]):
    """Stores a structure without compressing it."""

    def __init__(self, kind: type[T]) -> None:
        self._decode = msgspec.msgpack.Decoder(kind).decode

    def dump(self, value: T) -> bytes:
        return _encode(value)

    def load(self, data: bytes | memoryview) -> T:
        try:
            return self._decode(data)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise damaged(f"a stored block cannot be read ({error})") from error


class Blob(Generic[T]):
    def __init__(self, kind: type[T], level: int = TIGHT) -> None:
        self._level, self.decode = level, Plain(kind).load

    def dump(self, value: T) -> bytes:
        return compress(_encode(value), self._level)

    def load(self, blob: bytes) -> T:
        return self.decode(decompress(blob))
