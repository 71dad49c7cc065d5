"""How undo, erase and doctor reach mem0: by its vector store, as `update` cannot restore an id."""

from collections.abc import Iterable, Mapping
from hashlib import md5
from typing import Any

from mem0.utils.lemmatization import lemmatize_for_bm25

from whowrote.integrations.common.proxy import unwrapped
from whowrote.integrations.mem0 import records
from whowrote.integrations.mem0.lookups import every_point, point_with
from whowrote.sdk.access import MISSING, FullRecord


class Mem0Access:
    lists_every_namespace = True

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    @property
    def _store(self) -> Any:
        return unwrapped(self._owner.vector_store)

    def get(self, namespace: str, key: str) -> Any:
        point = point_with(self._store, key)
        return MISSING if point is None else records.from_payload(key, point.payload)[2]

    def put(self, namespace: str, key: str, value: Any, options: Mapping[str, Any]) -> None:
        store, text = self._store, value["memory"]
        vector = self._owner.embedding_model.embed(text, "add")
        present = point_with(store, key)
        old = (present.payload or {}) if present else {}
        payload = {
            **(options or records.options_of(old)),
            **records.to_payload(namespace, value),
            "hash": md5(text.encode(), usedforsecurity=False).hexdigest(),
            "text_lemmatized": lemmatize_for_bm25(text),
        }
        if present:
            store.update(vector_id=key, vector=vector, payload=payload)
            if self.get(namespace, key) == value:
                return
            store.delete(vector_id=key)  # this backend merges, and has kept keys that must go
        store.insert(vectors=[vector], ids=[key], payloads=[payload])

    def delete(self, namespace: str, key: str) -> None:
        if point_with(self._store, key) is not None:
            self._store.delete(vector_id=key)

    def records(self) -> Iterable[tuple[str, str, Any]]:
        return (records.from_payload(point.id, point.payload) for point in every_point(self._store))

    def full_records(self) -> Iterable[FullRecord]:
        for point in every_point(self._store):
            options = records.options_of(point.payload or {})
            yield FullRecord(*records.from_payload(point.id, point.payload), options)
