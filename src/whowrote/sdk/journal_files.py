"""The journal on disk: one folder per producer, with a `state` file and numbered segments.

A record is a line: its CRC-32 in hex, a space, and the event as JSON. Unused and shipped space is
NUL bytes, which JSON never holds, so a reader needs no cursor and one bad record hides no other.
The producer holds a lock on `state` for as long as it lives.
"""

import os
import sys
from binascii import hexlify
from functools import partial
from io import BytesIO
from pathlib import Path
from zlib import crc32

import msgspec

from whowrote.disks import sync_to_disk
from whowrote.settings import private

STATE = "state"
SEGMENTS = "*.segment"
_STATE_BYTES = 128
_BLANK = bytes(1 << 14)


class JournalState(msgspec.Struct):
    """The number and time of the newest event that a journal has shipped or dropped.

    They are stored separately, because that event is no longer in the journal's segments.
    """

    boot: str = ""
    seq: int = 0
    time: int = 0


def boot_id() -> str:
    """Name this run of the kernel. While it lasts, no journalled page can have been lost."""
    try:
        if sys.platform == "darwin":
            return _macos_boot_id()
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def _macos_boot_id() -> str:
    import ctypes

    name, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
    ask = ctypes.CDLL(None).sysctlbyname
    has_failed = ask(b"kern.bootsessionuuid", name, ctypes.byref(size), None, ctypes.c_size_t(0))
    return "" if has_failed else name.value.decode()


def write_state(descriptor: int, state: JournalState) -> None:
    os.pwrite(descriptor, msgspec.json.encode(state).ljust(_STATE_BYTES), 0)


def read_state(descriptor: int) -> JournalState:
    try:
        return msgspec.json.decode(os.pread(descriptor, _STATE_BYTES, 0), type=JournalState)
    except ValueError:
        return JournalState()


def frame(body: bytes) -> bytes:
    return b"".join((hexlify(crc32(body).to_bytes(4)), b" ", body, b"\n"))


def read_segment(path: Path) -> bytes:
    """Read a segment without its blank blocks, which are most of a live producer's segment."""
    with path.open("rb", buffering=0) as file:
        blocks = iter(partial(file.read, len(_BLANK)), b"")
        return b"".join(block for block in blocks if block != _BLANK)


def unframe(data: bytes) -> tuple[list[bytes], int]:
    """Return the bodies of the whole records in a segment, and how many others there are."""
    bodies, torn = [], 0
    for line in BytesIO(data.strip(b"\0")):
        record = line.lstrip(b"\0")
        body = record[9:].removesuffix(b"\n")
        if record[:9] == hexlify(crc32(body).to_bytes(4)) + b" ":
            bodies.append(body)
        elif record not in (b"", b"\n"):
            torn += 1
    return bodies, torn


def create_private(path: Path) -> int:
    return private(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync_to_disk(descriptor)
    finally:
        os.close(descriptor)
