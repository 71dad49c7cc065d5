"""Where batches wait, durably, while SQLite's one write lock is taken. The next writer files them.

So an acknowledgement never waits for judging. Like the write-ahead log, the spool is a part of the
ledger that is empty when nothing is running.
"""

import fcntl
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from whowrote.errors import LedgerError
from whowrote.evidence.ids import mint
from whowrote.ledger.database import Parcel
from whowrote.settings import private

_WHOLE, _PARTIAL = ".parcels", ".partial"
_decode = msgspec.msgpack.Decoder(list[Parcel]).decode


class Spool:
    """Each file is named by its time, a random id and its count of events."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def put(self, parcels: Sequence[Parcel]) -> None:
        if not self._folder.exists():
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with _opened(self._folder.parent) as parent:
                os.fsync(parent)
        size = sum(parcel.size for parcel in parcels)
        path = self._folder / f"{time.time_ns()}-{mint()}-{size}{_PARTIAL}"
        with _opened(self._folder) as folder:
            fcntl.flock(folder, fcntl.LOCK_SH)
            with open(path, "xb", opener=private) as file:
                file.write(msgspec.msgpack.encode(parcels))
                file.flush()
                os.fsync(file.fileno())
            path.rename(path.with_suffix(_WHOLE))
            os.fsync(folder)

    def size(self) -> int:
        return sum(int(path.stem.rpartition("-")[2]) for path in self._files(_WHOLE))

    @contextmanager
    def taken(self) -> Iterator[Iterator[Parcel]]:
        """Give all that waits, and remove it if the block succeeds. Hold the write lock."""
        self._sweep()
        paths = self._files(_WHOLE)
        yield (parcel for path in paths for parcel in _read(path))
        for path in paths:
            path.unlink()

    def _sweep(self) -> None:
        """Remove what a writer that failed has left: it may hold content, and was never stored."""
        if paths := self._files(_PARTIAL):
            with _opened(self._folder) as folder, suppress(BlockingIOError):
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for path in paths:
                    path.unlink(missing_ok=True)

    def _files(self, suffix: str) -> list[Path]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return [self._folder / name for name in sorted(names) if name.endswith(suffix)]


def _read(path: Path) -> list[Parcel]:
    try:
        return _decode(path.read_bytes())
    except msgspec.DecodeError as error:
        raise LedgerError(
            f"The ledger is damaged: {path} cannot be read ({error}). Move that file aside."
        ) from error


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
