"""Points as records, and lookups that leave no evidence."""

import math
import struct
import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter
from qdrant_client import AsyncQdrantClient, QdrantClient, grpc, models
from qdrant_client.conversions.conversion import GrpcToRest
from qdrant_client.local.async_qdrant_local import AsyncQdrantLocal
from qdrant_client.local.utils import normalize_point_id

from whowrote.integrations.common.proxy import Proxy
from whowrote.integrations.common.steps import Steps, wait
from whowrote.integrations.common.vectors import pack, unpack

PAGE = 1000
ALIAS_SECONDS = 10.0


def key_of(point_id: Any) -> str:
    """Return a point's id as a key. A UUID is normalised to the spelling that Qdrant returns."""
    if type(point_id) is grpc.PointId:
        point_id = GrpcToRest.convert_point_id(point_id)
    return str(normalize_point_id(point_id) if isinstance(point_id, str) else point_id)


def id_of(key: str) -> int | str:
    return int(key) if key.isascii() and key.isdigit() else key


def pack_vectors(vectors: Any) -> dict[str, Any]:
    """Return a point's vectors by name, as JSON data. The unnamed one is under ""."""
    if vectors is None:
        return {}
    try:
        if not isinstance(vectors, dict):
            return {"": _pack(vectors)}
        return {name: _pack(vector) for name, vector in vectors.items()}
    except (struct.error, OverflowError, TypeError, ValueError):
        return {}  # not vectors at all, as Qdrant is about to say


def _pack(vector: Any) -> Any:
    if hasattr(vector, "model_dump"):  # a sparse vector, or a document for Qdrant to embed
        return vector.model_dump(mode="json", exclude_none=True)
    is_multiple = len(vector) and hasattr(vector[0], "__len__")
    return [pack(row) for row in vector] if is_multiple else pack(vector)


def unpack_vectors(packed: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _unpack(vector) for name, vector in packed.items()}


def _unpack(vector: Any) -> Any:
    if isinstance(vector, dict):
        return TypeAdapter(models.Vector).validate_python(vector)
    return unpack(vector) if isinstance(vector, str) else [unpack(row) for row in vector]


class _Blocking(Proxy):
    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: wait(getattr(self.__wrapped__, name)(*args, **kwargs))


class Server:
    """The unwatched client, and the aliases that it was last told of."""

    def __init__(self, client: Any, origin: "Server | None" = None) -> None:
        self.client, self._shared = client, origin or self
        self._aliases: dict[str, str] = {}
        self._fresh_until = -math.inf

    @cached_property
    def blocking(self) -> "Server":
        """Return a `Server` for the same Qdrant database whose calls need no `await`.

        Uploads need this, because they are synchronous even on an asynchronous client.
        """
        if not isinstance(self.client, AsyncQdrantClient):
            return self
        if isinstance(self.client._client, AsyncQdrantLocal):
            return Server(_Blocking(self.client), self)
        # The async client's connections belong to its own event loop.
        options: Any = self.client.init_options | {"check_compatibility": False}
        return Server(QdrantClient(**options), self)

    def namespace(self, name: str) -> Steps[str]:
        """Return the collection that a name stands for, so that a point is one record."""
        shared = self._shared
        if time.monotonic() > shared._fresh_until:
            try:
                listed = yield self.client.get_aliases()
                shared._aliases = {each.alias_name: each.collection_name for each in listed.aliases}
            except Exception:  # the API key may not be allowed to list aliases
                pass
            shared._fresh_until = time.monotonic() + ALIAS_SECONDS
        return shared._aliases.get(name, name)

    def forget_aliases(self) -> None:
        self._fresh_until = -math.inf

    def retrieve(self, collection: str, keys: Iterable[str], **how: Any) -> Steps[dict[str, Any]]:
        ids = [id_of(key) for key in keys]
        found: dict[str, Any] = {}
        for start in range(0, len(ids), PAGE):
            points = yield self.client.retrieve(collection, ids[start : start + PAGE], **how)
            found |= {str(point.id): point for point in points}
        return found

    def scroll(self, collection: str, where: Any, **how: Any) -> Steps[dict[str, Any]]:
        found: dict[str, Any] = {}
        offset = None
        while True:
            points, offset = yield self.client.scroll(collection, where, PAGE, offset=offset, **how)
            found |= {str(point.id): point for point in points}
            if offset is None:
                return found

    def payloads(self, collection: str, keys: Iterable[str], **how: Any) -> Steps[dict[str, Any]]:
        points = yield from self.retrieve(collection, keys, **how)
        return {key: point.payload or {} for key, point in points.items()}
