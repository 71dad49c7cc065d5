"""Works out what a call is about to do to a folder, so that its intent can be recorded first."""

from collections.abc import Callable
from typing import NamedTuple

from whowrote.integrations.files.folder import FileValue, Folder, value_of_bytes
from whowrote.sdk.access import MISSING

#: Returns what a file holds now.
Look = Callable[[str], FileValue]


class FileChanges(NamedTuple):
    """The values that some files hold now and the values that a call will give them, by key."""

    before: dict[str, FileValue]
    intended: dict[str, FileValue]

    def kept(self) -> list[str]:
        """Return the files that have a line in common with one of the intended values."""
        new = {line for value in self.intended.values() for line in _lines(value)}
        return [key for key, value in self.before.items() if not new.isdisjoint(_lines(value))]

    def keeps(self, value: FileValue, *, besides: FileValue) -> bool:
        """Say whether an intended value has a line of `value` that `besides` lacks."""
        only = set() if besides is value else set(_lines(value)).difference(_lines(besides))
        return bool(only) and any(not only.isdisjoint(_lines(e)) for e in self.intended.values())


def _lines(value: FileValue) -> list[object]:
    if isinstance(value, str):
        return [line for line in map(str.strip, value.lstrip("\ufeff").splitlines()) if line]
    return [] if value is MISSING else [value]


def _value_of(content: str | bytes) -> FileValue:
    return value_of_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def overwriting(look: Look, key: str, content: str | bytes) -> FileChanges:
    return FileChanges({key: look(key)}, {key: _value_of(content)})


def editing(look: Look, key: str, edit: Callable[[str], str]) -> FileChanges:
    old = look(key)
    return FileChanges({key: old}, {key: _value_of(edit(old)) if isinstance(old, str) else old})


def deleting(look: Look, folder: Folder, key: str) -> FileChanges:
    """Return the changes made by deleting a file or a folder."""
    before = {each: look(each) for each in folder.files(key)}
    return FileChanges(before, dict.fromkeys(before, MISSING))


def moving(look: Look, folder: Folder, source: str, target: str) -> FileChanges:
    """Return the changes made by moving a file or a folder."""
    keys = folder.files(source) if source and target and source != target else ()
    moves = {key: target + key.removeprefix(source) for key in keys}
    before = {key: look(key) for key in (*moves, *moves.values())}
    intended = {new: before[old] for old, new in moves.items()}
    return FileChanges(before, intended | dict.fromkeys(moves, MISSING))
