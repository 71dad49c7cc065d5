"""A Chroma record's canonical value, and lookups that leave no evidence.

The value is the document and the metadata, which is what a read returns by default. The embedding,
the URI and any sparse vectors are options.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

from chromadb.api.types import SparseVector
from chromadb.config import DEFAULT_DATABASE, DEFAULT_TENANT
from msgspec import Struct

from whowrote.integrations.common.steps import Steps
from whowrote.integrations.common.vectors import pack
from whowrote.sdk.access import MISSING

PAGE = 300  # the most that Chroma Cloud returns to one request
VALUE = ("documents", "metadatas")
WHOLE = (*VALUE, "uris", "embeddings")
_NOTHING = repeat(None)
_PLAIN = frozenset((str, int, bool))


class ChromaRow(Struct, frozen=True, gc=False):
    key: str
    document: str | None = None
    metadata: Mapping[str, Any] | None = None
    uri: str | None = None
    embedding: Any = None

    def value(self) -> dict[str, Any]:
        return value_of(self.document, self.metadata)

    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if self.embedding is not None:
            options["embedding"] = pack(self.embedding)
        if self.uri is not None:
            options["uri"] = self.uri
        for name, item in (self.metadata or {}).items():
            if type(item) is SparseVector:
                options.setdefault("sparse", {})[name] = item.to_dict()
        return options

    def over(self, old: "ChromaRow") -> "ChromaRow":
        """Return this row merged over the old one, as `update` and `upsert` do."""
        return ChromaRow(
            self.key,
            old.document if self.document is None else self.document,
            {**(old.metadata or {}), **(self.metadata or {})},
            old.uri if self.uri is None else self.uri,
            old.embedding if self.embedding is None else self.embedding,
        )

    def merge(self, value: Any) -> dict[str, Any]:
        old = ChromaRow(self.key) if value is MISSING else ChromaRow(self.key, **value)
        return self.over(old).value()


def value_of(document: str | None, metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    kept = dict(metadata) if metadata else {}
    if not _PLAIN.issuperset(map(type, kept.values())):
        kept = {name: item for name, item in kept.items() if _is_value(item)}
    return {"document": document, "metadata": kept}


def _is_value(item: object) -> bool:
    """Say whether Chroma stores a metadata item.

    It takes None, NaN and infinity to remove a key.
    """
    if isinstance(item, float):
        return math.isfinite(item)
    return item is not None and type(item) is not SparseVector


def column(values: Any) -> Any:
    return _NOTHING if values is None else values


def rows(columns: Any, include: Sequence[str] = WHOLE) -> Iterator[ChromaRow]:
    """Turn the columns of a request or of a `get` into rows."""
    given = [column(columns[name]) if name in include else _NOTHING for name in WHOLE]
    return map(ChromaRow, columns["ids"], *given)


def namespace_of(name: str, tenant: str, database: str) -> str:
    is_default = tenant == DEFAULT_TENANT and database == DEFAULT_DATABASE
    return name if is_default else f"{tenant}/{database}/{name}"


def address_of(namespace: str) -> dict[str, str]:
    *within, name = namespace.rsplit("/", 2)
    tenant, database = within or (DEFAULT_TENANT, DEFAULT_DATABASE)
    return {"name": name, "tenant": tenant, "database": database}


class ServerCollection:
    """One collection on a server. `model` is Chroma's description of it, which follows a rename."""

    def __init__(self, server: Any, model: Any) -> None:
        self.server, self._model = server, model
        self.address = {
            "collection_id": model.id,
            "tenant": model.tenant,
            "database": model.database,
        }

    @property
    def namespace(self) -> str:
        return self.named(self._model.name)

    def named(self, name: str) -> str:
        return namespace_of(name, self._model.tenant, self._model.database)

    def find(
        self, ids: Sequence[str] | None, include: Sequence[str], **filters: Any
    ) -> Steps[dict[str, ChromaRow]]:
        """Return the records that have these ids, or any id, and pass the filters."""
        found: dict[str, ChromaRow] = {}
        start = 0
        while ids is None or start < len(ids):
            page = {"limit": PAGE, "offset": start} if ids is None else {}
            result = yield self.server._get(
                ids=None if ids is None else list(dict.fromkeys(ids[start : start + PAGE])),
                include=list(include),
                **page,
                **filters,
                **self.address,
            )
            for row in rows(result, include):
                found[row.key] = row
            start += PAGE
            if ids is None and len(result["ids"]) < PAGE:
                break
        return found

    def look(self, keys: list[str]) -> Steps[dict[str, Any]]:
        return {key: row.value() for key, row in (yield from self.find(keys, VALUE)).items()}
