"""A memory manager whose merges name their inputs, and whose refused writes raise."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.store.base import PutOp
from langmem.knowledge.extraction import MemoryStoreManager

from whowrote.errors import WhowroteError
from whowrote.integrations.common.changes import ExpectedChange
from whowrote.integrations.common.requirements import require_hooks
from whowrote.integrations.common.subclassing import mixed_in
from whowrote.integrations.langgraph.recorder import with_recorder
from whowrote.integrations.langgraph.store import AnItem, WatchedStore, watch_store
from whowrote.integrations.langmem.merges import Pass
from whowrote.integrations.langmem.reflections import reflecting
from whowrote.sdk.memory import Memory, memory_of
from whowrote.sdk.reads import Reading, Sighting

_pass: ContextVar[Pass | None] = ContextVar("whowrote.langmem", default=None)
_HOOKS = {"_store": "", "namespace": "", "_apply_manager_output": ""}


class _PassStore(WatchedStore):
    """The watched store that one run of a manager uses. It links the run's writes to its reads."""

    def __init__(self, store: WatchedStore, current: Pass) -> None:
        vars(self).update(vars(store), _pass=current)

    def _serve(
        self, reading: Reading, items: list[AnItem]
    ) -> tuple[list[AnItem], Sequence[Sighting | None]]:
        given, sightings = super()._serve(reading, items)
        for item, sighting in zip(given, sightings, strict=True):
            self._pass.sightings[id(item)] = item, sighting
        return given, sightings

    def _change(self, op: PutOp) -> ExpectedChange:
        change = super()._change(op)
        if parents := self._pass.parents_of(op):
            change.parents, change.compaction = parents, self._pass.id
        return change

    def put(self, *args: Any, **kwargs: Any) -> None:
        with self._keeping_refusal():
            super().put(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> None:
        with self._keeping_refusal():
            super().delete(*args, **kwargs)

    @contextmanager
    def _keeping_refusal(self) -> Iterator[None]:
        """Save the error of a refused write, so that it can be raised later.

        LangMem's `invoke` writes from a thread pool and ignores the errors.
        """
        try:
            yield
        except WhowroteError as refusal:
            self._pass.refusals.append(refusal)
            raise


class _WatchedManager(MemoryStoreManager):  # type: ignore[misc]
    _naming: ClassVar[tuple[str | None, bool]]

    @property
    def __whowrote__(self) -> Memory | None:
        return None if self._store is None else memory_of(self.store)

    @property
    def store(self) -> WatchedStore | None:
        """The manager's store, watched. A manager keeps the first store that it meets."""
        if (found := super().store) is None:
            return None
        self._store = store = watch_store(found, *self._naming)
        current = _pass.get()
        return _PassStore(store, current) if current and current.manager is self else store

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with self._passing(input, config) as recorded:
            return super().invoke(input, recorded, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with self._passing(input, config) as recorded:
            return await super().ainvoke(input, recorded, **kwargs)

    @contextmanager
    def _passing(self, given: object, config: RunnableConfig | None) -> Iterator[RunnableConfig]:
        config = ensure_config(config)
        current = Pass(self, self.namespace(config))
        token = _pass.set(current)
        try:
            with reflecting("memory manager", given, config):
                yield with_recorder(config)
        finally:
            _pass.reset(token)
        if current.refusals:
            raise current.refusals[0]

    def _apply_manager_output(self, output: Any, stored: Any, found: Any, new: Any) -> Any:
        """Work out which records each write of this run will be made from.

        This method is the only place where the run's removals are known before it writes.
        """
        stored, new, removed = super()._apply_manager_output(output, stored, found, new)
        if current := _pass.get():
            current.plan(stored + new, found, removed)
        return stored, new, removed


def watch_manager(target: Any, name: str | None, shared: bool) -> Any:
    if not isinstance(target, MemoryStoreManager) or isinstance(target, _WatchedManager):
        return target
    require_hooks("langmem", target, _HOOKS)
    manager = copy.copy(target)
    manager.__class__ = mixed_in(_WatchedManager, target.__class__, _naming=(name, shared))
    if manager._store is not None:
        manager._store = watch_store(manager._store, name, shared)
    return manager
