"""A `BaseStore` that records what another one is asked, and what it returns.

Each method calls the wrapped method of the same name, not `batch`. An async store's own queue then
still joins concurrent calls into one query, while each is recorded in its caller's context.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

from langgraph.store.base import (
    NOT_PROVIDED,
    BaseStore,
    GetOp,
    InvalidNamespaceError,
    Item,
    NotProvided,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from whowrote.errors import UsageError
from whowrote.integrations.common.changes import ExpectedChange, Found, apply
from whowrote.integrations.common.methods import Methods
from whowrote.integrations.common.proxy import Proxy
from whowrote.integrations.common.serving import served
from whowrote.integrations.common.steps import Steps, arun, run
from whowrote.integrations.langgraph.backends import backend_of
from whowrote.integrations.langgraph.deletions import Deletions, note_absent
from whowrote.integrations.langgraph.store_access import StoreAccess
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory
from whowrote.sdk.reads import Reading, Sighting

METHODS = Methods(
    reads="get aget search asearch",
    writes="put aput delete adelete batch abatch",
    neither="""list_namespaces alist_namespaces setup from_conn_string stop_ttl_sweeper
        supports_ttl ttl_config index_config embeddings conn pipe lock loop is_setup
        supports_pipeline MIGRATIONS VECTOR_MIGRATIONS""",
    unseen="sweep_ttl start_ttl_sweeper",
)
#: Raised for a bad argument, before the store is touched.
_REJECTS = InvalidNamespaceError, NotImplementedError

AnItem = TypeVar("AnItem", bound=Item)
Labels = tuple[str, ...]
Index = Literal[False] | list[str] | None
Ttl = float | NotProvided | None


def _dotted(namespace: Labels) -> str:
    return ".".join(map(str, namespace))


def _with_value(item: AnItem, value: dict[str, Any]) -> AnItem:
    """Return a copy of an item with a new value. An in-memory store hands out its own items."""
    edited = copy(item)
    edited.value = value
    return edited


class WatchedStore(Proxy, BaseStore):
    __wrapped__: BaseStore
    __whowrote__: Memory

    def __init__(self, inner: BaseStore, memory: Memory) -> None:
        super().__init__(
            inner, __whowrote__=memory, _backend=backend_of(inner), _deletions=Deletions()
        )

    def get(self, namespace: Labels, key: str, **options: Any) -> Item | None:
        reading = self.__whowrote__.read()
        item = self.__wrapped__.get(namespace, key, **options)
        return self._got(reading, namespace, key, item)

    async def aget(self, namespace: Labels, key: str, **options: Any) -> Item | None:
        reading = self.__whowrote__.read()
        item = await self.__wrapped__.aget(namespace, key, **options)
        return self._got(reading, namespace, key, item)

    def search(self, namespace_prefix: Labels, /, **options: Any) -> list[SearchItem]:
        reading = self.__whowrote__.read()
        items = self.__wrapped__.search(namespace_prefix, **options)
        return self._found(reading, namespace_prefix, items)

    async def asearch(self, namespace_prefix: Labels, /, **options: Any) -> list[SearchItem]:
        reading = self.__whowrote__.read()
        items = await self.__wrapped__.asearch(namespace_prefix, **options)
        return self._found(reading, namespace_prefix, items)

    def put(
        self,
        namespace: Labels,
        key: str,
        value: Mapping[str, Any],
        index: Index = None,
        *,
        ttl: Ttl = NOT_PROVIDED,
    ) -> None:
        inner, op = self.__wrapped__, PutOp(namespace, key, value, index, self._minutes(ttl))
        run(
            self._write([op], lambda: inner.put(namespace, key, value, index, ttl=ttl), inner.batch)
        )

    async def aput(
        self,
        namespace: Labels,
        key: str,
        value: Mapping[str, Any],
        index: Index = None,
        *,
        ttl: Ttl = NOT_PROVIDED,
    ) -> None:
        inner, op = self.__wrapped__, PutOp(namespace, key, value, index, self._minutes(ttl))
        if self._deletions:
            await self._deletions.wait_for(namespace, key)
        await arun(
            self._write(
                [op], lambda: inner.aput(namespace, key, value, index, ttl=ttl), inner.abatch
            )
        )

    def delete(self, namespace: Labels, key: str) -> None:
        inner, op = self.__wrapped__, PutOp(namespace, key, None)
        run(self._write([op], lambda: inner.delete(namespace, key), inner.batch))

    async def adelete(self, namespace: Labels, key: str) -> None:
        inner, op = self.__wrapped__, PutOp(namespace, key, None)
        with self._deletions.making(namespace, key):
            await arun(self._write([op], lambda: inner.adelete(namespace, key), inner.abatch))

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return run(self._batch(list(ops), self.__wrapped__.batch))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await arun(self._batch(list(ops), self.__wrapped__.abatch))

    def list_namespaces(self, **options: Any) -> list[Labels]:
        return self.__wrapped__.list_namespaces(**options)

    async def alist_namespaces(self, **options: Any) -> list[Labels]:
        return await self.__wrapped__.alist_namespaces(**options)

    def _got(self, reading: Reading, namespace: Labels, key: str, item: Item | None) -> Item | None:
        if item is None:
            reading.saw_nothing(_dotted(namespace), key)
            return None
        items = self._serve(reading, [item])[0]
        return items[0] if items else None

    def _found(self, reading: Reading, prefix: Labels, items: list[AnItem]) -> list[AnItem]:
        given = self._serve(reading, items)[0]
        if not items:
            reading.saw_nothing(_dotted(prefix))
        return given

    def _serve(
        self, reading: Reading, items: list[AnItem]
    ) -> tuple[list[AnItem], Sequence[Sighting | None]]:
        """Return the items that the caller gets, and a sighting for each."""
        changed, sightings = reading.serve_all(
            [(_dotted(item.namespace), str(item.key), item.value) for item in items]
        )
        if not changed:
            return items, sightings
        return served(items, changed, _with_value), [each for each in sightings if each]

    def _batch(self, ops: list[Op], batch: Callable[[Any], Any]) -> Steps[list[Result]]:
        reading = self.__whowrote__.read()
        results: list[Result] = yield from self._write(ops, lambda: batch(ops), batch)
        given: list[Any] = list(results)
        for at, op in enumerate(ops[: len(given)]):
            if isinstance(op, GetOp):
                given[at] = self._got(reading, op.namespace, op.key, given[at])
            elif isinstance(op, SearchOp):
                given[at] = self._found(reading, op.namespace_prefix, given[at])
        return given

    def _write(
        self, ops: Sequence[Op], call: Callable[[], Any], batch: Callable[[Any], Any]
    ) -> Steps[Any]:
        """Record a batch of writes. After an error, read the records back to see what was stored.

        SQLite commits the first half of a failed batch, and an async store batches the writes of
        different callers.
        """
        puts = [op for op in ops if isinstance(op, PutOp)]
        changes = [self._change(op) for op in puts]
        if len(changes) > 1:  # a batch applies only its last write to a record
            last = {(change.namespace, change.key): change for change in changes}
            for change in changes:
                change.is_idle = last[change.namespace, change.key] is not change

        doomed = [pair for pair in zip(puts, changes, strict=True) if pair[0].value is None]
        if doomed:
            yield from note_absent(doomed, batch)

        def look(_: object) -> Found:
            items = yield batch([GetOp(op.namespace, str(op.key), False) for op in puts])
            return [MISSING if item is None else item.value for item in items]

        memory = self.__whowrote__
        return (yield from apply(memory, changes, call, look, is_atomic=False, rejects=_REJECTS))

    def _change(self, op: PutOp) -> ExpectedChange:
        change = ExpectedChange(_dotted(op.namespace), op.key, MISSING, is_sure=True)
        if op.value is not None:
            change.value, change.options = self._backend.as_stored(op.value), {}
            if op.index is not None:
                change.options["index"] = op.index
            if op.ttl is not None or self._minutes(NOT_PROVIDED) is not None:
                change.options["ttl"] = op.ttl  # None too, or a restore would get the default
        return change

    def _minutes(self, ttl: Ttl) -> float | None:
        if isinstance(ttl, NotProvided):
            return (self.__wrapped__.ttl_config or {}).get("default_ttl")
        return ttl

    @property
    def supports_ttl(self) -> bool:  # type: ignore[override]
        return self.__wrapped__.supports_ttl

    @property
    def ttl_config(self) -> Any:  # type: ignore[override]
        return self.__wrapped__.ttl_config

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)


_by_inner: WeakValueDictionary[int, WatchedStore] = WeakValueDictionary()


def watched_already(store: BaseStore) -> WatchedStore | None:
    return store if isinstance(store, WatchedStore) else _by_inner.get(id(store))


def watch_store(store: BaseStore, name: str | None = None, shared: bool = False) -> WatchedStore:
    """Return the watched form of a store. The same store always gives the same object and name."""
    if isinstance(store, WatchedStore):
        return store
    if (watched := _by_inner.get(id(store))) is None:
        memory = Memory(name or "langgraph", access=StoreAccess(store), strict=False)
        watched = _by_inner.setdefault(id(store), WatchedStore(store, memory))
    memory = watched.__whowrote__
    if name not in (None, memory.name):
        raise UsageError(
            f"This store is already watched as {memory.name!r}, and under a second name each "
            "would miss the other's writes. Watch it once, and pass that around."
        )
    memory.shared = memory.shared or bool(shared)
    return watched
