"""Makes a file's contents survive a loss of power."""

import fcntl
import os
from contextlib import suppress


def sync_to_disk(descriptor: int) -> None:
    """Write an open file's data through to the disk.

    On macOS `fsync` stops at the drive's own cache, and only `F_FULLFSYNC` empties that cache.
    """
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        with suppress(OSError):  # some file systems, such as network ones, do not support it
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)
