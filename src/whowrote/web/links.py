"""The address of each page. A link keeps the filters of the page that it is on."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from whowrote.queries.catalogue import encode_fields

FILTERS = ("tenant", "user", "session", "store", "since", "until")
#: Each of these narrows one list, so only a link to that list keeps it.
OWN_FILTERS = {"/turns": "status", "/findings": "rule", "/memory": "at", "/": "range"}


class Links:
    def __init__(self, kept: Mapping[str, Any]) -> None:
        self.kept = kept

    def url(self, path: str, /, **fields: Any) -> str:
        """Return a page's address with the kept filters.

        A field that is None removes that filter.
        """
        names = (*FILTERS, OWN_FILTERS.get(path, ""))
        return address(
            path, {name: self.kept[name] for name in names if name in self.kept} | fields
        )

    def revision(self, id: str, part: str = "") -> str:
        return self.url(f"/revisions/{id}{part}")

    def incident(self, id: str) -> str:
        return self.url(f"/incidents/{id}")

    def compare(self, old: str, new: str) -> str:
        return self.url("/compare", **{"from": old, "to": new})

    def turn(self, id: str) -> str:
        return self.url(f"/turns/{id}")

    def said(self, turn: str, kind: str, time: datetime) -> str:
        """Return the address of the whole text of a turn's source or answer."""
        return self.url(f"/turns/{turn}/text", kind=kind, time=time)

    def record(self, store: str, namespace: str, key: str | None = None) -> str:
        """Return the address of a record's page or, with no key, of its namespace's."""
        return self.url("/memory", store=store, namespace=namespace, key=key)


def address(path: str, fields: Mapping[str, Any]) -> str:
    return f"{path}?{query}" if (query := encode_fields(fields)) else path


UNFILTERED = Links({})
