"""LangMem: a memory manager's merges, and an executor's hand-offs."""

import copy
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.store.base import Item, PutOp
from langmem.knowledge.extraction import MemoryStoreManager
from langmem.reflection import LocalReflectionExecutor, RemoteReflectionExecutor

from whowrote.errors import UsageError, WhowroteError
from whowrote.evidence.content import leaves
from whowrote.evidence.ids import mint
from whowrote.integrations.langgraph.recorder import with_recorder
from whowrote.integrations.langgraph.store import WatchedStore, watch_store
from whowrote.integrations.proxy import Methods
from whowrote.sdk.memory import Memory, memory_of
from whowrote.sdk.reads import Reading, Sighting
from whowrote.sdk.scopes import cancel, resume
from whowrote.sdk.turns import current_turn
from whowrote.sdk.writes import Attempt

TESTED = {"langmem": "0.0.30"}
METHODS = Methods(
    reads="get aget search asearch",
    writes="invoke ainvoke put aput delete adelete submit",
    neither="get_namespace store shutdown",
)

Record = tuple[tuple[str, ...], str]


def _words(content: object) -> set[str]:
    return set(re.findall(r"\w{4,}", " ".join(leaves(content)).lower()))


class _Pass:
    """One run of a manager: what it read, and what it means to do with it."""

    def __init__(self, manager: object, namespace: tuple[str, ...]) -> None:
        self.manager, self.id, self._namespace = manager, mint(), namespace
        self.sightings: dict[int, tuple[Item, Sighting]] = {}  # by id(), which the item keeps taken
        self.refusals: list[WhowroteError] = []
        self._removed: dict[str, Item] = {}
        self._parents: dict[Record, list[Item]] = {}

    def plan(self, kept: list[Any], found: dict[str, Item], removed: list[str]) -> None:
        """Take the model's decisions so far: `kept` is the id, kind and content of each memory.

        A rewrite comes from the record that it replaces. A removed record went into the new
        values that share a word with it, or else into any of them; and its removal comes from
        the same records as they do, so that undoing a merge brings back its sound inputs.
        """
        self._removed.update({id: found[id] for id in removed})
        parents: dict[Record, list[Item]] = {}
        words: dict[Record, set[str]] = {}
        for id, kind, content in kept:
            old = found.get(id)
            if old is None or (old.value["kind"], old.value["content"]) != (kind, content):
                record = (self._namespace, id) if old is None else (old.namespace, old.key)
                parents[record], words[record] = [] if old is None else [old], _words(content)
        heirs = {}
        for gone in self._removed.values():
            its_words = _words(gone.value["content"])
            heirs[gone] = [new for new in words if words[new] & its_words] or list(words)
            for heir in heirs[gone]:
                parents[heir].append(gone)
        for gone, its_heirs in heirs.items():
            merged = {item: None for heir in its_heirs for item in parents[heir]}
            parents[gone.namespace, gone.key] = list(merged)
        self._parents = parents

    def parents_of(self, op: PutOp) -> list[Sighting]:
        items = self._parents.get((op.namespace, op.key), ())
        return [self.sightings[id(item)][1] for item in items if id(item) in self.sightings]


_pass: ContextVar[_Pass | None] = ContextVar("whowrote.langmem", default=None)


class _PassStore(WatchedStore):
    """The store as one pass sees it."""

    def __init__(self, store: WatchedStore, current: _Pass) -> None:
        vars(self).update(vars(store), _pass=current)

    def _saw(self, reading: Reading, items: Sequence[Item]) -> Sequence[Sighting]:
        sightings = super()._saw(reading, items)
        for item, sighting in zip(items, sightings, strict=True):
            self._pass.sightings[id(item)] = item, sighting
        return sightings

    def _attempt(self, op: PutOp, parents: Sequence[Sighting] | None = None) -> Attempt:
        parents = self._pass.parents_of(op)
        attempt = super()._attempt(op, parents or None)
        if parents:
            attempt.intent.compaction = self._pass.id
        return attempt

    def put(self, *args: Any, **kwargs: Any) -> None:
        with self._keeping_refusal():
            super().put(*args, **kwargs)

    def delete(self, *args: Any, **kwargs: Any) -> None:
        with self._keeping_refusal():
            super().delete(*args, **kwargs)

    @contextmanager
    def _keeping_refusal(self) -> Iterator[None]:
        """`invoke` writes from a pool, and never looks at the results."""
        try:
            yield
        except WhowroteError as refusal:
            self._pass.refusals.append(refusal)
            raise


