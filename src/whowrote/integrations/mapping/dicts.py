"""Makes a watched dict pass for a dict: in `isinstance`, `json`, `pickle`, Pydantic and threads.

It is not a subclass of `dict`. Code in C or Rust reads a subclass's table directly, so those reads
would go unrecorded and would include what is suspended. Such code refuses this object instead,
unless it has a hook through which `serialisers` can hand it a copy.
"""

import copy
import functools
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    MutableMapping,
    ValuesView,
)
from typing import Any, Self

from whowrote.integrations.mapping.records import record_of
from whowrote.integrations.mapping.serialisers import teach_serialisers
from whowrote.integrations.mapping.watched import BUILT_IN, WatchedMapping
from whowrote.sdk.access import MISSING

_RESULTS_IN_A_READ = 500


class WatchedDict(WatchedMapping):
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """Return a plain dict, for code such as `dataclasses.asdict` that calls `type(x)(...)`."""
        return dict(*args, **kwargs)

    @classmethod
    def around(cls, inner: MutableMapping[Any, Any], name: str, shared: bool) -> Self:
        teach_serialisers(cls)
        return super().around(inner, name, shared)

    def keys(self) -> "_Keys":
        return _Keys(self)

    def values(self) -> "_Values":
        return _Values(self)

    def items(self) -> "_Items":
        return _Items(self)

    def _pairs(self, keys: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        """Read each key's value when it is asked for.

        The keys are listed first, because `list(x.items())` on a plain dict is one step, and so
        never fails when another thread adds a key.
        """
        for key in list(keys):
            if (value := self.get(key, MISSING)) is not MISSING:
                yield key, value

    def popitem(self, last: bool = True) -> tuple[Any, Any]:
        """`last` is as for an `OrderedDict`, with which a program evicts its oldest item."""
        while True:
            keys = reversed(self) if last else iter(self)
            try:
                key = next(keys, MISSING)
            except RuntimeError:  # another thread changed the size
                continue
            if key is MISSING:
                raise KeyError("popitem(): dictionary is empty")
            if (value := self._take(key)) is not MISSING:
                return key, value

    def copy(self) -> dict[Any, Any]:
        return self._copied(type(self.__wrapped__).copy)

    def __copy__(self) -> Any:
        return self._copied(copy.copy)

    def _copied(self, duplicate: Callable[[Any], dict[Any, Any]]) -> dict[Any, Any]:
        """Return a copy that is not watched, and record a read of all that it holds."""
        reading = self.__whowrote__.read()
        copied = duplicate(self.__wrapped__)
        pairs = list(copied.items())
        for first in range(0, len(pairs), _RESULTS_IN_A_READ):
            some = pairs[first : first + _RESULTS_IN_A_READ]
            changed, _ = reading.serve_all([(*record_of(key), value) for key, value in some])
            if changed and type(copied) not in BUILT_IN:
                copied = dict(pairs)  # a subclass may pass each change on to its file
            for at, value in changed.items():
                if value is MISSING:
                    del copied[some[at][0]]
                else:
                    copied[some[at][0]] = value
        return copied

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle a copy, which can be loaded without whowrote."""
        copied = self.__copy__()
        if type(copied) is dict:
            return dict, (), None, None, iter(copied.items())
        return copy.copy, (copied,)

    @property
    def __pydantic_serializer__(self) -> Any:
        return _pydantic_serializer()


class _Keys(KeysView[Any]):
    _mapping: WatchedDict

    def __iter__(self) -> Iterator[Any]:
        return iter(self._mapping)

    def __reversed__(self) -> Iterator[Any]:
        return reversed(self._mapping)

    def __repr__(self) -> str:
        return f"dict_keys({list(self)})"


class _Values(ValuesView[Any]):
    _mapping: WatchedDict

    def __contains__(self, value: object) -> bool:
        return value in iter(self)

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._mapping.items())

    def __reversed__(self) -> Iterator[Any]:
        return (value for _, value in reversed(self._mapping.items()))

    def __repr__(self) -> str:
        return f"dict_values({list(self)})"


class _Items(ItemsView[Any, Any]):
    _mapping: WatchedDict

    def __contains__(self, item: Any) -> bool:
        is_pair = isinstance(item, tuple) and len(item) == 2
        return is_pair and item[1] in (self._mapping.get(item[0], MISSING),)

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self._mapping._pairs(self._mapping.__wrapped__)

    def __reversed__(self) -> Iterator[tuple[Any, Any]]:
        return self._mapping._pairs(reversed(self._mapping.keys()))

    def __repr__(self) -> str:
        return f"dict_items({list(self)})"


@functools.cache
def _pydantic_serializer() -> Any:
    from pydantic_core import SchemaSerializer, core_schema

    as_copy = core_schema.plain_serializer_function_ser_schema(WatchedDict.copy)
    return SchemaSerializer(core_schema.any_schema(serialization=as_copy))
