"""Memory in files: a folder is a store, and each file in it is a record."""

from pathlib import Path

from whowrote.integrations.files.mapping import WatchedFolder
from whowrote.integrations.files.memory import FileMemory


def watch(target: Path, name: str | None, shared: bool) -> WatchedFolder:
    return WatchedFolder(FileMemory.watching(target, name, shared))