class _WatchedManager(MemoryStoreManager):  # type: ignore[misc]
    _naming: tuple[str | None, bool]

    @property
    def __whowrote__(self) -> Memory | None:
        return None if self._store is None else memory_of(self.store)

    @property
    def store(self) -> WatchedStore | None:
        """The manager keeps the first store that it meets, watched or not."""
        if (found := super().store) is None:
            return None
        self._store = store = watch_store(found, *self._naming)
        current = _pass.get()
        return _PassStore(store, current) if current and current.manager is self else store

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with self._passing(config) as recorded:
            return super().invoke(input, recorded, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with self._passing(config) as recorded:
            return await super().ainvoke(input, recorded, **kwargs)

    @contextmanager
    def _passing(self, config: RunnableConfig | None) -> Iterator[RunnableConfig]:
        config = ensure_config(config)
        current = _Pass(self, self.namespace(config))
        token = _pass.set(current)
        try:
            yield with_recorder(config)
        finally:
            _pass.reset(token)
        if current.refusals:
            raise current.refusals[0]

    def _apply_manager_output(self, output: Any, stored: Any, found: Any, new: Any) -> Any:
        """The only place where a pass's removals are known before its first write."""
        stored, new, removed = super()._apply_manager_output(output, stored, found, new)
        if current := _pass.get():
            current.plan(stored + new, found, removed)
        return stored, new, removed


class _Job:
    """A payload with its ticket. It is either run or discarded, whichever comes first."""

    def __init__(self, payload: object, ticket: str) -> None:
        self._payload, self._ticket, self._unclaimed = payload, ticket, threading.Lock()

    def discard(self, _: object = None) -> None:
        if self._unclaimed.acquire(blocking=False):
            cancel(self._ticket)

    def run(self, reflector: Any) -> Any:
        if not self._unclaimed.acquire(blocking=False):
            return None
        try:
            with resume(self._ticket):
                return reflector.invoke(self._payload)
        except BaseException:
            cancel(self._ticket)  # the executor never tries again
            raise


class _Resuming:
    def __init__(self, reflector: Any) -> None:
        self.reflector = reflector

    def invoke(self, job: object) -> Any:
        return job.run(self.reflector) if isinstance(job, _Job) else self.reflector.invoke(job)


class _WatchedExecutor(LocalReflectionExecutor):  # type: ignore[misc]
    @property
    def __whowrote__(self) -> Memory | None:
        return memory_of(self._reflector.reflector) or memory_of(self._store)

    def submit(self, payload: Any, /, *args: Any, after_seconds: int = 0, **kwargs: Any) -> Any:
        if turn := current_turn():
            payload = _Job(payload, turn.handoff(within=max(after_seconds, 0)))
        try:
            future: Future[Any] = super().submit(
                payload, *args, after_seconds=after_seconds, **kwargs
            )
        except BaseException:
            if turn:
                payload.discard()
            raise
        if turn:
            future.add_done_callback(payload.discard)
        return future


def _mix_in(target: Any, watched: type) -> None:
    """Keep what an application's own subclass overrides."""
    kind = type(target)
    is_plain = kind is watched.__base__
    target.__class__ = watched if is_plain else type(kind.__name__, (watched, kind), {})


def _watch_manager(target: Any, name: str | None, shared: bool) -> Any:
    if not isinstance(target, MemoryStoreManager) or isinstance(target, _WatchedManager):
        return target
    manager = copy.copy(target)
    _mix_in(manager, _WatchedManager)
    manager._naming = name, shared
    if manager._store is not None:
        manager._store = watch_store(manager._store, name, shared)
    return manager


def watch(target: Any, name: str | None, shared: bool) -> object | None:
    if isinstance(target, MemoryStoreManager):
        manager: object = _watch_manager(target, name, shared)
        return manager
    if isinstance(target, RemoteReflectionExecutor):
        raise UsageError(
            "A remote executor writes on another server, so watch the graph there. To keep the "
            "turn, put turn.handoff() in the payload, and whowrote.resume() it in that graph."
        )
    if not isinstance(target, LocalReflectionExecutor):
        return None
    # In place, since its worker thread is already running on this object.
    if target._store is not None:
        target._store = watch_store(target._store, name, shared)
    target._reflector = _Resuming(_watch_manager(target._reflector, name, shared))
    _mix_in(target, _WatchedExecutor)
    executor: object = target
    return executor
