"""The journal on disk: one folder per producer, with a `state` file and numbered segments.

A record is a line: its CRC-32 in hex, a space, and the event as JSON. Unused and shipped space is
NUL bytes, which JSON never holds, so a reader needs no cursor and one bad record hides no other.
The producer holds a lock on `state` for as long as it lives.
"""

import mmap
import os
import sys
from binascii import hexlify
from contextlib import suppress
from functools import partial
from io import BufferedRandom, BytesIO, FileIO
from pathlib import Path
from zlib import crc32

import msgspec

from whowrote.disks import sync_to_disk
from whowrote.settings import private

STATE = "state"
SEGMENTS = "*.segment"
_STATE_BYTES = 128
_BLANK = bytes(1 << 14)
#: The kernel caches a file in pieces as large as the writes that made it, and syncs each whole.
_PIECE_BYTES = 1 << 16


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


def _mapped(path: Path, size: int, records: bytes = b"") -> mmap.mmap:
    """Make a file that starts with `records`. It appears whole or not at all."""
    draft = path.with_suffix(".new")
    try:
        with BufferedRandom(FileIO(create_private(draft), "r+b")) as file:  # `open` is gone at exit
            # Writing claims the blocks: on a full disk, touching a sparse map is a SIGBUS. It also
            # brings the pages in, at less cost than a fault for each.
            file.writelines(
                bytes(min(left, _PIECE_BYTES)) for left in range(size, 0, -_PIECE_BYTES)
            )
            file.flush()
            mapped = mmap.mmap(file.fileno(), size)
        mapped.write(records)
        draft.rename(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    return mapped


class JournalSegment:
    """One file of a journal, which is memory-mapped while it is being filled.

    An append is then in the kernel's hands at once, so it survives `kill -9`, and it makes no
    system call, so it never gives up the GIL.
    """

    __slots__ = ("_end", "_synced", "map", "path", "shipped", "size")

    def __init__(self, path: Path, size: int) -> None:
        self.path, self.size = path, size
        self._end = self._synced = self.shipped = 0
        self.map = _mapped(path, size)

    @property
    def written(self) -> int:
        try:
            return self.map.tell()
        except ValueError:  # it is sealed
            return self._end

    def seal(self) -> None:
        """Close the map. It holds a descriptor, and a long outage would use them all."""
        self._end = self.written
        self.map.close()

    def restore(self) -> None:
        """Make a deleted file again, from its map."""
        old, self._end, self._synced = self.map, self.written, 0
        records = old[self.shipped : self._end].rjust(self._end, b"\0")
        self.map = _mapped(self.path, self.size, records)
        old.close()

    def sync(self) -> None:
        written = self.written
        if written > max(self._synced, self.shipped):
            with suppress(FileNotFoundError), self.path.open("rb") as file:
                sync_to_disk(file.fileno())
            if not self._synced:
                sync_folder(self.path.parent)
            self._synced = written

    def read(self, size: int) -> bytes:
        """Return the next bytes to ship."""
        with self.path.open("rb") as file:
            return os.pread(file.fileno(), size, self.shipped)

    def wipe(self, size: int) -> None:
        """Overwrite the next bytes to ship."""
        with self.path.open("r+b") as file:
            os.pwrite(file.fileno(), bytes(size), self.shipped)
