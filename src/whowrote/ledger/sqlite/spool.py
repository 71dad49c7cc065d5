"""Where batches wait, durably, while SQLite's one write lock is taken. Judging takes them in.

So an acknowledgement never waits for judging. Like the write-ahead log, the spool is a part of the
ledger that is empty when nothing is running.
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from whowrote.disks import sync_to_disk
from whowrote.errors import LedgerError
from whowrote.evidence.ids import mint
from whowrote.ledger.database import Parcel
from whowrote.ledger.sqlite.file import LedgerFile

#: Yields the oldest parcels not yet taken, until they hold the given number of events.
Take = Callable[[float], Iterator[Parcel]]

_WHOLE, _PARTIAL = ".parcels", ".partial"
_decode = msgspec.msgpack.Decoder(list[Parcel]).decode


class Spool:
    """The spool's folder. Each file is named by its time, a random id and its count of events."""

    def __init__(self, ledger: LedgerFile) -> None:
        self._ledger, self._folder = ledger, Path(f"{ledger.path}-spool")

    def put(self, parcels: Sequence[Parcel]) -> None:
        if not self._folder.exists():
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with _opened(self._folder) as folder, _opened(self._folder.parent) as parent:
                self._ledger.share(folder, is_folder=True)
                sync_to_disk(parent)
        size = sum(parcel.size for parcel in parcels)
        path = self._folder / f"{time.time_ns()}-{mint()}-{size}{_PARTIAL}"
        with _opened(self._folder) as folder:
            fcntl.flock(folder, fcntl.LOCK_SH)
            with open(path, "xb", opener=self._ledger.open_beside) as file:
                file.write(msgspec.msgpack.encode(parcels))
                file.flush()
                sync_to_disk(file.fileno())
            path.rename(path.with_suffix(_WHOLE))
            sync_to_disk(folder)

    def size(self) -> int:
        return sum(map(_size, self._names(_WHOLE)))

    @contextmanager
    def taking(self) -> Iterator[Take]:
        """Give a function that reads spooled parcels. They are deleted only if the block succeeds.

        The caller must hold the write lock.
        """
        taken: set[str] = set()

        def take(events: float) -> Iterator[Parcel]:
            for name in self._names(_WHOLE):
                if events > 0 and name not in taken:
                    taken.add(name)
                    events -= _size(name)
                    yield from _read(self._folder / name)

        self.sweep(wait=False)
        yield take
        for name in taken:
            (self._folder / name).unlink()

    def sweep(self, *, wait: bool) -> None:
        """Delete the partial files of failed writers.

        They may hold content, and were never stored.
        """
        if names := self._names(_PARTIAL):
            with _opened(self._folder) as folder, suppress(BlockingIOError):
                fcntl.flock(folder, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                for name in names:
                    (self._folder / name).unlink(missing_ok=True)

    def _names(self, suffix: str) -> list[str]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return sorted(name for name in names if name.endswith(suffix))


def _size(name: str) -> int:
    return int(name.removesuffix(_WHOLE).rpartition("-")[2])


def _read(path: Path) -> list[Parcel]:
    try:
        return _decode(path.read_bytes())
    except msgspec.DecodeError as error:
        raise LedgerError(
            f"The ledger is damaged: {path} cannot be read ({error}). Move that file aside."
        ) from error


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
