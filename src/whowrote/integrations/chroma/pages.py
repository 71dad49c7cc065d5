"""The rows of a result, which Chroma gives as columns."""

from collections.abc import Iterator, Mapping
from typing import Any

from whowrote.integrations.chroma.records import column
from whowrote.sdk.access import MISSING

_COLUMNS = "ids", "documents", "metadatas", "embeddings", "uris", "data", "distances", "scores"


class ResultColumns:
    """One set of result columns.

    A query has a set for each of its questions, and `at` picks one.
    """

    __slots__ = ("_at", "_result")

    def __init__(self, result: Any, at: int | None = None) -> None:
        self._result, self._at = result, at

    def column(self, name: str) -> Any:
        values = self._result.get(name)
        return values if values is None or self._at is None else values[self._at]

    def rows(self) -> Iterator[tuple[str, Any, Any]]:
        """Yield the id, document and metadata of each row."""
        documents, metadatas = column(self.column("documents")), column(self.column("metadatas"))
        return zip(self.column("ids"), documents, metadatas, strict=False)

    def change(self, values: Mapping[int, Any]) -> None:
        """Give some rows other values, and remove those whose value is `MISSING`."""
        documents, metadatas = self.column("documents"), self.column("metadatas")
        for at, value in values.items():
            if value is not MISSING and documents is not None:
                documents[at] = value["document"]
            if value is not MISSING and metadatas is not None and metadatas[at]:
                metadatas[at] = {**metadatas[at], **value["metadata"]}
        kept = [at for at in range(len(self.column("ids"))) if values.get(at) is not MISSING]
        for name in _COLUMNS:
            if (whole := self.column(name)) is not None:
                rest = [whole[at] for at in kept] if isinstance(whole, list) else whole[kept]
                if self._at is None:
                    self._result[name] = rest
                else:
                    self._result[name][self._at] = rest
