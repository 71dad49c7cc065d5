"""Removes what is suspended from the values that stores return."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from whowrote.evidence.content import Capture, json_of, try_canonical
from whowrote.evidence.events import Content
from whowrote.evidence.ids import NAMESPACE_WIDTH, namespace_id, record_id
from whowrote.evidence.suspensions import Marks, SuspensionList, hint_of, mark_of
from whowrote.sdk.access import MISSING

_REMEMBERED_BYTES, _ENTRY_BYTES = 32 << 20, 300

#: A store, a namespace and a key. With no key, it stands for every record of the namespace.
Place = tuple[str, str, str | None]
Marked = list[tuple[str, Marks]]
#: What is kept of a value, as JSON so that each reader gets a copy, and the positions of the rest.
Cut = tuple[str | None, tuple[int, ...]]


class Filtered(NamedTuple):
    """What a reader gets in place of a value."""

    value: Any  # `MISSING` if it gets nothing
    positions: tuple[int, ...] = ()  # of the statements that were taken out


_NOTHING = Filtered(MISSING)


class Withholding:
    def __init__(self, listed: SuspensionList) -> None:
        self.listed = listed
        #: A record is on the list only if `hint_of` its key is one of these.
        self.hints = frozenset(marks.hint for marks in listed.records.values())
        # Cutting a long document into statements is slow, so each value is cut only once.
        self._known: dict[tuple[Place, bytes, bool], Cut | None] = {}
        self._known_bytes = 0

    @cached_property
    def _by_namespace(self) -> dict[str, Marked]:
        grouped: dict[str, Marked] = {}
        for record, marks in self.listed.records.items():
            grouped.setdefault(record[:NAMESPACE_WIDTH], []).append((record, marks))
        return grouped

    def marked(self, store: str, namespace: str, key: str | None) -> Marked:
        """Return a record's id and marks in a list, which is empty if nothing in it is suspended.

        With no key, list every such record of the namespace.
        """
        if key is None:
            return self._by_namespace.get(namespace_id(store, namespace), [])
        if hint_of(key) not in self.hints:
            return []
        record = record_id(store, namespace, key)
        return [(record, marks)] if (marks := self.listed.records.get(record)) else []

    def filter(
        self, place: Place, value: Any, capture: Capture, partial: bool = False
    ) -> Filtered | None:
        """Return what a reader gets in place of a record's value, or None if it is unchanged."""
        if (encoded := try_canonical(value)) is None:
            return None  # a value that cannot be encoded has no digest, so it cannot be suspended
        if (found := self._known.get((place, encoded, partial), MISSING)) is MISSING:
            if not (marked := self.marked(*place)):
                return None
            if _is_marked_whole(marked, (capture.digest(encoded), capture.alias(encoded)), partial):
                found = None, ()
            else:
                found = _cut(marked, _data_of(value, encoded))
            self._known_bytes += 2 * len(encoded) + _ENTRY_BYTES
            if self._known_bytes > _REMEMBERED_BYTES:
                self._known, self._known_bytes = {}, 0
            self._known[place, encoded, partial] = found
        if found is None:
            return None
        if found[0] is None:
            return _NOTHING
        try:
            kept = json.loads(found[0])
            if type(value) is not str or type(kept) is not str:
                kept = _shaped(value, _data_of(value, encoded), kept)
        except Exception:  # the value's own code ran, or its type cannot be made again
            return _NOTHING
        return Filtered(kept, found[1])


def _is_marked_whole(marked: Marked, digests: tuple[str, str], partial: bool) -> bool:
    """Say whether a value is suspended whole.

    With content off, only whole values are marked, so a partial read is withheld too: it may be
    part of one.
    """
    return any(
        (partial and marks.values and not marks.statements)
        or any(mark_of(record, each) in marks.values for each in digests if each)
        for record, marks in marked
    )


def _data_of(value: Any, encoded: bytes) -> Any:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    return json_of(Content(json=encoded.decode()))


def _cut(marked: Marked, data: Any) -> Cut | None:
    """Remove the suspended statements from a value. Return None if it holds none."""
    if not any(marks.statements for _, marks in marked):
        return None
    from whowrote.rules.reverting import ABSENT
    from whowrote.rules.withholding import withhold

    if (cut := withhold(data, ((record, marks.statements) for record, marks in marked))) is None:
        return None
    return None if cut.kept is ABSENT else json.dumps(cut.kept), cut.positions


def _shaped(value: Any, whole: Any, kept: Any) -> Any:
    """Give what is kept the types of the value. `whole` is the value as JSON data."""
    if kept == whole:
        return value
    if isinstance(value, bytes | bytearray):
        return type(value)(_with_bytes_of(bytes(value), kept))
    if hasattr(value, "model_validate"):
        return value.model_validate(kept)
    if isinstance(value, Mapping):
        names = (name for name in value if str(name) in kept)
        return {name: _shaped(value[name], whole[str(name)], kept[str(name)]) for name in names}
    if isinstance(value, list | tuple):
        originals = {repr(data): item for item, data in zip(value, whole, strict=True)}
        if all(repr(data) in originals for data in kept):
            return type(value)(originals[repr(data)] for data in kept)
    if value == whole:
        return kept
    raise TypeError(type(value).__name__)


def _with_bytes_of(value: bytes, kept: str) -> bytes:
    """Encode what is kept of a value. A line that was not UTF-8 gets its own bytes back.

    Raise `KeyError` if such a line was cut, as its bytes are then unknown.
    """
    originals = {line.decode(errors="replace"): line for line in value.split(b"\n")}
    lines = kept.split("\n")
    return b"\n".join(originals[line] if "\ufffd" in line else line.encode() for line in lines)
