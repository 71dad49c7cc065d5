"""Where a journal's records go."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Protocol

from whowrote.errors import LedgerError, RefusedError
from whowrote.evidence.ids import mint
from whowrote.evidence.suspensions import SuspensionList
from whowrote.sdk import journal_files as files
from whowrote.sdk.cooperative import without_blocking

log = logging.getLogger("whowrote")


class Sink(Protocol):
    def deliver(self, bodies: Sequence[bytes]) -> None:
        """Return only once every event is durably stored. Delivering twice is harmless.

        `RefusedError` means that some of them never will be. Any other error is retried, after
        its `retry_after` seconds if it has that attribute.
        """

    def suspensions(self, version: str) -> SuspensionList | None:
        """Return the list of suspensions, or None if it still has that version.

        One other thread calls this, and a delivery that is stalled must not hold it up.
        """

    def idle(self) -> None:
        """Do any work that can wait until the journal is drained."""

    def close(self) -> None: ...


class Reopening:
    """A sink on a file, which is reopened if the file is deleted.

    Writes to a deleted file would succeed and be lost.

    If `path` names no file, as a server's URL does not, it is opened once.
    """

    def __init__(self, make: Callable[[], Sink], path: str) -> None:
        self._make, self._path = make, path
        self._sink = make()
        self._opened: int | None = None
        self._lock = threading.Lock()

    def _inode(self) -> int | None:
        try:
            return os.stat(self._path).st_ino
        except OSError:
            return None

    def _current(self) -> Sink:
        with self._lock:
            inode = self._inode()
            if self._opened not in (None, inode):
                self._sink.close()
                self._sink = self._make()
            self._opened = inode
            return self._sink

    def deliver(self, bodies: Sequence[bytes]) -> None:
        sink = self._current()
        without_blocking(partial(sink.deliver, bodies))
        if self._current() is not sink:
            raise LedgerError("The ledger was deleted while it was being written.")

    def suspensions(self, version: str) -> SuspensionList | None:
        return without_blocking(partial(self._current().suspensions, version))

    def idle(self) -> None:
        without_blocking(self._current().idle)

    def close(self) -> None:
        self._sink.close()


def deliver_or_set_aside(sink: Sink, bodies: Sequence[bytes], journals: Path) -> bool:
    """Deliver a batch. If it is refused for good, keep it beside the journals and return False."""
    try:
        sink.deliver(bodies)
    except RefusedError as error:
        path = journals / f"refused-{mint()}.jsonl"
        with open(files.create_private(path), "wb") as file:
            file.writelines(body + b"\n" for body in bodies)
        log.error("%d events were refused, and are set aside in %s: %s", len(bodies), path, error)
        return False
    return True
