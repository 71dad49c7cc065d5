"""Where batches wait, durably, without SQLite's one write lock. Judging takes them in.

A collector always appends here, and any other process does if the lock is taken. So an
acknowledgement never waits for judging. Like the write-ahead log, the spool is a part of the ledger
that is empty when nothing is running.

| Suffix     | The file is                                                                   |
|------------|-------------------------------------------------------------------------------|
| `.partial` | Being made. Nothing in it has been acknowledged                               |
| `.growing` | A series of frames. Its maker may add more, which takes one sync and not two  |
| `.frames`  | The same, once a judge has claimed it                                         |
| `.parcels` | The content of one frame, as format 1 stored it                               |
"""

import fcntl
import os
import struct
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from whowrote.disks import sync_to_disk
from whowrote.errors import LedgerError
from whowrote.evidence.ids import mint
from whowrote.ledger.database import Parcel
from whowrote.ledger.sqlite.file import LedgerFile

#: Yields the oldest parcels not yet taken, until they hold the given number of events.
Take = Callable[[float], Iterator[Parcel]]

_PARTIAL, _GROWING, _CLAIMED, _OF_FORMAT_1 = ".partial", ".growing", ".frames", ".parcels"
_FULL_EVENTS = 500
_HEADER = struct.Struct("<II")  # a frame's length and CRC-32
_decode = msgspec.msgpack.Decoder(list[Parcel]).decode


class Spool:
    """The spool's folder. Each file is named by its time, a random id and its count of events."""

    def __init__(self, ledger: LedgerFile) -> None:
        self._ledger, self._folder = ledger, Path(f"{ledger.path}-spool")
        self._growing: dict[int, Path] = {}  # the file that each process may add to

    def put(self, parcels: Sequence[Parcel]) -> None:
        size, body = sum(parcel.size for parcel in parcels), msgspec.msgpack.encode(parcels)
        frame = _HEADER.pack(len(body), zlib.crc32(body)) + body
        # It is taken out, so that no other thread adds to it, and nobody does after a failure.
        path = self._growing.pop(os.getpid(), None)
        path = (path and self._add_to(path, frame, size)) or self._create(frame, size)
        if _size(path.name) < _FULL_EVENTS:
            self._growing[os.getpid()] = path

    def _add_to(self, path: Path, frame: bytes, size: int) -> Path | None:
        """Add a frame to a file, and return its new path, or None if it has been claimed."""
        with suppress(FileNotFoundError), _opened(self._folder) as folder:
            fcntl.flock(folder, fcntl.LOCK_SH)
            with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW), "ab") as file:
                _write(file, frame)
            # If a loss of power takes the new name back, the frame is read all the same.
            stem = path.name.rpartition("-")[0]
            return path.rename(self._folder / f"{stem}-{_size(path.name) + size}{_GROWING}")
        return None

    def _create(self, frame: bytes, size: int) -> Path:
        if not self._folder.exists():
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with _opened(self._folder) as folder, _opened(self._folder.parent) as parent:
                self._ledger.share(folder, is_folder=True)
                sync_to_disk(parent)
        path = self._folder / f"{time.time_ns()}-{mint()}-{size}{_PARTIAL}"
        with _opened(self._folder) as folder:
            fcntl.flock(folder, fcntl.LOCK_SH)
            with open(path, "xb", opener=self._ledger.open_beside) as file:
                _write(file, frame)
            path = path.rename(path.with_suffix(_GROWING))
            sync_to_disk(folder)
        return path

    def size(self) -> int:
        return sum(map(_size, self._names(_GROWING, _CLAIMED, _OF_FORMAT_1)))

    @contextmanager
    def taking(self) -> Iterator[Take]:
        """Give a function that reads spooled parcels. They are deleted only if the block succeeds.

        The caller must hold the write lock.
        """
        taken: set[str] = set()

        def take(events: float) -> Iterator[Parcel]:
            self._claim()
            for name in self._names(_CLAIMED, _OF_FORMAT_1):
                if events > 0 and name not in taken:
                    taken.add(name)
                    events -= _size(name)
                    yield from _read(self._folder / name)

        self.sweep(wait=False)
        yield take
        for name in taken:
            (self._folder / name).unlink()

    def _claim(self) -> None:
        if self._names(_GROWING):
            with _opened(self._folder) as folder:
                fcntl.flock(folder, fcntl.LOCK_EX)
                for path in map(self._folder.joinpath, self._names(_GROWING)):
                    path.rename(path.with_suffix(_CLAIMED))

    def sweep(self, *, wait: bool) -> None:
        """Delete the partial files of failed writers.

        They may hold content, and were never stored.
        """
        if names := self._names(_PARTIAL):
            with _opened(self._folder) as folder, suppress(BlockingIOError):
                fcntl.flock(folder, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                for name in names:
                    (self._folder / name).unlink(missing_ok=True)

    def _names(self, *suffixes: str) -> list[str]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return sorted(name for name in names if name.endswith(suffixes))


def _size(name: str) -> int:
    return int(name.rpartition("-")[2].partition(".")[0])


def _write(file: BinaryIO, frame: bytes) -> None:
    file.write(frame)
    file.flush()
    sync_to_disk(file.fileno())


def _read(path: Path) -> list[Parcel]:
    """Return a file's parcels. Half a frame may follow them, which was never acknowledged."""
    data, parcels = path.read_bytes(), []
    with suppress(msgspec.DecodeError):
        for body in [data] if path.suffix == _OF_FORMAT_1 else _whole_frames(data):
            parcels += _decode(body)
    if sum(parcel.size for parcel in parcels) < _size(path.name):
        raise LedgerError(f"The ledger is damaged: {path} cannot be read. Move that file aside.")
    return parcels


def _whole_frames(data: bytes) -> Iterator[bytes]:
    end = 0
    while (start := end + _HEADER.size) <= len(data):
        length, checksum = _HEADER.unpack_from(data, end)
        if zlib.crc32(body := data[start : (end := start + length)]) != checksum:
            return
        yield body


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
