"""Wraps each of the client's methods that change points, as no single method carries them all."""

from collections.abc import Callable, Iterable, Sized
from itertools import islice, repeat
from typing import Any
from uuid import uuid4

from qdrant_client import models

from whowrote.integrations.common.changes import (
    ExpectedChange,
    apply,
    by_key,
    foresee,
    inherit,
    unforeseen,
)
from whowrote.integrations.common.proxy import Call, operation
from whowrote.integrations.common.steps import Steps
from whowrote.integrations.qdrant.arguments import Sent, by_point, sent_points
from whowrote.integrations.qdrant.plan import Plan
from whowrote.integrations.qdrant.points import Server
from whowrote.integrations.qdrant.reads import WatchedReads
from whowrote.sdk.access import MISSING

_COMPLETED = models.UpdateStatus.COMPLETED
BATCHES_AT_ONCE = 32  # for each worker, when an upload is fed by an iterator


class WatchedQdrantClient(WatchedReads):
    def _write(
        self,
        call: Call,
        predict: Callable[[Plan], Steps[None]],
        *,
        is_atomic: bool = False,
        upload: dict[str, Any] | None = None,
    ) -> Steps[Any]:
        """Record a write. For an upload, `upload` holds the arguments that replace the caller's."""
        memory = self.__whowrote__
        server: Server = self._server if upload is None else self._server.blocking
        namespace = yield from server.namespace(call["collection_name"])
        reading, plan = memory.read(), Plan(server, namespace, call["shard_key_selector"])
        if (planned := (yield from foresee(_changes(plan, predict)))) is None:
            return (yield from unforeseen(memory, namespace, lambda: call(**(upload or {}))))
        inherit(reading, planned)
        is_unawaited = upload is not None and not call.given.get("wait", True)
        if upload is not None and not is_unawaited:
            upload["wait"] = True  # an upload returns no status, so only waiting proves it
        return (
            yield from apply(
                memory,
                planned,
                lambda: call(**(upload or {})),
                by_key(lambda keys: server.payloads(namespace, keys)),
                is_atomic=is_atomic,
                is_pending=lambda result: is_unawaited or _is_pending(result),
            )
        )

    @operation
    def upsert(self, call: Call) -> Steps[Any]:
        return self._write(call, _upsert(call, sent_points(call["points"])), is_atomic=True)

    @operation
    def delete(self, call: Call) -> Steps[Any]:
        return self._write(call, lambda plan: plan.delete(call["points_selector"]))

    @operation
    def set_payload(self, call: Call) -> Steps[Any]:
        arguments = call["points"], call["payload"], call["key"]
        return self._write(call, lambda plan: plan.set_payload(*arguments))

    @operation
    def overwrite_payload(self, call: Call) -> Steps[Any]:
        arguments = call["points"], call["payload"]
        return self._write(call, lambda plan: plan.overwrite_payload(*arguments))

    @operation
    def delete_payload(self, call: Call) -> Steps[Any]:
        return self._write(call, lambda plan: plan.delete_payload(call["points"], call["keys"]))

    @operation
    def clear_payload(self, call: Call) -> Steps[Any]:
        return self._write(call, lambda plan: plan.overwrite_payload(call["points_selector"], {}))

    @operation
    def update_vectors(self, call: Call) -> Steps[Any]:
        arguments = call["points"], call["update_filter"]
        return self._write(call, lambda plan: plan.update_vectors(*arguments))

    @operation
    def delete_vectors(self, call: Call) -> Steps[Any]:
        return self._write(call, lambda plan: plan.delete_vectors(call["points"], call["vectors"]))

    @operation
    def batch_update_points(self, call: Call) -> Steps[Any]:
        return self._write(call, lambda plan: plan.batch(call["update_operations"]))

    @operation
    def upload_points(self, call: Call) -> Steps[None]:
        for points in _pieces(call["points"], call):
            predict = _upsert(call, sent_points(points))
            yield from self._write(call, predict, upload={"points": points})

    @operation
    def upload_collection(self, call: Call) -> Steps[None]:
        """Record an upload. Missing ids are made here, as Qdrant would not report those it made."""
        is_lazy = not isinstance(call["vectors"], Sized)
        ids = iter(lambda: str(uuid4()), None) if call["ids"] is None else iter(call["ids"])
        payloads = None if call["payload"] is None else iter(call["payload"])
        for vectors in _pieces(call["vectors"], call):
            count = len(next(iter(vectors.values()), ()) if isinstance(vectors, dict) else vectors)
            given = {"vectors": iter(vectors) if is_lazy else vectors}
            given["ids"] = list(islice(ids, count))
            given["payload"] = None if payloads is None else list(islice(payloads, count))
            each = repeat(None) if payloads is None else given["payload"]
            sent = zip(given["ids"], by_point(vectors), each, strict=False)
            yield from self._write(call, _upsert(call, sent), upload=given)

    def _drop(self, call: Call) -> Steps[Any]:
        server, name = self._server, call["collection_name"]
        server.forget_aliases()
        keys = yield from foresee(self._keys_in(name, call["shard_key"]))
        planned = [ExpectedChange(name, key, MISSING, is_sure=True) for key in keys or ()]
        try:
            if keys is None:
                return (yield from unforeseen(self.__whowrote__, name, call))
            return (yield from apply(self.__whowrote__, planned, call, is_atomic=False))
        finally:
            server.forget_aliases()  # they go with their collection

    def _keys_in(self, name: str, shard_key: Any) -> Steps[Iterable[str]]:
        server: Server = self._server
        if name != (yield from server.namespace(name)) or not (yield self.collection_exists(name)):
            return ()
        how = {"with_payload": False, "shard_key_selector": shard_key}
        return (yield from server.scroll(name, None, **how))

    delete_collection = operation(_drop)
    delete_shard_key = operation(_drop)
    recreate_collection = operation(_drop)

    @operation
    def update_collection_aliases(self, call: Call) -> Steps[Any]:
        try:
            return (yield call())
        finally:
            self._server.forget_aliases()

    def _snapshot(self, call: Call) -> Steps[Any]:
        self.__whowrote__.name_copies("Qdrant snapshots")
        return (yield call())

    create_full_snapshot = operation(_snapshot)
    create_shard_snapshot = operation(_snapshot)
    create_snapshot = operation(_snapshot)

    @operation
    def migrate(self, call: Call) -> Steps[Any]:
        self.__whowrote__.name_copies("collections migrated to another Qdrant")
        return (yield call())


def _changes(plan: Plan, predict: Callable[[Plan], Steps[None]]) -> Steps[list[ExpectedChange]]:
    yield from predict(plan)
    return plan.changes()


def _upsert(call: Call, points: Iterable[Sent]) -> Callable[[Plan], Steps[None]]:
    return lambda plan: plan.upsert(points, call["update_filter"], call["update_mode"])


def _is_pending(result: Any) -> bool:
    if type(result) is list:
        return any(map(_is_pending, result))
    return result is not None and result.status != _COMPLETED


def _pieces(items: Any, call: Call) -> Iterable[Any]:
    """Split an upload into pieces, as intents are recorded first and an iterator may be huge."""
    if isinstance(items, Sized):
        yield items
        return
    size = max(call["batch_size"], 1) * max(call["parallel"], 1) * BATCHES_AT_ONCE
    rest = iter(items)
    yield list(islice(rest, size))
    yield from iter(lambda: list(islice(rest, size)), [])
