"""The stand-in for a mapping, which records each value that goes in or comes out."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterator, MutableMapping
from copy import deepcopy
from typing import Any, Self

from whowrote.integrations.common.proxy import Proxy
from whowrote.integrations.mapping.records import MappingAccess, record_of
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory
from whowrote.sdk.reads import Reading

#: The dicts whose methods run no code of the application's, and are each one step to other threads.
BUILT_IN = dict, OrderedDict, defaultdict


class WatchedMapping(MutableMapping[Any, Any], Proxy):
    __whowrote__: Memory

    @classmethod
    def around(cls, inner: MutableMapping[Any, Any], name: str, shared: bool) -> Self:
        watched = object.__new__(cls)
        memory = Memory(name, shared=shared, access=MappingAccess(inner), strict=False)
        Proxy.__init__(watched, inner, __whowrote__=memory)
        return watched

    def __getitem__(self, key: Any) -> Any:
        inner, reading = self.__wrapped__, self.__whowrote__.read()
        if hasattr(inner, "__missing__") and key not in inner:
            return self._default(key)
        if (value := _served(reading, key, inner[key])) is not MISSING:
            return value
        if (factory := getattr(inner, "default_factory", None)) is None:
            raise KeyError(key)
        return factory()  # it is not stored, as a read must not replace a suspended value

    def _default(self, key: Any) -> Any:
        """Return the mapping's own value for a missing key. If it is stored, that is a write."""
        inner = self.__wrapped__
        if (factory := getattr(inner, "default_factory", None)) is not None:
            return self.setdefault(key, factory())
        value = inner[key]
        if key in inner:
            attempt = self.__whowrote__.write(*record_of(key), value)
            attempt.is_past = True
            with attempt:
                pass
        return value

    def get(self, key: Any, default: Any = None) -> Any:
        reading = self.__whowrote__.read()
        if (value := self.__wrapped__.get(key, MISSING)) is MISSING and type(key) is str:
            reading.saw_nothing("", key)
        value = _served(reading, key, value)
        return default if value is MISSING else value

    def __setitem__(self, key: Any, value: Any) -> None:
        namespace, name = ("", key) if type(key) is str else record_of(key)
        with self.__whowrote__.write(namespace, name, value):
            self.__wrapped__[key] = value

    def __delitem__(self, key: Any) -> None:
        with self.__whowrote__.delete(*record_of(key)):
            del self.__wrapped__[key]

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if (value := self.get(key, MISSING)) is not MISSING:
            return value
        reading = self.__whowrote__.read()
        if type(self.__wrapped__) not in BUILT_IN or self._is_withheld(reading, key):
            self[key] = default
            return default
        with self.__whowrote__.write(*record_of(key), default) as attempt:
            if (value := self.__wrapped__.setdefault(key, default)) is default:
                return default
            attempt.state = "no-effect"  # another thread has just set it
        return default if (value := _served(reading, key, value)) is MISSING else value

    def pop(self, key: Any, default: Any = MISSING) -> Any:
        if (value := self._take(key)) is not MISSING:
            return value
        if default is MISSING:
            raise KeyError(key)
        return default

    def _take(self, key: Any) -> Any:
        """Delete a record and return its value, or `MISSING`. Only one thread gets the value."""
        inner, reading = self.__wrapped__, self.__whowrote__.read()
        held = inner.get(key, MISSING)
        if (value := _served(reading, key, held)) is MISSING:
            return MISSING
        with self.__whowrote__.delete(*record_of(key)) as attempt:
            if (taken := inner.pop(key, MISSING)) is MISSING:
                attempt.state = "no-effect"
        is_same = taken is held or (taken is not MISSING and not isinstance(inner, dict))
        return value if is_same else _served(reading, key, taken)

    def clear(self) -> None:
        for key in list(self.__wrapped__):  # the inherited method would read every value first
            with self.__whowrote__.delete(*record_of(key)) as attempt:
                try:
                    del self.__wrapped__[key]
                except KeyError:  # another thread deleted it, or it expired
                    attempt.state = "no-effect"

    def copy(self) -> dict[Any, Any]:
        return dict(self.items())

    def __copy__(self) -> Any:
        return self.copy()  # the usual way would give a second handle on the same records

    def __deepcopy__(self, memo: Any) -> Any:
        return deepcopy(self.__copy__(), memo)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Stay watched in another process, where a shared mapping has the same records."""
        memory = self.__whowrote__
        return WatchedMapping.around, (self.__wrapped__, memory.name, memory.shared)

    def __ror__(self, other: Any) -> Any:
        return other | self.copy()

    def __or__(self, other: Any) -> Any:
        return self.copy() | other

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self

    def __contains__(self, key: object) -> bool:
        return key in self.__wrapped__ and not self._is_withheld(self.__whowrote__.read(), key)

    def __iter__(self) -> Iterator[Any]:
        return self._served_keys(iter(self.__wrapped__))

    def __reversed__(self) -> Iterator[Any]:
        return self._served_keys(reversed(self.__wrapped__))

    def _served_keys(self, keys: Iterator[Any]) -> Iterator[Any]:
        """Return the keys whose values are not withheld, so that each can be looked up."""
        reading = self.__whowrote__.read()
        if not reading.may_withhold():
            return keys
        return (key for key in list(keys) if not self._is_withheld(reading, key))

    def _is_withheld(self, reading: Reading, key: Any) -> bool:
        record = record_of(key)
        return reading.may_withhold(*record) and reading.withholds(
            *record, self.__wrapped__.get(key, MISSING)
        )

    def __len__(self) -> int:
        """Count all records, even withheld ones. A program may make its next key from the count."""
        return len(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # a protocol of the original would take its values unrecorded
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        """Show the mapping, and record a read of all of it, as this may go into a prompt."""
        copied, inner = self.copy(), self.__wrapped__
        reading = self.__whowrote__.read()
        is_filtered = any(reading.may_withhold(*record_of(key)) for key in list(inner))
        return repr(copied if is_filtered else inner)


def _served(reading: Reading, key: Any, value: Any) -> Any:
    """Record a value that was read, and return what the caller gets of it, or `MISSING`."""
    if value is MISSING:
        return MISSING
    namespace, name = ("", key) if type(key) is str else record_of(key)
    return reading.serve_all(((namespace, name, value),))[0].get(0, value)
