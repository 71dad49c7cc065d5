"""Any `MutableMapping`: a dict, a shelf, a disk cache.

String keys are in the namespace "". Any other is in one named for its type, as `1` is not `"1"`.
"""

from ast import literal_eval
from collections import Counter
from collections.abc import Iterator, Mapping, MutableMapping, Reversible
from contextlib import suppress
from copy import deepcopy
from typing import Any, Self, cast
from uuid import UUID

from whowrote.errors import UsageError
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory
from whowrote.sdk.reads import Reading


def _plain(key: object) -> object:
    """Normalise keys that a dict treats as equal, such as `1`, `1.0` and `True`."""
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, int) or (isinstance(key, float) and key.is_integer()):
        return int(key)
    return tuple(map(_plain, key)) if isinstance(key, tuple) else key


def _record(key: object) -> tuple[str, str]:
    if type(key) is str or type(key := _plain(key)) is str:
        return "", key
    return type(key).__name__, repr(key)


class WatchedMapping(MutableMapping[Any, Any]):
    def __init__(self, inner: MutableMapping[Any, Any], name: str, shared: bool) -> None:
        self.__wrapped__ = inner
        self.__whowrote__ = Memory(name, shared=shared, access=_MappingAccess(inner), strict=False)

    def __getitem__(self, key: Any) -> Any:
        inner, reading = self.__wrapped__, self.__whowrote__.read()
        if hasattr(inner, "__missing__") and key not in inner:
            return self._default(key)
        value = inner[key]
        namespace, name = _record(key)
        if not (changed := reading.serve_all(((namespace, name, value),))[0]):
            return value
        if changed[0] is not MISSING:
            return changed[0]
        if (factory := getattr(inner, "default_factory", None)) is None:
            raise KeyError(key)
        return factory()  # it is not stored, as a read must not replace a suspended value

    def _default(self, key: Any) -> Any:
        """Handle a missing key.

        A `defaultdict` stores its default, which is recorded as a write.
        """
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
        value = reading.serve_all(((*_record(key), value),))[0].get(0, value)
        return default if value is MISSING else value

    def __setitem__(self, key: Any, value: Any) -> None:
        namespace, name = ("", key) if type(key) is str else _record(key)
        with self.__whowrote__.write(namespace, name, value):
            self.__wrapped__[key] = value

    def __delitem__(self, key: Any) -> None:
        with self.__whowrote__.delete(*_record(key)):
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

    def popitem(self, last: bool = True) -> tuple[Any, Any]:
        """`last` is as for an `OrderedDict`, with which a program evicts its oldest item."""
        is_newest = last and isinstance(self.__wrapped__, dict)
        key = next(reversed(self), MISSING) if is_newest else MISSING
        if key is MISSING:  # the inherited method gives up the first item
            return super().popitem()
        return key, self.pop(key)

    def clear(self) -> None:
        for key in list(self.__wrapped__):  # the inherited one would read every value first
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
        return key in self.__wrapped__ and not self._is_withheld(self.__whowrote__.read(), key)

    def __iter__(self) -> Iterator[Any]:
        return self._served(iter(self.__wrapped__))

    def __reversed__(self) -> Iterator[Any]:
        return self._served(reversed(cast(Reversible[Any], self.__wrapped__)))

    def _served(self, keys: Iterator[Any]) -> Iterator[Any]:
        """Return the keys whose values are not withheld, so that each can be looked up."""
        reading = self.__whowrote__.read()
        if not reading.may_withhold():
            return keys
        return (key for key in keys if not self._is_withheld(reading, key))

    def _is_withheld(self, reading: Reading, key: Any) -> bool:
        record = _record(key)
        return reading.may_withhold(*record) and reading.withholds(
            *record, self.__wrapped__.get(key, MISSING)
        )

    def __enter__(self) -> Self:
        cast(Any, self.__wrapped__).__enter__()
        return self

    def __exit__(self, *failure: object) -> Any:
        return cast(Any, self.__wrapped__).__exit__(*failure)

    def __len__(self) -> int:
        """Count all records, even withheld ones. A program may make its next key from the count."""
        return len(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        """Show the mapping, and record a read of all of it, as this may go into a prompt."""
        copied, inner = self.copy(), self.__wrapped__
        reading = self.__whowrote__.read()
        is_filtered = any(reading.may_withhold(*_record(key)) for key in inner)
        return repr(copied if is_filtered else inner)


class _MappingAccess:
    def __init__(self, inner: MutableMapping[Any, Any]) -> None:
        self._inner = inner

    def _key(self, namespace: str, name: str) -> Any:
        """Return the key that `_record` gave this name, or `MISSING`.

        Search if it cannot be parsed.
        """
        if not namespace:
            return name
        with suppress(ValueError, SyntaxError):
            key = UUID(literal_eval(name[4:])) if namespace == "UUID" else literal_eval(name)
            if _record(key) == (namespace, name):
                return key
        return next((key for key in self._inner if _record(key) == (namespace, name)), MISSING)

    def get(self, namespace: str, key: str) -> Any:
        held = self._key(namespace, key)
        return MISSING if held is MISSING else self._inner.get(held, MISSING)

    def put(self, namespace: str, key: str, value: Any, options: Mapping[str, Any]) -> None:
        if (held := self._key(namespace, key)) is MISSING:
            raise UsageError(
                f"A {namespace} key cannot be made again from its recorded name. "
                "Restore its record by hand."
            )
        self._inner[held] = value

    def delete(self, namespace: str, key: str) -> None:
        if (held := self._key(namespace, key)) is not MISSING:
            self._inner.pop(held, None)

    def records(self) -> Iterator[tuple[str, str, Any]]:
        """Yield every record. Only the keys are copied first, as a shelf may not fit in memory."""
        for key in list(self._inner):
            if (value := self._inner.get(key, MISSING)) is not MISSING:
                yield *_record(key), value


def watch(target: MutableMapping[Any, Any], name: str | None, shared: bool) -> WatchedMapping:
    if isinstance(target, Counter):
        raise UsageError(
            "A Counter cannot be watched, as its update() adds to values instead of replacing "
            "them. Watch a defaultdict(int)."
        )
    return WatchedMapping(target, name or "mapping", shared)
