"""Reaches a LangGraph store, sync or async, for `undo`, `erase` and `doctor`."""

from collections.abc import Iterator, Mapping
from typing import Any

from langgraph.store.base import BaseStore
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore

from whowrote.integrations.common.steps import wait
from whowrote.integrations.langgraph.backends import backend_of
from whowrote.sdk.access import MISSING

# One query, since pages are ordered by a time that many records share, and could skip some.
_ALL = 2**31 - 1


def _labels(namespace: str) -> tuple[str, ...]:
    return tuple(namespace.split("."))


class StoreAccess:
    def __init__(self, store: BaseStore) -> None:
        self._store: Any = store

    def get(self, namespace: str, key: str) -> Any:
        item = self._call("get", _labels(namespace), key, refresh_ttl=False)
        return MISSING if item is None else item.value

    def put(self, namespace: str, key: str, value: Any, options: Mapping[str, Any]) -> None:
        known = {name: options[name] for name in ("index", "ttl") if name in options}
        self._drop_vectors(namespace, key)
        self._call("put", _labels(namespace), key, value, **known)

    def delete(self, namespace: str, key: str) -> None:
        self._drop_vectors(namespace, key)
        self._call("delete", _labels(namespace), key)

    def records(self) -> Iterator[tuple[str, str, Any]]:
        for item in self._call("search", (), limit=_ALL, refresh_ttl=False):
            yield ".".join(item.namespace), item.key, item.value

    def _drop_vectors(self, namespace: str, key: str) -> None:
        """A put replaces only the vectors that it makes, and SQLite's delete removes none."""
        store = self._store
        if not getattr(store, "index_config", None):
            return
        statement = backend_of(store).drop_vectors
        if isinstance(store, InMemoryStore):
            store._vectors[_labels(namespace)].pop(key, None)
        elif statement is None:
            self._call("delete", _labels(namespace), key)
        elif isinstance(store, AsyncBatchedBaseStore):
            wait(self._execute(statement, namespace, key), store._loop)
        else:
            with store._cursor() as cursor:
                cursor.execute(statement, (namespace, key))

    async def _execute(self, statement: str, *parameters: str) -> None:
        async with self._store._cursor() as cursor:
            await cursor.execute(statement, parameters)

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        store = self._store
        if isinstance(store, AsyncBatchedBaseStore):
            return wait(getattr(store, f"a{method}")(*args, **kwargs), store._loop)
        return getattr(store, method)(*args, **kwargs)
