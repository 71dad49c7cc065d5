"""Records what reaches mem0's vector store. `AsyncMemory` calls it in threads, with its context."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from typing import Any

from whowrote.errors import WhowroteError
from whowrote.integrations.common.changes import ExpectedChange, Found, apply, inherit
from whowrote.integrations.common.proxy import Call, Proxy, operation
from whowrote.integrations.common.steps import Steps
from whowrote.integrations.mem0 import records, resets
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory


@dataclass(slots=True)
class Errand:
    """The public mem0 method that is running, and the error of any write that was refused in it."""

    method: str
    refusal: WhowroteError | None = None


errand: ContextVar[Errand | None] = ContextVar("whowrote.mem0", default=None)


class WatchedVectorStore(Proxy):
    __whowrote__: Memory

    def _read(self, call: Call) -> Steps[Any]:
        """Record what `add` fetches, which the model sees. Other fetches stay inside mem0."""
        if (running := errand.get()) is not None and running.method != "add":
            return (yield call())
        reading = self.__whowrote__.read()
        result = yield call()
        points = records.points_in(result)
        changed, _ = reading.serve_all([records.from_payload(p.id, p.payload) for p in points])
        if not changed:
            return result
        return _served(result, {id(points[at]): value for at, value in changed.items()})

    get = operation(_read)
    keyword_search = operation(_read)
    list = operation(_read)
    search = operation(_read)
    search_batch = operation(_read)

    @operation
    def insert(self, call: Call) -> Steps[Any]:
        sent = zip(call["ids"] or (), call["payloads"] or (), strict=False)
        planned = [
            ExpectedChange(
                *records.from_payload(key, payload), MISSING, records.options_of(payload)
            )
            for key, payload in sent
        ]
        for change in planned:  # mem0 has just made its ids up; a direct caller may not have
            change.is_secret = errand.get() is not None
        return self._apply(planned, call)

    @operation
    def update(self, call: Call) -> Steps[Any]:
        key, payload = call["vector_id"], call["payload"]
        if payload is None:  # a new vector alone: mem0 does that only to entities
            return (yield call())
        reading, old = self.__whowrote__.read(), records.find(self.__wrapped__, key)
        change = ExpectedChange(*records.from_payload(key, payload), old[2] if old else MISSING)
        change.options = records.options_of(payload)
        change.inherits = old is not None and _carries_over(old[2], change.value)
        inherit(reading, [change])
        return (yield from self._apply([change], call))

    @operation
    def delete(self, call: Call) -> Steps[Any]:
        key = call["vector_id"]
        namespace, _, old = records.find(self.__wrapped__, key) or ("", key, MISSING)
        change = ExpectedChange(namespace, str(key), MISSING, old, is_idle=old is MISSING)
        return self._apply([change], call)

    def _drop(self, call: Call) -> Steps[Any]:
        if (running := errand.get()) is not None and running.method == "reset":
            return (yield call())
        planned = resets.deletions(self.__wrapped__)
        for change in planned:
            change.is_sure = not change.is_blind
        return (yield from self._apply(planned, call))

    delete_col = operation(_drop)
    reset = operation(_drop)

    def _apply(self, planned: Sequence[ExpectedChange], call: Callable[[], Any]) -> Steps[Any]:
        try:
            return (yield from apply(self.__whowrote__, planned, call, self._look, is_atomic=False))
        except WhowroteError as error:
            if (running := errand.get()) is not None:
                running.refusal = error  # mem0 is about to swallow it
            raise

    def _look(self, changes: Sequence[ExpectedChange]) -> Found:
        """Read the changed records back, as some backends log a failure and return normally."""
        found = []
        for change in changes:
            record = yield records.find(self.__wrapped__, change.key)
            found.append(record[2] if record else MISSING)
        return found


def _served(result: Any, values: dict[int, Any]) -> Any:
    """Return a result with new values in some points. `values` is keyed by each point's `id()`."""
    if isinstance(result, list | tuple):
        kept = (item for item in result if values.get(id(item)) is not MISSING)
        return type(result)(_served(item, values) for item in kept)
    if id(result) not in values:
        return result
    if (value := values[id(result)]) is MISSING:
        return None
    point = copy(result)
    point.payload = {**result.payload, **records.to_payload("", value)}
    point.payload.pop("text_lemmatized", None)  # it repeats the text
    return point


def _carries_over(old: dict[str, Any], new: dict[str, Any]) -> bool:
    kept = new.get("metadata", {})
    return old["memory"] == new["memory"] or any(
        kept.get(name) == item for name, item in old.get("metadata", {}).items()
    )
