"""Stored structures: MessagePack, compressed with Zstandard, whose checksum shows any damage."""

import threading
from typing import Generic, TypeVar

import msgspec
import zstandard

from whowrote.errors import LedgerError

T = TypeVar("T")
TIGHT = 1
QUICK = -1  # it builds no entropy tables, which are most of the time that a small value takes


class _Coders(threading.local):
    def __init__(self) -> None:
        self.compress = {
            level: zstandard.ZstdCompressor(level=level, write_checksum=True).compress
            for level in (TIGHT, QUICK)
        }
        self.decompress = zstandard.ZstdDecompressor().decompress


_coders = _Coders()
_encode = msgspec.msgpack.Encoder().encode


class Blob(Generic[T]):
    def __init__(self, kind: type[T], level: int = TIGHT) -> None:
        self._level = level
        self._decode = msgspec.msgpack.Decoder(kind).decode

    def dump(self, value: T) -> bytes:
        return _coders.compress[self._level](_encode(value))

    def load(self, data: bytes) -> T:
        try:
            return self._decode(_coders.decompress(data))
        except (zstandard.ZstdError, msgspec.DecodeError) as error:
            raise LedgerError(
                f"The ledger is damaged: a stored block cannot be read ({error}). "
                "Restore it from a backup."
            ) from error
