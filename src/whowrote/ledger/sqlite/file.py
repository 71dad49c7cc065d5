"""The ledger's file, and those beside it, which follow the rules of SQLite's own `-wal`."""

import os
import stat
from contextlib import suppress

from whowrote.errors import LedgerError
from whowrote.settings import private


class LedgerFile:
    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)  # every way to it must lead to one lock and one spool
        self._inode: int | None = None

    def remember(self) -> None:
        """Call it once the file is open."""
        self._inode = self._inode or os.stat(self.path).st_ino

    def require_in_place(self) -> None:
        """SQLite would go on committing to a file that nobody can open any more."""
        with suppress(FileNotFoundError):
            if self._inode is None or self._inode == os.stat(self.path).st_ino:
                return
        raise LedgerError(
            f"The ledger {self.path} was deleted or replaced while it was open. "
            "Restart this process."
        )

    def open_beside(self, path: str, flags: int) -> int:
        """An `opener` that shares the file, if it creates it."""
        try:
            descriptor = private(path, flags | os.O_EXCL)
        except FileExistsError:
            return private(path, flags)
        self.share(descriptor)
        return descriptor

    def share(self, descriptor: int, *, is_folder: bool = False) -> None:
        """Let in whom the ledger lets in, or one command under `sudo` would lock its owner out."""
        with suppress(OSError):  # then it stays private
            ledger = os.stat(self.path)
            mode = stat.S_IMODE(ledger.st_mode) & 0o666 | 0o600
            os.fchown(descriptor, ledger.st_uid if os.geteuid() == 0 else -1, ledger.st_gid)
            os.fchmod(descriptor, mode | (mode & 0o444) >> 2 if is_folder else mode)
