"""Keeps this process's copy of the list of suspensions up to date.

A SQLite ledger keeps the list in a file, which reads look at a few times a second. Any other sink
is asked by a thread, and its answer is saved in the home for the next process.
"""

import math
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from whowrote.evidence.suspensions import SuspensionList, file_beside, load_list, save_list
from whowrote.sdk.blocking import brief_blocking, start
from whowrote.sdk.sink import Sink, log
from whowrote.sdk.withholding import Withholding
from whowrote.settings import Settings

FILE_SECONDS, POLL_SECONDS = 0.25, 1.0
#: A process that has just started, or was frozen, has an old list. Its first read gives the sink
#: this long to answer. No read waits after that, whether the sink is slow or down.
COLLECTOR_PATIENCE, DATABASE_PATIENCE = 0.4, 2.0
SAVED_LIST = "suspended.json"
_OLD_SECONDS = 2 * POLL_SECONDS


class ListFile:
    """A file that holds the list. It is replaced whole, so its status shows any change."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._status: tuple[int, int, int] | None = None

    def read_if_changed(self) -> SuspensionList | None:
        """Return the list, or None if the file is unchanged, missing or damaged."""
        try:
            found = os.stat(self.path)
            if (status := (found.st_ino, found.st_mtime_ns, found.st_size)) == self._status:
                return None
            self._status = status
            return load_list(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError) as error:
            log.error("The suspensions in %s cannot be read: %s", self.path, error)
            return None


class Follower:
    """Follows the list.

    Call `catch_up` before using `withholding`, once `fresh_until` has passed.
    """

    def __init__(self) -> None:
        self.withholding = Withholding(SuspensionList())
        self.fresh_until = -math.inf
        self._lock = threading.RLock()

    def catch_up(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        """Stop the background thread, if this follower has one."""

    def finish(self) -> None:
        """Stop, and save the list for the next process. This is for a process that exits now."""


class FileFollower(Follower):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._file = ListFile(path)

    def catch_up(self) -> None:
        with self._lock, brief_blocking():
            if (listed := self._file.read_if_changed()) is not None:
                self.withholding = Withholding(listed)
            self.fresh_until = time.monotonic() + FILE_SECONDS


class SinkFollower(Follower):
    def __init__(self, sink: Sink, saved: Path, patience: float) -> None:
        super().__init__()
        self._sink, self._saved, self._patience = sink, ListFile(saved), patience
        self._saved_version = ""
        self._answered, self._wake = threading.Event(), threading.Event()
        self._is_stopped = False
        self._thread = threading.Thread(target=self._follow, name="whowrote-follower", daemon=True)

    def catch_up(self) -> None:
        with self._lock, brief_blocking():
            self._answered.clear()
            if time.monotonic() <= self.fresh_until:  # another thread has done it
                return
            self.fresh_until = -math.inf
            if self._thread.ident is not None:
                self._wake.set()
            else:
                if (listed := self._saved.read_if_changed()) is not None:
                    self.withholding, self._saved_version = Withholding(listed), listed.version
                start(self._thread)
            if not self._answered.wait(self._patience):
                self.fresh_until = math.inf

    def stop(self) -> None:
        self._is_stopped = True
        self._wake.set()

    def finish(self) -> None:
        self.stop()
        if self._answered.is_set():
            self._thread.join()
            self._save()

    def _follow(self) -> None:
        is_failing = False
        while not self._is_stopped:
            if time.monotonic() < self.fresh_until:  # no read waits for a routine request
                self.fresh_until = math.inf
            try:
                if (listed := self._sink.suspensions(self.withholding.listed.version)) is not None:
                    self.withholding = Withholding(listed)
                is_failing = False
            except Exception as error:
                if not is_failing and not self._is_stopped:
                    log.warning("The last list of suspensions stays in force for now: %s", error)
                is_failing = True
            self.fresh_until = math.inf if is_failing else time.monotonic() + _OLD_SECONDS
            self._answered.set()
            if not is_failing and not self._is_stopped:
                self._save()
            self._wake.wait(POLL_SECONDS)
            self._wake.clear()

    def _save(self) -> None:
        """Save the list unless the file already has it.

        The file is checked each time, because a slower process may have saved an older list.
        """
        listed = self.withholding.listed
        if (saved := self._saved.read_if_changed()) is not None:
            self._saved_version = saved.version
        if self._saved_version != listed.version or (
            listed.version and not self._saved.path.exists()
        ):
            with suppress(OSError):  # the journal reports a home that cannot be written
                save_list(listed, self._saved.path)


def follower_for(settings: Settings, sink: Sink) -> Follower:
    saved = Path(settings.home, SAVED_LIST)
    if settings.endpoint:
        return SinkFollower(sink, saved, COLLECTOR_PATIENCE)
    if settings.ledger_url.startswith("postgres"):
        return SinkFollower(sink, saved, DATABASE_PATIENCE)
    return FileFollower(file_beside(settings.ledger_url.removeprefix("sqlite:///")))
