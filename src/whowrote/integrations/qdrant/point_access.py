"""How undo, erase and doctor reach Qdrant."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from qdrant_client import models

from whowrote.errors import UsageError
from whowrote.evidence.content import canonical
from whowrote.integrations.common.steps import run
from whowrote.integrations.qdrant.points import PAGE, Server, id_of, pack_vectors, unpack_vectors
from whowrote.sdk.access import MISSING, FullRecord
from whowrote.sdk.sink import log

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_-]+").fullmatch


class QdrantAccess:
    lists_every_namespace = True

    def __init__(self, server: Server) -> None:
        self._server = server

    @property
    def _client(self) -> Any:
        return self._server.blocking.client

    def get(self, namespace: str, key: str) -> Any:
        if not self._client.collection_exists(namespace):
            return MISSING
        return run(self._server.blocking.payloads(namespace, [key])).get(key, MISSING)

    def put(
        self, namespace: str, key: str, value: Any, options: Mapping[str, Any], **condition: Any
    ) -> None:
        if not self._client.collection_exists(namespace):
            raise UsageError(f"Qdrant has no collection {namespace!r}. Create it, then try again.")
        if "vectors" in options:
            vectors, shard_key = unpack_vectors(options["vectors"]), options.get("shard_key")
        else:
            vectors, shard_key = self._present_vectors(namespace, key)
        point = models.PointStruct(id=id_of(key), vector=vectors, payload=value)
        self._client.upsert(namespace, [point], shard_key_selector=shard_key, **condition)

    def _present_vectors(self, namespace: str, key: str) -> tuple[Any, Any]:
        log.warning(
            "Point %s of %r is restored to a payload older than whowrote, whose vectors are not "
            "known. It keeps the ones that it has now, if any: embed it again.",
            key,
            namespace,
        )
        for point in self._client.retrieve(namespace, [id_of(key)], with_vectors=True):
            return point.vector or {}, point.shard_key
        return {}, None

    def delete(self, namespace: str, key: str) -> None:
        if self._client.collection_exists(namespace):
            self._client.delete(namespace, [id_of(key)])

    def swap(
        self, namespace: str, key: str, expected: Any, value: Any, options: Mapping[str, Any]
    ) -> bool:
        """Write a point only if it holds `expected`.

        Qdrant does not say if it did, so read it back.
        """
        if not self._holds(namespace, key, expected):
            return False
        if expected is MISSING:
            if value is not MISSING:
                self.put(namespace, key, value, options, update_mode=models.UpdateMode.INSERT_ONLY)
        elif value is MISSING:
            self._client.delete(namespace, self._guard(namespace, key, expected))
        else:
            guard, mode = self._guard(namespace, key, expected), models.UpdateMode.UPDATE_ONLY
            self.put(namespace, key, value, options, update_filter=guard, update_mode=mode)
        return self._holds(namespace, key, value)

    def _holds(self, namespace: str, key: str, value: Any) -> bool:
        held = self.get(namespace, key)
        return held is value if MISSING in (held, value) else canonical(held) == canonical(value)

    def _guard(self, namespace: str, key: str, payload: Any) -> models.Filter:
        strict = self._client.get_collection(namespace).config.strict_mode_config
        is_strict = strict is not None and strict.enabled  # it may refuse fields with no index
        fields = () if is_strict else _matches("", payload)
        return models.Filter(must=[models.HasIdCondition(has_id=[id_of(key)]), *fields])

    def records(self) -> Iterator[tuple[str, str, Any]]:
        return ((name, str(point.id), point.payload or {}) for name, point in self._points())

    def full_records(self) -> Iterator[FullRecord]:
        for name, point in self._points(with_vectors=True):
            options = {"vectors": pack_vectors(point.vector)}
            if point.shard_key is not None:
                options["shard_key"] = point.shard_key
            yield FullRecord(name, str(point.id), point.payload or {}, options)

    def _points(self, **how: Any) -> Iterator[tuple[str, Any]]:
        for name in (collection.name for collection in self._client.get_collections().collections):
            offset = None
            while True:
                points, offset = self._client.scroll(name, None, PAGE, offset=offset, **how)
                yield from ((name, point) for point in points)
                if offset is None:
                    break


def _matches(path: str, data: Any) -> Iterator[models.FieldCondition]:
    """Yield as much of "the payload equals this" as a filter can say."""
    if isinstance(data, dict):
        for name, item in data.items():
            if _PLAIN_NAME(name):
                yield from _matches(f"{path}.{name}" if path else name, item)
    elif isinstance(data, str) or (isinstance(data, int) and abs(data) < 1 << 63):
        yield models.FieldCondition(key=path, match=models.MatchValue(value=data))
    elif isinstance(data, float):
        yield models.FieldCondition(key=path, range=models.Range(gte=data, lte=data))
