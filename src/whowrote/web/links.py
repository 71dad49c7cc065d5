"""The address of each page."""

from typing import Any

from whowrote.queries.catalogue import encode_fields


def url(path: str, /, **fields: Any) -> str:
    return f"{path}?{query}" if (query := encode_fields(fields)) else path


def revision(id: str) -> str:
    return f"/revisions/{id}"


def turn(id: str) -> str:
    return f"/turns/{id}"


def record(store: str, namespace: str, key: str | None = None) -> str:
    """With no key, it is the namespace's."""
    return url("/memory", store=store, namespace=namespace, key=key)
