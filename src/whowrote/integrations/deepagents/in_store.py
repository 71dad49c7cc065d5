"""`StoreBackend`, whose files are records of a LangGraph store. That store is what is watched.

So a file has one history, whether it is reached through the backend, the graph or the store.
"""

import copy
from typing import Any, cast

from deepagents.backends import StoreBackend
from deepagents.backends.protocol import DeleteResult, GlobResult, LsResult, WriteResult
from langgraph.store.base import BaseStore, Item

from whowrote.integrations.common.requirements import require_hooks
from whowrote.integrations.common.subclassing import mixed_in
from whowrote.integrations.langgraph.store import WatchedStore, watch_store
from whowrote.sdk.memory import Memory, memory_of


class _WatchedStoreBackend(StoreBackend):
    __wrapped__: StoreBackend
    _naming: tuple[str | None, bool]
    _watched: WatchedStore | None = None  # with no store of its own: that of the latest run

    @property
    def __whowrote__(self) -> Memory | None:
        return memory_of(self._watched)

    def _get_store(self) -> BaseStore:
        self._watched = watched = watch_store(super()._get_store(), *self._naming)
        return watched

    def _quietly(self) -> StoreBackend:
        """Return the backend for a call that hands no file's text to its caller."""
        backend = copy.copy(self.__wrapped__)
        backend._store = cast(BaseStore, _QuietLookups(watch_store(self._get_store())))
        return backend

    def ls(self, path: str) -> LsResult:
        return self._quietly().ls(path)

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        return self._quietly().glob(pattern, path)

    def write(self, file_path: str, content: str) -> WriteResult:
        return self._quietly().write(file_path, content)

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return await self._quietly().awrite(file_path, content)

    def delete(self, file_path: str) -> DeleteResult:
        return self._quietly().delete(file_path)

    async def adelete(self, file_path: str) -> DeleteResult:
        return await self._quietly().adelete(file_path)


class _QuietLookups:
    """A store whose listings are not recorded as reads.

    The backend loads every file just to list or delete some.

    A file that is about to be overwritten does count as read, since its lines may be kept.
    """

    def __init__(self, watched: WatchedStore) -> None:
        self._watched, self._plain = watched, watched.__wrapped__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain if name in ("search", "asearch") else self._watched, name)

    def get(self, namespace: tuple[str, ...], key: str) -> Item | None:
        return self._plain.get(namespace, key) and self._watched.get(namespace, key)

    async def aget(self, namespace: tuple[str, ...], key: str) -> Item | None:
        return await self._plain.aget(namespace, key) and await self._watched.aget(namespace, key)


def watch_store_backend(target: StoreBackend, name: str | None, shared: bool) -> object:
    require_hooks("deepagents", target, {"_store": "", "_get_store": ""})
    backend: Any = copy.copy(target)
    backend.__class__ = mixed_in(_WatchedStoreBackend, type(target))
    backend.__wrapped__, backend._naming = target, (name, shared)
    if target._store is not None:
        backend._get_store()
    return backend
