"""Where a journal's records go."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Protocol, TypeVar

from whowrote.errors import LedgerError, RefusedError
from whowrote.evidence.ids import mint
from whowrote.evidence.suspensions import SuspensionList
from whowrote.forks import gate
from whowrote.sdk import journal_files as files
from whowrote.sdk.blocking import without_blocking

T = TypeVar("T")
log = logging.getLogger("whowrote")


def log_once(level: int, message: str) -> None:
    """Log a message only the first time, as one line of code may cause it often."""
    if next(_times_logged(message)) == 0:  # counted first, as a log handler may cause it again
        log.log(level, message)


@lru_cache(maxsize=2048)
def _times_logged(message: str) -> Iterator[int]:
    return count()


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
    """A sink on a ledger, which is made when it is first used, and again if its file is deleted.

    Making it imports the ledger's code, which the application's own threads should not wait for.
    Writes to a deleted file would succeed and be lost. If `path` names no file, as a server's URL
    does not, the sink is made once.
    """

    def __init__(self, make: Callable[[], Sink], path: str) -> None:
        self._make, self._path = make, path
        self._sink: Sink | None = None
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
            if self._sink is None or self._opened not in (None, inode):
                self.close()
                self._sink = self._make()
            self._opened = inode
            return self._sink

    def _use(self, work: Callable[[Sink], T]) -> T:
        def before_any_fork() -> T:
            with gate.entered():
                return work(self._current())

        return without_blocking(before_any_fork)

    def deliver(self, bodies: Sequence[bytes]) -> None:
        def deliver_to(sink: Sink) -> None:
            sink.deliver(bodies)
            if self._current() is not sink:
                raise LedgerError("The ledger was deleted while it was being written.")

        self._use(deliver_to)

    def suspensions(self, version: str) -> SuspensionList | None:
        return self._use(lambda sink: sink.suspensions(version))

    def idle(self) -> None:
        self._use(lambda sink: sink.idle())

    def close(self) -> None:
        if self._sink is not None:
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
