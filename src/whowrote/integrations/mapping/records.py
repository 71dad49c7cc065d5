"""How a mapping's keys name records, and how remedies reach those records.

String keys are in the namespace "". Any other is in one named for its type, as `1` is not `"1"`.
"""

from ast import literal_eval
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from whowrote.errors import UsageError
from whowrote.sdk.access import MISSING


def _plain(key: object) -> object:
    """Normalise keys that a dict treats as equal, such as `1`, `1.0` and `True`."""
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, int) or (isinstance(key, float) and key.is_integer()):
        return int(key)
    return tuple(map(_plain, key)) if isinstance(key, tuple) else key


def record_of(key: object) -> tuple[str, str]:
    """Return the namespace and the name of a key's record."""
    if type(key) is str or type(key := _plain(key)) is str:
        return "", key
    try:
        return type(key).__name__, repr(key)
    except Exception:  # the key's own code ran
        return type(key).__name__, object.__repr__(key)


class MappingAccess:
    def __init__(self, inner: MutableMapping[Any, Any]) -> None:
        self._inner = inner

    def _key(self, namespace: str, name: str) -> Any:
        """Return the key that `record_of` gave this name, or `MISSING`.

        Search if it cannot be parsed.
        """
        if not namespace:
            return name
        with suppress(ValueError, SyntaxError):
            key = UUID(literal_eval(name[4:])) if namespace == "UUID" else literal_eval(name)
            if record_of(key) == (namespace, name):
                return key
        return next((key for key in self._inner if record_of(key) == (namespace, name)), MISSING)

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
                yield *record_of(key), value
