"""What is known of each memory and instruction file, at one point of a replay."""

from typing import NamedTuple

from whowrote.hook.excerpts import spellings_of
from whowrote.integrations.common.folder_names import default_name
from whowrote.integrations.files.register import FolderPlace, Register
from whowrote.settings import Settings

#: A shorter line of a tool's result may match a file's by chance.
_QUOTED_WORDS = 4


class FileRecord(NamedTuple):
    root: str
    key: str


class FileRecords:
    """The files' digests and places. `marks` has each file's line checksums, by folder and key."""

    def __init__(self, settings: Settings, marks: dict[str, dict[str, set[int]]]) -> None:
        self._settings, self._marks = settings, marks
        self._places: dict[str, FolderPlace] = {}
        self._digests: dict[FileRecord, str | None] = {}  # those that the registers lack so far
        self._registers: dict[FolderPlace, Register] = {}

    def add_places(self, places: dict[str, list[str]]) -> None:
        for root, parts in places.items():
            if root not in self._places or self._places[root].parts != tuple(parts):
                name = default_name(self._settings, root)
                self._places[root] = FolderPlace(name, root, tuple(parts))

    @property
    def stores(self) -> list[str]:
        return [place.store for place in self._places.values()]

    def store(self, root: str) -> str:
        return self._places[root].store

    def _register(self, root: str) -> Register:
        if (place := self._places[root]) not in self._registers:
            self._registers[place] = Register(self._settings, place)
        return self._registers[place]

    def at(self, path: str | None) -> FileRecord | None:
        """Return the record of the file with this real path, if it is one."""
        for root, keys in self._marks.items():
            if path and path.startswith(f"{root}/") and (key := path[len(root) + 1 :]) in keys:
                return FileRecord(root, key)
        return None

    def digest(self, record: FileRecord) -> str | None:
        if record in self._digests:
            return self._digests[record]
        return self._register(record.root).digest(record.key)

    def marks(self, record: FileRecord) -> set[int] | None:
        return self._marks.get(record.root, {}).get(record.key)

    def update(self, record: FileRecord, digest: str | None, marks: set[int]) -> None:
        if digest != self.digest(record):
            self._digests[record] = digest
        self._marks.setdefault(record.root, {})[record.key] = marks
        if digest is None:
            del self._marks[record.root][record.key]

    def quoted_in(self, text: str) -> tuple[list[FileRecord], str]:
        """Return the files that a tool's result quotes, and the result without those lines."""
        lines = [
            (
                line,
                spellings_of(line)
                if len(line.split()) >= _QUOTED_WORDS or not line.isascii()
                else set(),
            )
            for line in text.splitlines()
        ]
        printed = {mark for _, marks in lines for mark in marks}
        quoted = {
            FileRecord(root, key): marks & printed
            for root, files in self._marks.items()
            for key, marks in files.items()
            if not marks.isdisjoint(printed)
        }
        known = {mark for marks in quoted.values() for mark in marks}
        return list(quoted), "\n".join(line for line, marks in lines if known.isdisjoint(marks))

    def save(self) -> None:
        """Update the folders' registers. Call this once the evidence is safe in its journal."""
        for root in self._places:
            self._register(root)
        for (root, key), digest in self._digests.items():
            self._register(root).note(key, digest)
