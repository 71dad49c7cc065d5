"""Reaches a LangGraph store, sync or async, for `undo`, `erase` and `doctor`."""

from collections.abc import Iterator, Mapping
from typing import Any

from langgraph.store.base import BaseStore, GetOp
from langgraph.store.base.batch import AsyncBatchedBaseStore
from langgraph.store.memory import InMemoryStore

from whowrote.integrations.common import paging
from whowrote.integrations.common.steps import wait
from whowrote.integrations.langgraph.backends import backend_of
from whowrote.integrations.langgraph.sql import SqlBackend
from whowrote.sdk.access import MISSING

_NEXT_KEYS = (
    "SELECT prefix, key FROM store WHERE (prefix, key) > (?, ?) ORDER BY prefix, key LIMIT ?"
)
_VALUE = "SELECT value FROM store WHERE prefix = ? AND key = ?"
_DROP_VECTORS = "DELETE FROM store_vectors WHERE prefix = ? AND key = ?"


def _labels(namespace: str) -> tuple[str, ...]:
    return tuple(namespace.split("."))


class StoreAccess:
    def __init__(self, store: BaseStore) -> None:
        self._store: Any = store
        engine = backend_of(store).engine
        self._sql = SqlBackend(store, is_postgres=engine == "postgres") if engine else None

    def get(self, namespace: str, key: str) -> Any:
        item = self._call("get", _labels(namespace), key, refresh_ttl=False)
        return self._expired(namespace, key) if item is None else item.value

    def _expired(self, namespace: str, key: str) -> Any:
        """Return the value of an expired row that PostgreSQL's store hides but still holds."""
        if self._sql and self._sql.is_postgres:
            for (value,) in self._sql.query(_VALUE, namespace, key):
                return value
        return MISSING

    def put(self, namespace: str, key: str, value: Any, options: Mapping[str, Any]) -> None:
        known = {name: options[name] for name in ("index", "ttl") if name in options}
        self._drop_vectors(namespace, key)
        self._call("put", _labels(namespace), key, value, **known)

    def delete(self, namespace: str, key: str) -> None:
        self._drop_vectors(namespace, key)
        self._call("delete", _labels(namespace), key)

    def records(self) -> Iterator[tuple[str, str, Any]]:
        if self._sql:
            yield from self._rows(self._sql)
            return
        items: Any
        if type(self._store) is InMemoryStore:  # its search fails if a write overtakes it
            spaces = list(self._store._data.values())
            items = (item for space in spaces for item in list(space.values()))
        else:
            items = paging.every_item(self._page, lambda item: (item.namespace, item.key))
        for item in items:
            yield ".".join(item.namespace), item.key, item.value

    def _page(self, offset: int, limit: int) -> Any:
        return self._call("search", (), offset=offset, limit=limit, refresh_ttl=False)

    def _rows(self, sql: SqlBackend) -> Iterator[tuple[str, str, Any]]:
        """Yield every record, paging by key.

        The store's own search sorts by a time that can tie.
        """
        last = "", ""
        while places := sql.query(_NEXT_KEYS, *last, paging.PAGE):
            items = self._call("batch", [GetOp(_labels(at), key, False) for at, key in places])
            for (namespace, key), item in zip(places, items, strict=True):
                value = self._expired(namespace, key) if item is None else item.value
                if value is not MISSING:
                    yield namespace, key, value
            last = places[-1]

    def purge(self) -> None:
        if self._sql:
            self._sql.purge()

    def _drop_vectors(self, namespace: str, key: str) -> None:
        """Delete a record's vectors, which the store's own methods can leave behind.

        A put replaces only the vectors that it computes, and SQLite's store keeps them all when the
        record is deleted.
        """
        store = self._store
        if not getattr(store, "index_config", None):
            return
        if isinstance(store, InMemoryStore):
            store._vectors[_labels(namespace)].pop(key, None)
        elif self._sql:
            self._sql.transaction([(_DROP_VECTORS, (namespace, key))])
        else:
            self._call("delete", _labels(namespace), key)

    def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        store = self._store
        if isinstance(store, AsyncBatchedBaseStore):
            return wait(getattr(store, f"a{method}")(*args, **kwargs), store._loop)
        return getattr(store, method)(*args, **kwargs)
