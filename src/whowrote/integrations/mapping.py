"""Any `MutableMapping`: a dict, a shelf, a disk cache. Its records are in the namespace ""."""

from ast import literal_eval
from collections import Counter
from collections.abc import Iterator, Mapping, MutableMapping, Reversible
from copy import deepcopy
from typing import Any, Self, cast
from uuid import UUID

from whowrote.errors import UsageError
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory


def _name(key: object) -> str:
    return key if type(key) is str else repr(key)


def _rebuilt(name: str, kind: str) -> Any:
    try:
        return (
            UUID(literal_eval(name.removeprefix("UUID"))) if kind == "UUID" else literal_eval(name)
        )
    except (ValueError, SyntaxError):
        raise UsageError(
            f"A {kind} key cannot be made again. Restore its record by hand."
        ) from None


class WatchedMapping(MutableMapping[Any, Any]):
    def __init__(self, inner: MutableMapping[Any, Any], name: str, shared: bool) -> None:
        self.__wrapped__ = inner
        self.__whowrote__ = Memory(name, shared=shared, access=_MappingAccess(inner))

    def __getitem__(self, key: Any) -> Any:
        inner, reading = self.__wrapped__, self.__whowrote__.read()
        if hasattr(inner, "__missing__") and key not in inner:
            return self._default(key)
        value = inner[key]
        reading.saw_all((("", _name(key), value),))
        return value

    def _default(self, key: Any) -> Any:
        """A `defaultdict` stores its default on a miss, which is a write."""
        factory = getattr(self.__wrapped__, "default_factory", None)
        if factory is None:
            return self.__wrapped__[key]
        self[key] = value = factory()
        return value

    def get(self, key: Any, default: Any = None) -> Any:
        reading = self.__whowrote__.read()
        value = self.__wrapped__.get(key, MISSING)
        if value is MISSING:
            return default
        reading.saw_all((("", _name(key), value),))
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        options = None if type(key) is str else {"key": type(key).__name__}
        with self.__whowrote__.write("", _name(key), value, options=options):
            self.__wrapped__[key] = value

    def __delitem__(self, key: Any) -> None:
        with self.__whowrote__.delete("", _name(key)):
            del self.__wrapped__[key]

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key in self:
            return self[key]
        self[key] = default
        return default

    def pop(self, key: Any, default: Any = MISSING) -> Any:
        if key in self:
            return super().pop(key)
        if default is MISSING:
            raise KeyError(key)
        return default

    def popitem(self) -> tuple[Any, Any]:
        if not isinstance(self.__wrapped__, dict) or not self:
            return super().popitem()
        key = next(reversed(self.__wrapped__))  # a dict gives up its newest item
        return key, self.pop(key)

    def clear(self) -> None:
        for key in list(self):  # the inherited one would read every value first
            del self[key]

    def copy(self) -> dict[Any, Any]:
        return dict(self.items())

    __copy__ = copy  # the usual way would give a second handle on the same records

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[Any, Any]:
        return deepcopy(self.copy(), memo)

    def __ror__(self, other: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**other, **self}

    def __or__(self, other: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**self, **other}

    def __ior__(self, other: Mapping[Any, Any]) -> Self:
        self.update(other)
        return self

    def __contains__(self, key: object) -> bool:
        return key in self.__wrapped__

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__wrapped__)

    def __reversed__(self) -> Iterator[Any]:
        return reversed(cast(Reversible[Any], self.__wrapped__))

    def __enter__(self) -> Self:
        cast(Any, self.__wrapped__).__enter__()
        return self

    def __exit__(self, *failure: object) -> Any:
        return cast(Any, self.__wrapped__).__exit__(*failure)

    def __len__(self) -> int:
        return len(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        """Formatting the mapping into a prompt reads all of it."""
        self.copy()
        return repr(self.__wrapped__)


class _MappingAccess:
    def __init__(self, inner: MutableMapping[Any, Any]) -> None:
        self._inner = inner

    def _key(self, name: str) -> Any:
        """Undo `_name`. A string key is the rule, so others are found by looking."""
        if name in self._inner or not name.startswith((*"0123456789-(", "b'", "UUID(")):
            return name
        return next((key for key in self._inner if _name(key) == name), name)

    def get(self, namespace: str, key: str) -> Any:
        return self._inner.get(self._key(key), MISSING)

    def put(self, namespace: str, key: str, value: Any, options: Mapping[str, Any]) -> None:
        held = self._key(key)
        if "key" in options and held is key:  # the record is gone, and its key was no string
            held = _rebuilt(key, options["key"])
        self._inner[held] = value

    def delete(self, namespace: str, key: str) -> None:
        self._inner.pop(self._key(key), None)

    def records(self) -> Iterator[tuple[str, str, Any]]:
        return (("", _name(key), value) for key, value in list(self._inner.items()))


def watch(target: MutableMapping[Any, Any], name: str | None, shared: bool) -> WatchedMapping:
    if isinstance(target, Counter):
        raise UsageError("A Counter adds where a mapping replaces. Watch a defaultdict(int).")
    return WatchedMapping(target, name or "mapping", shared)
