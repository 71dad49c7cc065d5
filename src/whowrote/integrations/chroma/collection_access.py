"""How undo, erase and doctor reach Chroma."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from chromadb.api.async_api import AsyncBaseAPI
from chromadb.api.models.Collection import Collection
from chromadb.api.models.CollectionCommon import CollectionCommon
from chromadb.api.types import DefaultEmbeddingFunction, SparseVector, normalize_embeddings
from chromadb.errors import NotFoundError
from msgspec.structs import replace

from whowrote.errors import UsageError
from whowrote.integrations.chroma.records import (
    VALUE,
    WHOLE,
    ChromaRow,
    ServerCollection,
    address_of,
    namespace_of,
    rows,
)
from whowrote.integrations.common.paging import every_item
from whowrote.integrations.common.steps import Steps, arun, run, wait
from whowrote.integrations.common.vectors import unpack
from whowrote.sdk.access import MISSING, FullRecord

NUDGES = (1, -1, 2, -2, 3, -3)


class ChromaAccess:
    """Reaches every collection on the server, as two that are watched apart share a store name."""

    lists_every_namespace = False  # a client lists one database, and a collection only itself

    def __init__(self, target: Any) -> None:
        self._target = target
        self._is_collection = isinstance(target, CollectionCommon)
        self._server = target._client if self._is_collection else target._server
        self._embedders: dict[str, Any] = {}

    def remember(self, collection: Any) -> None:
        """Keep a collection's handle if it has a custom embedding function.

        The server may not know of that function.
        """
        if not isinstance(collection._embedding_function, DefaultEmbeddingFunction | None):
            namespace = namespace_of(collection.name, collection.tenant, collection.database)
            self._embedders[namespace] = collection

    def _run(self, steps: Steps[Any]) -> Any:
        return wait(arun(steps)) if isinstance(self._server, AsyncBaseAPI) else run(steps)

    def _model(self, namespace: str) -> Steps[Any]:
        try:
            return (yield self._server.get_collection(**address_of(namespace)))
        except NotFoundError:
            return None

    def get(self, namespace: str, key: str) -> Any:
        if (model := self._run(self._model(namespace))) is None:
            return MISSING
        return self._run(ServerCollection(self._server, model).look([key])).get(key, MISSING)

    def put(self, namespace: str, key: str, value: Any, options: Mapping[str, Any]) -> None:
        if (model := self._run(self._model(namespace))) is None:
            raise UsageError(f"Chroma has no collection {namespace!r}. Create it, then try again.")
        place = ServerCollection(self._server, model)
        old = self._run(place.find([key], WHOLE)).get(key)
        sparse = {k: SparseVector.from_dict(v) for k, v in options.get("sparse", {}).items()}
        new = ChromaRow(key, value["document"], value["metadata"] | sparse, options.get("uri"))
        if "embedding" in options:
            new = replace(new, embedding=unpack(options["embedding"]))
        elif old is not None and old.document == new.document:
            new = replace(new, embedding=old.embedding, uri=old.uri)
        else:
            new = replace(new, embedding=self._embed(namespace, model, new.document))
        self._run(_leave(place, old, new))

    def _embed(self, namespace: str, model: Any, document: str | None) -> Any:
        if document is None:
            raise UsageError(
                f"A record of {namespace!r} is older than whowrote and has no document, so its "
                "embedding cannot be made again. Restore it from a backup."
            )
        collection = self._embedders.get(namespace) or Collection(self._server, model)
        return collection._embed(input=[document])[0]

    def delete(self, namespace: str, key: str) -> None:
        if (model := self._run(self._model(namespace))) is not None:
            self._run(_delete(ServerCollection(self._server, model), key))

    def records(self) -> Iterator[tuple[str, str, Any]]:
        return ((namespace, row.key, row.value()) for namespace, row in self._rows(VALUE))

    def full_records(self) -> Iterator[FullRecord]:
        for namespace, row in self._rows(WHOLE):
            yield FullRecord(namespace, row.key, row.value(), row.options())

    def _rows(self, include: Sequence[str]) -> Iterator[tuple[str, ChromaRow]]:
        for model in self._models():
            place = ServerCollection(self._server, model)
            for row in self._every(partial(_page, place, include), lambda row: row.key):
                yield place.namespace, row

    def _models(self) -> Iterable[Any]:
        target = self._target
        if self._is_collection:
            return [target.get_model()]

        def page(offset: int, limit: int) -> Steps[Any]:
            address = {"tenant": target.tenant, "database": target.database}
            return (yield self._server.list_collections(limit=limit, offset=offset, **address))

        return self._every(page, lambda model: model.id)

    def _every(
        self, page: Callable[[int, int], Steps[Any]], identify: Callable[[Any], Any]
    ) -> Iterator[Any]:
        return every_item(lambda offset, limit: self._run(page(offset, limit)), identify)


def _page(
    place: ServerCollection, include: Sequence[str], offset: int, limit: int
) -> Steps[list[ChromaRow]]:
    page = yield place.server._get(offset=offset, limit=limit, include=[*include], **place.address)
    return list(rows(page, include))


def _delete(place: ServerCollection, key: str) -> Steps[None]:
    yield place.server._delete(ids=[key], **place.address)


def _leave(place: ServerCollection, old: ChromaRow | None, new: ChromaRow) -> Steps[None]:
    """Make a record hold exactly `new`, although Chroma can only merge into a record."""
    wanted = dict(new.metadata or {})
    stale = dict.fromkeys(old.metadata or ()) if old else {}
    if old and ((old.document is not None and new.document is None) or (old.uri and not new.uri)):
        yield from _delete(place, new.key)  # the only way to take a document or a URI away
    yield place.server._upsert(
        ids=[new.key],
        embeddings=normalize_embeddings([new.embedding]),
        documents=[new.document],
        metadatas=[(stale | wanted) or None],
        uris=[new.uri],
        **place.address,
    )
    # Chroma changes the last bit of some floats. Resend those, nudged to a neighbouring float,
    # until the stored value is the wanted one.
    sent = dict(wanted)
    for nudge in NUDGES:
        stored = (yield from place.look([new.key])).get(new.key, {}).get("metadata", {})
        strays = {
            name: _nudged(wanted[name], sent[name], item, nudge)
            for name, item in stored.items()
            if wanted.get(name, item) != item
        }
        if not strays:
            return
        sent |= strays
        yield place.server._update(ids=[new.key], metadatas=[strays], **place.address)


def _nudged(wanted: Any, sent: Any, stored: Any, nudge: int) -> Any:
    if isinstance(wanted, list) and isinstance(stored, list):
        return [_nudged(*items, nudge) for items in zip(wanted, sent, stored, strict=False)]
    if isinstance(wanted, float) and wanted != stored:
        return wanted + nudge * math.ulp(wanted)
    return sent
