"""The store of a LangGraph Server, reached through its HTTP API."""

import asyncio
from collections.abc import Iterable
from typing import Any

import httpx
from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchItem, SearchOp
from langgraph_sdk import get_sync_client

from whowrote.errors import UsageError
from whowrote.integrations.langgraph.store import WatchedStore, watch_store


class ServerStore(BaseStore):
    """A `BaseStore` over HTTP. Its key comes from `LANGGRAPH_API_KEY` or `LANGSMITH_API_KEY`."""

    supports_ttl = True

    def __init__(self, url: str) -> None:
        self._items: Any = get_sync_client(url=url).store

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, ops)

    def _run(self, op: Op) -> Result:
        items = self._items
        if isinstance(op, GetOp):
            found = items.get_item(op.namespace, op.key, refresh_ttl=op.refresh_ttl)
            return None if found is None else Item(**_fields(found))
        if isinstance(op, SearchOp):
            page = {"limit": op.limit, "offset": op.offset, "refresh_ttl": op.refresh_ttl}
            listed = items.search_items(op.namespace_prefix, **page)["items"]
            return [SearchItem(**_fields(each)) for each in listed]
        if not isinstance(op, PutOp):
            raise NotImplementedError(
                "This store cannot list namespaces. It supports only get, search, put and delete."
            )
        if op.value is None:
            items.delete_item(op.namespace, op.key)
        else:
            items.put_item(op.namespace, op.key, op.value, index=op.index, ttl=op.ttl)
        return None


def _fields(item: dict[str, Any]) -> dict[str, Any]:
    return {name: item[name] for name in ("namespace", "key", "value", "created_at", "updated_at")}


def watch_server(url: str) -> WatchedStore:
    """Return a server's store, watched. In `http://host#notes`, "notes" is the store's name."""
    address, _, name = url.partition("#")
    try:
        store = ServerStore(address)
        store.search((), limit=1, refresh_ttl=False)
    except (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"it answered {status}" if status else type(error).__name__
        raise UsageError(
            f"Cannot reach the store of a LangGraph Server at {_without_secrets(address)} "
            f"({cause}). Check the URL, and set LANGGRAPH_API_KEY if the server needs a key."
        ) from error
    return watch_store(store, name or None)


def _without_secrets(url: str) -> str:
    return url.partition("?")[0].rpartition("@")[2]
