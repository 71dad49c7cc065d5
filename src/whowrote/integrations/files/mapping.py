"""What `whowrote.watch(Path(...))` returns: a mapping from relative paths to text."""

import os
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

from whowrote.errors import UsageError
from whowrote.integrations.files.changes import deleting, moving, overwriting
from whowrote.integrations.files.memory import FileMemory
from whowrote.sdk.access import MISSING

FileName = str | os.PathLike[str]


class WatchedFolder(MutableMapping[FileName, Any]):
    """A folder, as a mapping from relative paths to UTF-8 text.

    A byte order mark and line endings are kept as they are. A file that is not UTF-8 text is read
    and written as bytes.
    """

    def __init__(self, memory: FileMemory) -> None:
        self.__whowrote__ = self._memory = memory
        self._folder = memory.folder

    def __getitem__(self, path: FileName) -> Any:
        key = self._folder.key_of(path)
        with self._memory.lock():
            value = self._memory.deliver(key, self._memory.look(key))
            if value is MISSING:
                raise KeyError(path)
            if isinstance(value, str):
                return value
            data = Path(self._folder.path_of(key)).read_bytes()
        try:
            return data if b"\0" in data else data.decode()
        except UnicodeDecodeError:
            return data

    def __setitem__(self, path: FileName, content: str | bytes) -> None:
        key = self._folder.key_of(path)
        if not isinstance(content, str | bytes):
            raise TypeError(f"A file holds text or bytes, not {type(content).__name__}.")
        if not key or os.path.isdir(self._folder.path_of(key)):
            raise UsageError(f"{os.fspath(path)!r} is a folder. Name a file inside it.")
        data, memory = content.encode() if isinstance(content, str) else content, self._memory
        with memory.lock(), memory.changing(overwriting(memory.look, key, data)):
            self._folder.write(key, data)

    def __delitem__(self, path: FileName) -> None:
        key, memory = self._folder.key_of(path), self._memory
        if os.path.islink(link := os.path.join(self._folder.root, path)):
            os.unlink(link)  # the file that it names stays
            return
        with memory.lock():
            if memory.look(key) is MISSING:
                raise KeyError(path)
            with memory.changing(deleting(memory.look, self._folder, key)):
                self._folder.delete("", key)

    def rename(self, old: FileName, new: FileName) -> None:
        """Move a file or a folder. Its lines keep their authors. An existing file is replaced."""
        source, target = self._folder.key_of(old), self._folder.key_of(new)
        with self._memory.lock():
            if not source or not os.path.exists(self._folder.path_of(source)):
                raise KeyError(old)
            with self._memory.changing(moving(self._memory.look, self._folder, source, target)):
                os.makedirs(os.path.dirname(self._folder.path_of(target)), exist_ok=True)
                os.replace(self._folder.path_of(source), self._folder.path_of(target))

    def clear(self) -> None:
        for key in list(self._folder.files()):  # the inherited one would read every file first
            del self[key]

    def __contains__(self, path: object) -> bool:
        key = self._folder.key_of(path)
        return os.path.isfile(self._folder.path_of(key)) and not self._is_withheld(key)

    def __iter__(self) -> Iterator[str]:
        """Yield the keys, without files that are suspended whole, so that each can be looked up."""
        return (key for key in self._folder.files() if not self._is_withheld(key))

    def _is_withheld(self, key: str) -> bool:
        reading = self._memory.read()
        return reading.may_withhold("", key) and reading.withholds("", key, self._folder.value(key))

    def __len__(self) -> int:
        return len(list(self._folder.files()))

    def __repr__(self) -> str:
        return f"<WatchedFolder {self._folder.root}>"
