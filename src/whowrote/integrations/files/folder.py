"""Reads and writes the files of one folder, and never leaves it. This records nothing."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from whowrote.disks import sync_to_disk
from whowrote.errors import UsageError
from whowrote.evidence.content import Fingerprint
from whowrote.evidence.ids import mint
from whowrote.sdk.access import MISSING, FullRecord, Missing
from whowrote_hook import disk

#: A file as it is recorded: its exact text, or the digest of one that is binary or too large.
FileValue: TypeAlias = str | Fingerprint | Missing


def recorded_form(read: str | tuple[str, int] | list[Any] | None) -> FileValue:
    """Convert a result of `disk.read_file` to the file's text, a `Fingerprint` or `MISSING`."""
    if read is None or isinstance(read, str):
        return MISSING if read is None else read
    sha256, size = read
    return Fingerprint(sha256, "oversized" if size > disk.MAX_FILE_BYTES else "binary")


def value_of_bytes(data: bytes) -> FileValue:
    return recorded_form(disk.text_or_digest(data))


class Folder:
    """An `Access` whose keys are relative paths. `parts` are the files and folders to list."""

    lists_every_namespace = True

    def __init__(self, root: str, home: str, parts: Iterable[str] = ("",)) -> None:
        self.root, self.parts = os.path.realpath(root), tuple(parts)
        self._home = os.path.realpath(home)

    def key_of(self, path: object) -> str:
        """Return the one name that a file has in the store, however it is spelled or linked to."""
        text = os.fspath(path) if isinstance(path, os.PathLike) else path
        if not isinstance(text, str) or "\0" in text:
            raise UsageError(f"A file is named by a path such as 'notes/a.md', not by {path!r}.")
        if (key := disk.key_within(self.root, text)) is None:
            raise UsageError(
                f"The path {text!r} leads outside the folder {self.root}, so it is refused. Use a "
                "path inside the folder, with no link that leaves it."
            )
        return key

    def path_of(self, key: str) -> str:
        return os.path.join(self.root, self.key_of(key))

    def files(self, under: str | None = None) -> Iterator[str]:
        parts = self.parts if under is None else [under]
        return (key for key, _ in disk.list_files(self.root, parts, self._home))

    def lists(self, key: str) -> bool:
        parts = (disk.key_within(self.root, part) for part in self.parts)
        return any(part in ("", key) or (part and key.startswith(f"{part}/")) for part in parts)

    def value(self, key: str) -> FileValue:
        return recorded_form(disk.read_file(self.path_of(key)))

    def options_of(self, key: str) -> dict[str, int]:
        """Return what is needed to bring the file back after it has been deleted."""
        try:
            return {"mode": stat.S_IMODE(os.stat(self.path_of(key)).st_mode)}
        except (FileNotFoundError, NotADirectoryError):
            return {}

    def write(self, key: str, data: bytes, mode: int | None = None) -> None:
        """Replace a file in one step. It keeps its mode and owner; `mode` is for a new file."""
        path = self.path_of(key)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            old = os.stat(path)
        except FileNotFoundError:
            old = None
        mode = stat.S_IMODE(old.st_mode) if old else mode
        draft = os.path.join(os.path.dirname(path), f".{mint()}{disk.DRAFT_SUFFIX}")
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(draft, flags, 0o666 if mode is None else 0o600)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                if old and os.geteuid() == 0:  # an operator's undo must not lock the agent out
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                if mode is not None:
                    os.fchmod(descriptor, mode)
                sync_to_disk(descriptor)
            os.replace(draft, path)
        except BaseException:
            os.unlink(draft)
            raise

    def _require_root(self) -> None:
        if not os.path.isdir(self.root):
            raise UsageError(
                f"The folder {self.root} is missing, which does not prove that its files are gone. "
                "Put it back, or run this on the machine that has it."
            )

    def get(self, namespace: str, key: str) -> FileValue:
        self._require_root()
        return self.value(key)

    def put(self, namespace: str, key: str, value: Any, options: Mapping[str, Any]) -> None:
        if not isinstance(value, str):
            raise UsageError("Only text can be written back to a file. Restore this one by hand.")
        mode = options.get("mode")
        self.write(key, value.encode(), mode & 0o777 if isinstance(mode, int) else None)

    def delete(self, namespace: str, key: str) -> None:
        os.unlink(self.path_of(key))

    def swap(
        self, namespace: str, key: str, expected: Any, value: Any, options: Mapping[str, Any]
    ) -> bool:
        """Write a file only if it holds `expected`. The caller must hold the folder's lock."""
        if self.get(namespace, key) != expected:
            return False
        if value is MISSING:
            self.delete(namespace, key)
        else:
            self.put(namespace, key, value, options)
        return True

    def records(self) -> Iterator[tuple[str, str, FileValue]]:
        return (record[:3] for record in self.full_records())

    def full_records(self) -> Iterator[FullRecord]:
        for key in self.files():
            if (value := self.value(key)) is not MISSING:
                yield FullRecord("", key, value, self.options_of(key))
