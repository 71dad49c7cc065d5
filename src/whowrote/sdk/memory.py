"""A named store whose reads and writes are recorded. Every integration is built on it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from whowrote.errors import UsageError
from whowrote.evidence.events import Intent
from whowrote.sdk import producer
from whowrote.sdk.access import MISSING, Access
from whowrote.sdk.process import process
from whowrote.sdk.reads import Reading, Sighting
from whowrote.sdk.transcripts import Transcripts
from whowrote.sdk.writes import WriteAttempt

_watched: WeakValueDictionary[int, object] = WeakValueDictionary()


class Memory:
    """Records a store's reads and writes by hand. `whowrote.memory(name)` makes one.

    `shared` says that tenants may read each other's records. `copies` names places that hold the
    content out of sight. `access` lets `undo`, `erase` and `doctor` reach the store.
    `transcripts` lets `undo` and `erase` reach the conversations that turns name in `in_session`.

    By default, a write with no turn is refused. An adapter passes `strict=False`, so that the
    write goes through as a finding. `init(strict=...)` overrides either.
    """

    def __init__(
        self,
        name: str,
        *,
        shared: bool = False,
        copies: Iterable[str] = (),
        access: Access | None = None,
        transcripts: Iterable[Transcripts] = (),
        strict: bool = True,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise UsageError(
                "A store's name must be a non-empty string, as in whowrote.memory('notes')."
            )
        self.name, self.shared, self.access = name, bool(shared), access
        self.transcripts = tuple(transcripts)
        self._is_strict = bool(strict)
        self.name_copies(*copies)
        remember_watched(self)

    def __repr__(self) -> str:
        return f"<Memory {self.name!r}>"

    def name_copies(self, *copies: str) -> None:
        known = producer.stores.get(self.name)
        producer.stores[self.name] = tuple(sorted({*(known or ()), *map(str, copies)}))
        if known is None and (started := process.started):
            started.announce(self.name)

    def read(self) -> Reading:
        return Reading(self.name, self.shared)

    def write(
        self,
        namespace: str,
        key: str,
        value: object,
        *,
        derived_from: Iterable[Sighting | None] | None = None,
        idempotency_key: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> WriteAttempt:
        """Wrap the call that stores `value`. `options` are kept for `Access.put`, as JSON data."""
        operation: Any = "delete" if value is MISSING else "put"
        intent = Intent("", 0, 0, "", "", "", 0, self.name, str(namespace), str(key), operation)
        if idempotency_key is not None:
            intent.idempotency_key = str(idempotency_key)
        if options:
            intent.options = msgspec.to_builtins(dict(options), str_keys=True, enc_hook=repr)
        parents = None if derived_from is None else _sightings(derived_from)
        return WriteAttempt(intent, value, parents, self._is_strict)

    def delete(
        self,
        namespace: str,
        key: str,
        *,
        derived_from: Iterable[Sighting | None] | None = None,
        idempotency_key: str | None = None,
    ) -> WriteAttempt:
        """Wrap the call that deletes a record."""
        return self.write(
            namespace, key, MISSING, derived_from=derived_from, idempotency_key=idempotency_key
        )


def _sightings(derived_from: Iterable[Sighting | None]) -> list[Sighting]:
    given = [derived_from] if isinstance(derived_from, Sighting) else list(derived_from)
    if not all(parent is None or isinstance(parent, Sighting) for parent in given):
        raise UsageError("derived_from takes what read.saw() returned, as in derived_from=[seen].")
    return [parent for parent in given if parent is not None]


def remember_watched(watched: object) -> None:
    with suppress(TypeError):  # it takes no weak reference, and so only its `Memory` is known
        _watched[id(watched)] = watched


def everything_watched() -> list[object]:
    """Return each `Memory`, and each result of `watch`, that the program still holds."""
    return list(_watched.values())


def memory_of(watched: object) -> Memory | None:
    """Return the `Memory` behind a watched store, which keeps it as `__whowrote__`."""
    found = watched if isinstance(watched, Memory) else getattr(watched, "__whowrote__", None)
    return found if isinstance(found, Memory) else None


def parts_of(watched: object) -> list[object]:
    """Return the stores of an object that only routes calls to them, or else the object itself."""
    return list(getattr(watched, "__dict__", {}).get("__whowrote_parts__", [watched]))
