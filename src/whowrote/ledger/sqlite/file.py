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
        """Note the file's inode, for `require_in_place`. Call this once the file is open."""
        self._inode = self._inode or os.stat(self.path).st_ino

    def require_in_place(self) -> None:
        """Raise if the file was deleted or replaced: SQLite would go on writing the old one."""
        with suppress(FileNotFoundError):
            if self._inode is None or self._inode == os.stat(self.path).st_ino:
                return
        raise LedgerError(
            f"The ledger {self.path} was deleted or replaced while it was open. "
            "Restart this process."
        )

    def open_beside(self, path: str, flags: int) -> int:
        """Open a file beside the ledger, as an `opener`.

        A new file gets the ledger's permissions.
        """
        try:
            descriptor = private(path, flags | os.O_EXCL)
        except FileExistsError:
            return private(path, flags)
        self.share(descriptor)
        return descriptor

    def share(self, descriptor: int, *, is_folder: bool = False) -> None:
        """Give a file the ledger's owner and mode, so that `sudo` cannot lock the owner out."""
        with suppress(OSError):  # then it stays private
            ledger = os.stat(self.path)
            mode = stat.S_IMODE(ledger.st_mode) & 0o666 | 0o600
            os.fchown(descriptor, ledger.st_uid if os.geteuid() == 0 else -1, ledger.st_gid)
            os.fchmod(descriptor, mode | (mode & 0o444) >> 2 if is_folder else mode)
