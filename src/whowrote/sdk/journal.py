"""This process's journal: appended to by the agent, and drained by the shipper.

Segments are memory-mapped. An append is then in the kernel's hands at once, so it survives
`kill -9`, and it makes no system call, so it never gives up the GIL.
"""

import errno
import fcntl
import mmap
import os
import shutil
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

from whowrote.sdk import journal_files as files

SEGMENT_BYTES = 1 << 20


def _claim(descriptor: int, size: int) -> None:
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, 0, size)
    elif os.write(descriptor, bytes(size)) < size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class _Segment:
    __slots__ = ("map", "path", "shipped", "size", "synced", "written")

    def __init__(self, path: Path, size: int) -> None:
        self.path, self.size = path, size
        self.written = self.shipped = self.synced = 0
        try:
            with open(files.create_private(path), "r+b") as file:
                # Claim the blocks now: on a full disk, touching a sparse map is a SIGBUS.
                _claim(file.fileno(), size)
                self.map = mmap.mmap(file.fileno(), size)
        except OSError:
            path.unlink(missing_ok=True)
            raise


class Journal:
    """The caller serialises `append`. One other thread may ship, and another sync."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder = folder
        self._limit = limit
        self._segments: deque[_Segment] = deque()
        self._active: _Segment | None = None
        self._made = 0
        self._state = files.JournalState(files.boot_id())
        self._state_lock = threading.Lock()
        self._state_file: int | None = None

    def append(self, body: bytes) -> None:
        """Add one record, or raise `OSError` and add nothing."""
        record = files.frame(body)
        segment = self._active
        if segment is None or segment.written + len(record) > segment.size:
            segment = self._grow(len(record))
        # One call, as a finaliser or signal handler that emits may interrupt anything longer.
        size = segment.map.write(record)
        segment.written += size

    def _grow(self, needed: int) -> _Segment:
        if self._state_file is None:
            self._create()
        size = max(needed, min(SEGMENT_BYTES, self._limit // 4))
        waiting = sum(s.size for s in tuple(self._segments) if s.shipped < s.written)
        if waiting + size > self._limit:
            raise OSError(errno.ENOSPC, f"it has reached its limit of {self._limit} bytes")
        self._made += 1
        segment = _Segment(self.folder / f"{self._made:08}.segment", size)
        self._segments.append(segment)
        full, self._active = self._active, segment
        if full is not None:
            full.map.close()  # a map holds a descriptor, and a long outage would use them all
        return segment

    def _create(self) -> None:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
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
        self._state_file = descriptor

    def remember(self, seq: int, time: int) -> None:
        """Note an event that is in no segment, so that it is counted if this process dies."""
        with self._state_lock, suppress(OSError):
            if seq > self._state.seq:
                self._state.seq, self._state.time = seq, time
            if self._state_file is not None:
                files.write_state(self._state_file, self._state)

    def sync(self) -> None:
        for segment in tuple(self._segments):
            written = segment.written
            if written > max(segment.synced, segment.shipped):
                with suppress(FileNotFoundError), segment.path.open("rb") as file:
                    os.fsync(file.fileno())
                if not segment.synced:
                    files.sync_folder(self.folder)
                segment.synced = written

    @property
    def has_full_segment(self) -> bool:
        return len(self._segments) > 1

    def peek(self) -> bytes:
        """Return the oldest records that are not shipped: at most one segment's."""
        while self._segments:
            is_full = self.has_full_segment
            segment = self._segments[0]
            if waiting := segment.written - segment.shipped:
                with segment.path.open("rb") as file:
                    return os.pread(file.fileno(), waiting, segment.shipped)
            if not is_full:
                break
            self._segments.popleft().path.unlink(missing_ok=True)
        return b""

    def release(self, size: int) -> None:
        """Wipe what `peek` returned, so that content does not linger outside the ledger."""
        segment = self._segments[0]
        if not self.has_full_segment or segment.shipped + size < segment.written:
            with segment.path.open("r+b") as file:
                os.pwrite(file.fileno(), bytes(size), segment.shipped)
        segment.shipped += size

    def close(self, *, remove: bool = False) -> None:
        """Let go of the files. What is left in them is the next process's to take in."""
        if remove:
            shutil.rmtree(self.folder, ignore_errors=True)
        if self._active is not None:
            self._active.map.close()
        descriptor, self._state_file, self._active = self._state_file, None, None
        if descriptor is not None:
            os.close(descriptor)
