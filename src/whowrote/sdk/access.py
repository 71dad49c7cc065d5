"""How `undo`, `erase` and `doctor` reach a live store. These calls leave no evidence."""

import enum
from collections.abc import Iterable, Mapping
from typing import Any, Final, NamedTuple, Protocol, runtime_checkable


class Missing(enum.Enum):
    MISSING = enum.auto()


#: No value at all, which is not the same as a stored `None`.
MISSING: Final = Missing.MISSING


class Access(Protocol):
    """A store's own API. Values are in the form that its reads and writes are recorded in."""

    def get(self, namespace: str, key: str) -> Any:
        """Return the record's value, even if the store hides it, as it may an expired one.

        Return `MISSING` only if the store answered that it has no such record. Otherwise raise.
        """

    def put(self, namespace: str, key: str, value: Any, options: Mapping[str, Any]) -> object:
        """Store a value, with the `options` that were recorded when it was first written.

        Return the version token that reads of it will give, or None if the store has none.
        """

    def delete(self, namespace: str, key: str) -> None: ...

    def records(self) -> Iterable[tuple[str, str, Any]]:
        """Yield the namespace, key and value of every record. Raise if some cannot be listed."""


class FullRecord(NamedTuple):
    namespace: str
    key: str
    value: Any
    options: Mapping[str, Any] | None = None  # what `put` needs to restore it, such as a vector
    version: str | None = None  # the token that a read of it gives


@runtime_checkable
class FullListing(Protocol):
    """An optional part of `Access`, by which `adopt` gets records' options and versions."""

    @property
    def lists_every_namespace(self) -> bool:
        """Whether this object lists the whole store.

        It does not if other objects with the same store name hold other parts of the store.
        """

    def full_records(self) -> Iterable[FullRecord]: ...


@runtime_checkable
class Purging(Protocol):
    """An optional part of `Access` or `Transcripts`, for files that keep deleted content."""

    def purge(self) -> None:
        """Wipe deleted content from the files. An erasure calls this last."""


@runtime_checkable
class ConditionalAccess(Protocol):
    """An optional part of `Access`, for a store that can compare and write in one step."""

    def swap(
        self, namespace: str, key: str, expected: Any, value: Any, options: Mapping[str, Any]
    ) -> bool:
        """Write only if the record holds `expected`. Either value may be `MISSING`."""
