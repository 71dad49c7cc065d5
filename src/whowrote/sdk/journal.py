"""This process's journal: appended to by the agent, and drained by the shipper."""

import errno
import fcntl
import os
import shutil
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from whowrote.sdk import journal_files as files
from whowrote.sdk.blocking import brief_blocking
from whowrote.sdk.journal_files import JournalSegment

SEGMENT_BYTES = 1 << 20


class Journal:
    """The files that a process appends its events to.

    The caller serialises `append` and `restore`. One other thread may ship, and another sync.
    `prepare` is called before the folder is made: with False for the first record, and with True
    after a deletion.
    """

    def __init__(self, folder: Path, limit: int, prepare: Callable[[bool], None]) -> None:
        self.folder = folder
        self.has_lost = False  # a segment was deleted before it was shipped
        self._limit, self._prepare = limit, prepare
        self._segments: deque[JournalSegment] = deque()
        self._active: JournalSegment | None = None
        self._made = 0
        self._is_changing = False
        self._interruptions: deque[bytes] = deque()
        self._state = files.JournalState(files.boot_id())
        self._state_lock = threading.RLock()
        self._state_file: int | None = None

    def append(self, body: bytes) -> None:
        """Add one record, or raise `OSError` and add nothing."""
        record = files.frame(body)
        if (active := self._active) is not None and not self._is_changing:
            try:
                # One call, as a finaliser or signal handler that emits may interrupt anything more.
                active.map.write(record)
            except ValueError:  # it does not fit
                pass
            else:
                return
        if self._is_changing:
            self._interruptions.append(body)
        else:
            self._change(lambda: self._grow(len(record)).map.write(record))

    def _change(self, change: Callable[[], object]) -> None:
        """Run `change`, which alters the journal's files, so that no append can interrupt it.

        A finaliser or signal handler that emits meanwhile has its record held until afterwards. If
        the change fails, those records wait for the next one.
        """
        try:
            self._is_changing = True
            change()
        finally:
            self._is_changing = False
        with suppress(OSError):  # the record is then a hole in the numbering, which is counted
            while self._interruptions:
                self.append(self._interruptions.popleft())

    @brief_blocking()
    def _grow(self, needed: int) -> JournalSegment:
        if self._state_file is None:
            self._create()
        self._restore()
        size = max(needed, min(SEGMENT_BYTES, self._limit // 4))
        if self.waiting + size > self._limit:
            raise OSError(errno.ENOSPC, f"it has reached its limit of {self._limit} bytes")
        self._made += 1
        segment = JournalSegment(self.folder / f"{self._made:08}.segment", size)
        self._segments.append(segment)
        full, self._active = self._active, segment
        if full is not None:
            full.seal()
        return segment

    @property
    def waiting(self) -> int:
        """The size of the segments that have something left to ship."""
        return sum(each.size for each in tuple(self._segments) if each.shipped < each.written)

    @property
    def is_deleted(self) -> bool:
        newest = self._active.path if self._active else self.folder / files.STATE
        return self._state_file is not None and not newest.exists()

    def restore(self) -> None:
        """Make the folder again if it was deleted, with the segment that is in use."""
        if not self._is_changing:
            self._change(self._restore)

    def _restore(self) -> None:
        if self.is_deleted:
            self._create()
            if self._active is not None:
                self._active.restore()

    def _create(self) -> None:
        self._prepare(self._state_file is not None)
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with self._state_lock:
            old, self._state_file = self._state_file, self._create_state()
            if old is not None:
                os.close(old)

    def _create_state(self) -> int:
        # Lock it under another name first, or a neighbour could take this producer for dead.
        draft = self.folder / "state.new"
        draft.unlink(missing_ok=True)
        descriptor = files.create_private(draft)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            files.write_state(descriptor, self._state)
            draft.rename(self.folder / files.STATE)
            files.sync_folder(self.folder.parent)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def remember(self, seq: int, time: int) -> None:
        """Note an event that is in no segment, so that it is counted if this process dies."""
        with self._state_lock, suppress(OSError):
            if seq > self._state.seq:
                self._state.seq, self._state.time = seq, time
            if self._state_file is not None:
                files.write_state(self._state_file, self._state)

    def sync(self) -> None:
        """Sync the segments. Errors are ignored, as the next append will report a failing disk."""
        with suppress(OSError):
            for segment in tuple(self._segments):
                segment.sync()

    @property
    def has_full_segment(self) -> bool:
        return len(self._segments) > 1

    def peek(self) -> bytes:
        """Return the oldest records that are not shipped: at most one segment's."""
        while self._segments:
            is_full = self.has_full_segment
            segment = self._segments[0]
            if waiting := segment.written - segment.shipped:
                try:
                    return segment.read(waiting)
                except FileNotFoundError:
                    self.has_lost |= is_full  # the one in use can still be restored
            if not is_full:
                break
            self._segments.popleft().path.unlink(missing_ok=True)
        return b""

    def release(self, size: int) -> None:
        """Wipe what `peek` returned, so that content does not linger outside the ledger."""
        segment = self._segments[0]
        if not self.has_full_segment or segment.shipped + size < segment.written:
            segment.wipe(size)
        segment.shipped += size

    def close(self, *, remove: bool = False) -> None:
        """Let go of the files. What is left in them is the next process's to take in."""
        if remove:
            shutil.rmtree(self.folder, ignore_errors=True)
        if self._active is not None:
            self._active.seal()
        descriptor, self._state_file, self._active = self._state_file, None, None
        if descriptor is not None:
            os.close(descriptor)
