"""The private folder in which Claude Code's events wait, with the file changes seen at each.

A note is one line of JSON. Notes hold tools' results, so they are deleted when the turn ends.
"""

import fcntl
import json
import os
import time
from collections.abc import Callable, Container

from whowrote_hook.claude_files import Places
from whowrote_hook.disk import list_files, read_file

HOOKS = "hook"
NOTES = "notes.jsonl"
_SCANNED, _LOG = "scanned.json", "hook.log"
_LOCK_SECONDS, _LOG_BYTES = 2.0, 1 << 20
#: A file that changed this recently could change again and keep its time stamp, so it is reread.
_SETTLING_NS = 20_000_000


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def make_home(home: str) -> str:
    """Make the home, private and ignored by git, and return the hook's folder in it."""
    if not os.path.isdir(folder := os.path.join(home, HOOKS)):
        os.makedirs(home, 0o700, exist_ok=True)
        if not os.path.exists(ignore := os.path.join(home, ".gitignore")):
            with open(ignore, "w") as file:
                file.write("*\n")
        os.makedirs(folder, 0o700, exist_ok=True)
    return folder


def open_log(home: str) -> int:
    """Open the hook's log for appending. It starts afresh once it is large."""
    path = os.path.join(make_home(home), _LOG)
    is_full = os.path.exists(path) and os.path.getsize(path) > _LOG_BYTES
    return _private(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_TRUNC * is_full)


class Notebook:
    """The notes of a home. Use it in a `with` block, which holds its lock.

    Projects that share a home share its notes, because they also share some files.
    """

    def __init__(self, home: str) -> None:
        self._home, self.folder = os.path.realpath(home), make_home(home)

    def __enter__(self) -> "Notebook":
        self._lock = os.open(self.folder, os.O_RDONLY)
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return self
            except BlockingIOError:
                if time.monotonic() > deadline:
                    os.close(self._lock)
                    raise TimeoutError(f"another process has {self.folder} locked") from None
                time.sleep(0.002)

    def __exit__(self, *_: object) -> None:
        os.close(self._lock)

    def last_scan(self) -> tuple[Places, dict[str, dict[str, str]]]:
        """Return the places that are watched, and their files' stamps. This needs no lock."""
        try:
            with open(os.path.join(self.folder, _SCANNED), "rb") as file:
                places, stamps = json.load(file)
        except (FileNotFoundError, ValueError):
            return {}, {}
        return places, stamps

    def add(
        self,
        event: dict[str, object] | None,
        widen: Callable[[Places], Places] = dict,
        memories: Container[str] | None = None,
    ) -> None:
        """Note an event, and each file that has changed since the last note.

        `widen` adds places to watch. With `memories`, other projects' memories are not looked at.
        """
        now, path = time.time_ns(), os.path.join(self.folder, _SCANNED)
        known, before = self.last_scan()
        places = widen(known)
        wanted = {
            root: parts
            for root, parts in places.items()
            if memories is None or root in memories or "" not in parts
        }
        fresh, changes = self._scan(wanted, before, now)
        stamps = before | fresh
        if event or changes:
            note = {"time": now, "event": event, "places": places, "changes": changes}
            with open(os.path.join(self.folder, NOTES), "ab", opener=_private) as notes:
                # Start a new line, in case a hook that was killed has left half of one.
                notes.write(b"\n" + json.dumps(note).encode())
        if stamps != before or places != known:
            with open(f"{path}.draft", "w", opener=_private) as draft:
                draft.write(json.dumps([places, stamps]))
            os.replace(f"{path}.draft", path)

    def _scan(
        self, places: Places, before: dict[str, dict[str, str]], now: int
    ) -> tuple[dict[str, dict[str, str]], list[dict[str, object]]]:
        """Return a stamp for each file, and the changes. Only a file with a new stamp is read."""
        stamps: dict[str, dict[str, str]] = {}
        changes: list[dict[str, object]] = []
        taken = set()  # one folder may lie inside another, and a file belongs to the first
        for root, parts in places.items():
            old, new = before.get(root, {}), stamps.setdefault(root, {})
            for key, status in list_files(root, parts, self._home, skip_forbidden=True):
                if (path := f"{root}/{key}") in taken:
                    continue
                taken.add(path)
                stamp = f"{status.st_ctime_ns} {status.st_size} {status.st_ino}"
                new[key] = stamp if abs(now - status.st_ctime_ns) > _SETTLING_NS else ""
                if stamp != old.get(key):
                    try:
                        value = read_file(path)
                    except OSError:  # it is tried again at the next event
                        new[key] = ""
                        continue
                    change = {"root": root, "key": key, "value": value}
                    changes.append(
                        {**change, "mode": status.st_mode, "changed": status.st_ctime_ns}
                    )
            changes += ({"root": root, "key": key} for key in old if key not in new)
        return stamps, changes
