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
#: So many bytes at the start of a blob state its unpacked size.
HEADER_BYTES = 18


class DamagedError(LedgerError):
    """Stored bytes are not what was written."""


def unpacked_size(start: bytes) -> int:
    with suppress(zstandard.ZstdError):  # loading it reports the damage
        return max(0, zstandard.frame_content_size(start))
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
            raise DamagedError(
                f"The ledger is damaged: a stored block cannot be read ({error}). "
                "Restore it from a backup."
            ) from error
