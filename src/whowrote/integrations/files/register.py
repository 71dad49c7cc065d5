"""What the home remembers of each watched folder: where it is, and its files' last digests.

The digests tell a change made outside from one that was recorded. The folder's place lets `undo`
find it. That is never taken from the ledger, where anyone who may send evidence could put a path.
"""

import asyncio
import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from whowrote.evidence.ids import derive, mint
from whowrote.integrations.common.folder_names import project_of, short_path
from whowrote.settings import Settings, create_home, private

#: A writer that has waited this long for a folder's lock goes on without it.
LOCK_SECONDS = 10.0
_PAUSE_SECONDS = 0.001
_DESCRIPTION, _FORMER_KEYS = "folder.json", "former-keys.json"


class FolderPlace(NamedTuple):
    store: str
    root: str
    parts: tuple[str, ...] = ("",)


def _registers(settings: Settings) -> Path:
    """Return the folder of registers for this ledger. Each ledger has recorded its own values."""
    ledger = settings.endpoint or settings.ledger
    return Path(settings.home, "folders", derive(ledger) if ledger else "local")


def known_places(settings: Settings) -> list[FolderPlace]:
    """Return every folder that was watched with this home."""
    places = (_described_in(path, settings) for path in _registers(settings).glob("*"))
    return sorted(filter(None, places))


def _described_in(register: Path, settings: Settings) -> FolderPlace | None:
    try:
        store, root, parts = msgspec.json.decode((register / _DESCRIPTION).read_bytes())
    except (OSError, ValueError):
        return None
    return FolderPlace(store, os.path.normpath(project_of(settings) / root), tuple(parts))


class Register:
    """The last recorded digest of each file in a folder, kept in small files in the home.

    If the home is unwritable, it remembers nothing.
    """

    def __init__(self, settings: Settings, place: FolderPlace) -> None:
        self.settings, self._place = settings, place
        self._root = short_path(settings, place.root)
        self._path = _registers(settings) / derive(f"{place.store}\0{self._root}")
        self._describe()

    def _describe(self) -> None:
        with suppress(OSError):
            known = _described_in(self._path, self.settings)
            parts = tuple(sorted({*self._place.parts, *(known.parts if known else ())}))
            if known is None or known.parts != parts:
                create_home(self.settings)
                self._path.mkdir(parents=True, exist_ok=True)
                self._save(
                    _DESCRIPTION, msgspec.json.encode([self._place.store, self._root, parts])
                )

    def _save(self, name: str, data: bytes) -> None:
        draft = os.path.join(self._path, f"draft-{mint()}")
        with open(draft, "wb", opener=private) as file:
            file.write(data)
        os.replace(draft, os.path.join(self._path, name))

    def _load(self, name: str) -> tuple[str, str] | None:
        try:
            with open(os.path.join(self._path, name), "rb") as file:
                digest, _, key = file.read().partition(b" ")
        except OSError:
            return None
        return (os.fsdecode(key), digest.decode(errors="replace")) if key else None

    def digest(self, key: str) -> str | None:
        """Return the digest of the file's last recorded value, or None if it has none now."""
        entry = self._load(f"key-{derive(key)}")
        return entry[1] if entry else None

    def key_with(self, digest: str) -> str | None:
        """Return the file that was last recorded with this value, if it has not changed since."""
        entry = self._load(f"value-{derive(digest)}")
        return entry[0] if entry else None

    def keys(self) -> Iterator[str]:
        entries = (self._load(path.name) for path in self._path.glob("key-*"))
        return (entry[0] for entry in entries if entry)

    def note(self, key: str, digest: str | None) -> None:
        """Remember what was recorded for a file. Nothing is kept of its earlier values."""
        with suppress(OSError):
            if (old := self.digest(key)) and self.key_with(old) == key:
                os.unlink(self._path / f"value-{derive(old)}")
            if digest is None:
                if key in (former := self.former_keys()):
                    self.note_former_keys({new: it for new, it in former.items() if new != key})
                os.unlink(self._path / f"key-{derive(key)}")
                return
            for name in f"key-{derive(key)}", f"value-{derive(digest)}":
                self._save(name, f"{digest} ".encode() + os.fsencode(key))

    def former_keys(self) -> dict[str, list[str]]:
        """Return the earlier keys of the files that were renamed while they were suspended."""
        try:
            return dict(json.loads((self._path / _FORMER_KEYS).read_bytes()))
        except (OSError, ValueError):
            return {}

    def note_former_keys(self, former: dict[str, list[str]]) -> None:
        with suppress(OSError):
            self._save(_FORMER_KEYS, json.dumps(former).encode())

    def lock(self) -> "FolderLock":
        if not os.path.isdir(self._path):  # the home was deleted
            self._describe()
        return FolderLock(self._path)


class FolderLock:
    """A lock on a folder. It stops one writer mistaking another's write for an outside change."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def _pauses(self) -> Iterator[float]:
        with suppress(OSError):  # with no register there is nothing to guard
            self._descriptor = os.open(self._path, os.O_RDONLY)
            deadline = time.monotonic() + LOCK_SECONDS
            while time.monotonic() < deadline:
                try:
                    return fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    yield _PAUSE_SECONDS

    def acquire(self) -> None:
        for seconds in self._pauses():
            time.sleep(seconds)

    async def acquire_later(self) -> None:
        for seconds in self._pauses():
            await asyncio.sleep(seconds)

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):  # a child that was forked meanwhile must not keep the lock
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def __enter__(self) -> Self:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
