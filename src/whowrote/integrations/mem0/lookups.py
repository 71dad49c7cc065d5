"""Lookups in mem0's vector store that raise when the store did not answer.

Many of mem0's backends catch any error, log it, and return as if they had found nothing.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from whowrote.errors import WhowroteError
from whowrote.integrations.common import paging
from whowrote.integrations.common.proxy import Proxy
from whowrote.integrations.mem0 import records

_logged: ContextVar[list[BaseException] | None] = ContextVar("whowrote.mem0.errors", default=None)
#: For each search engine: the module of its `scan`, and the field that holds the payload.
_SCANNED = {
    "ElasticsearchDB": ("elasticsearch.helpers", "metadata"),
    "OpenSearchDB": ("opensearchpy.helpers", "payload"),
}


class _ListeningLogger(Proxy):
    """Stands in for a backend's logger. During a lookup it collects the errors being handled."""

    def __getattr__(self, name: str) -> Any:
        errors, error = _logged.get(), sys.exception()
        if errors is None or error is None or name not in ("warning", "error", "exception"):
            return getattr(self.__wrapped__, name)
        return lambda *args, **kwargs: errors.append(error)


@contextmanager
def _raising_swallowed(store: Any) -> Iterator[None]:
    for kind in type(store).__mro__:
        names = getattr(sys.modules.get(kind.__module__), "__dict__", {})
        if "logger" in names and type(names["logger"]) is not _ListeningLogger:
            names["logger"] = _ListeningLogger(names["logger"])
    errors: list[BaseException] = []
    outer, token = sys.exception(), _logged.set(errors)
    try:
        yield
    finally:
        _logged.reset(token)
    for error in errors:
        if error is not outer:
            raise error


def _is_absence(backend: str, error: Exception) -> bool:
    """Say whether an error only means "no such id". Valkey and Elasticsearch raise for that."""
    if backend == "ValkeyDB":
        return isinstance(error, KeyError)
    is_not_found = backend == "ElasticsearchDB" and getattr(error, "status_code", None) == 404
    body = getattr(error, "body", None)  # a missing index is an "error", and a proxy sends HTML
    return is_not_found and isinstance(body, dict) and "error" not in body


def _backend_of(store: Any) -> str:
    kinds = (kind for kind in type(store).__mro__ if kind.__module__.startswith("mem0."))
    return next(kinds, type(store)).__name__


def point_with(store: Any, key: str) -> Any:
    """Return the point that has this id, or None if the store answered that it has none."""
    try:
        with _raising_swallowed(store):
            return next(iter(records.points_in(store.get(vector_id=key))), None)
    except Exception as error:
        if _is_absence(_backend_of(store), error):
            return None
        raise


def every_point(store: Any) -> Iterator[Any]:
    """Yield every point. mem0 cannot page, so known backends are listed by their own clients."""
    backend = _backend_of(store)
    if backend == "Qdrant":
        return _scrolled(store)
    if backend == "ChromaDB":

        def page(offset: int, limit: int) -> Any:
            found = store.collection.get(offset=offset, limit=limit, include=["metadatas"])
            return store._parse_output(found)

        return paging.every_item(page, lambda point: point.id)
    limit = records.FIRST_LIMIT
    while len(points := some_points(store, limit)) >= limit:
        if backend in _SCANNED:  # they refuse to list more than 10,000 at once
            return _scanned(store, *_SCANNED[backend])
        limit *= 10
    return iter(points)


def some_points(store: Any, limit: int) -> list[Any]:
    with _raising_swallowed(store):
        listed = store.list(filters=None, top_k=limit)
    if listed is None:
        raise WhowroteError(f"mem0's {_backend_of(store)} backend cannot list its records.")
    return records.points_in(listed)


def _scrolled(store: Any) -> Iterator[Any]:
    offset = None
    while True:
        points, offset = store.client.scroll(
            store.collection_name, limit=paging.PAGE, offset=offset
        )
        yield from points
        if offset is None:
            return


def _scanned(store: Any, helpers: str, field: str) -> Iterator[Any]:
    for hit in import_module(helpers).scan(store.client, index=store.collection_name):
        document = hit["_source"]
        yield SimpleNamespace(id=document.get("id", hit["_id"]), payload=document.get(field))
