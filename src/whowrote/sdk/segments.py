"""One file of a journal, which is memory-mapped while it is being filled.

An append is then in the kernel's hands at once, so it survives `kill -9`, and it makes no system
call, so it never gives up the GIL.
"""

import mmap
import os
from contextlib import suppress
from pathlib import Path

from whowrote.disks import sync_to_disk
from whowrote.sdk import journal_files as files

#: The kernel caches a file in pieces as large as the writes that made it, and syncs each whole.
_PIECE_BYTES = 1 << 16


def _mapped(path: Path, size: int, records: bytes = b"") -> mmap.mmap:
    """Make a file that starts with `records`. It appears whole or not at all."""
    draft = path.with_suffix(".new")
    try:
        with open(files.create_private(draft), "r+b") as file:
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
                files.sync_folder(self.path.parent)
            self._synced = written

    def read(self, size: int) -> bytes:
        """Return the next bytes to ship."""
        with self.path.open("rb") as file:
            return os.pread(file.fileno(), size, self.shipped)

    def wipe(self, size: int) -> None:
        """Overwrite the next bytes to ship."""
        with self.path.open("r+b") as file:
            os.pwrite(file.fileno(), bytes(size), self.shipped)
