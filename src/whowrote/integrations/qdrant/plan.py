"""Works out what a call will do to each point, as Qdrant answers only "completed".

Payloads and filters are handled by the code that the client's local mode uses.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter
from qdrant_client import models
from qdrant_client.local.json_path_parser import parse_json_path
from qdrant_client.local.payload_filters import check_filter
from qdrant_client.local.payload_value_setter import (
    delete_value_by_key,
    merge_payload,
    set_value_by_key,
)

from whowrote.errors import UsageError
from whowrote.integrations.common.changes import UNKNOWN, ExpectedChange, keeps_content
from whowrote.integrations.common.steps import Steps
from whowrote.integrations.qdrant.arguments import Payload, Sent, as_json, as_rest, sent_points
from whowrote.integrations.qdrant.points import PAGE, Server, id_of, key_of, pack_vectors
from whowrote.sdk.access import MISSING


@dataclass(slots=True)
class _Point:
    before: Any  # a payload, MISSING or UNKNOWN
    payload: Any
    vectors: dict[str, Any]
    shard_key: Any = None
    is_changed: bool = False
    is_sure: bool = True
    attempted: Any = UNKNOWN  # what a write that will be passed over asked for
    edits: list[Callable[[Payload], None]] | None = field(default_factory=list)

    def replace(self, payload: Any) -> None:
        self.payload, self.edits, self.is_changed = payload, None, True

    def merge(self, payload: Payload) -> Payload:
        merged = deepcopy(payload)
        for edit in self.edits or ():
            edit(merged)
        return merged


class Plan:
    """The net effect of one call's operations, in order, on one collection."""

    def __init__(self, server: Server, namespace: str, shard_key: Any) -> None:
        self._server, self._namespace, self.shard_key = server, namespace, shard_key
        self._points: dict[str, _Point] = {}
        self._keeps_vectors = keeps_content()
        self._is_batch = False

    def changes(self) -> list[ExpectedChange]:
        planned = []
        for key, point in self._points.items():
            change = ExpectedChange(self._namespace, key, point.payload, point.before)
            if not point.is_changed:
                change.value, change.is_idle = point.attempted, True
            elif point.before is point.payload is MISSING:
                change.is_idle = True
            else:
                change.is_sure = point.is_sure
                if point.payload is not MISSING:
                    change.options = {"vectors": point.vectors}
                    if point.shard_key is not None:
                        change.options["shard_key"] = point.shard_key
                if point.edits is not None:
                    change.merge = point.merge
                    change.inherits = point.merge({}) != point.payload
            if change.value is not UNKNOWN:
                planned.append(change)
        return planned

    def upsert(self, points: Iterable[Sent], condition: Any, mode: Any) -> Steps[None]:
        sent = [(key_of(id), vectors, payload) for id, vectors, payload in points]
        is_plain = condition is None and mode in (None, models.UpdateMode.UPSERT)
        passing: set[str] = set()
        if not is_plain:
            yield from self._load([key for key, _, _ in sent], with_vectors=False)
            passing = yield from self._passing([key for key, _, _ in sent], condition)
        for key, vectors, payload in sent:
            point = self._points.setdefault(key, _Point(UNKNOWN, UNKNOWN, {}))
            if point.payload is MISSING:
                is_taken = mode != models.UpdateMode.UPDATE_ONLY
            else:
                is_taken = is_plain or (mode != models.UpdateMode.INSERT_ONLY and key in passing)
            if is_taken:
                point.replace(as_json(payload))
                point.vectors = pack_vectors(vectors) if self._keeps_vectors else {}
                point.shard_key, point.is_sure = self.shard_key, is_plain
            else:
                point.attempted = as_json(payload)

    def delete(self, selector: Any) -> Steps[None]:
        for point in (yield from self._select(selector, MISSING, with_vectors=False)):
            point.replace(MISSING)

    def overwrite_payload(self, selector: Any, payload: Any) -> Steps[None]:
        for point in (yield from self._select(selector, as_json(payload))):
            point.replace(as_json(payload))

    def set_payload(self, selector: Any, payload: Any, key: str | None) -> Steps[None]:
        patch, path = as_json(payload), None if key is None else parse_json_path(key)

        def edit(old: Payload) -> None:
            if path is None:
                merge_payload(old, deepcopy(patch))
            else:
                set_value_by_key(old, path, deepcopy(patch))

        return self._edit(selector, edit, patch)

    def delete_payload(self, selector: Any, keys: Sequence[str]) -> Steps[None]:
        paths = [parse_json_path(key) for key in keys]

        def edit(old: Payload) -> None:
            for path in paths:
                delete_value_by_key(old, path)

        return self._edit(selector, edit, {})

    def _edit(self, selector: Any, edit: Callable[[Payload], None], asked: Any) -> Steps[None]:
        for point in (yield from self._select(selector, asked)):
            point.payload, point.is_changed = deepcopy(point.payload), True
            edit(point.payload)
            if point.edits is not None:
                point.edits.append(edit)

    def update_vectors(self, points: Sequence[Any], condition: Any) -> Steps[None]:
        points = [models.PointVectors(**it) if isinstance(it, dict) else it for it in points]
        keys = [key_of(point.id) for point in points]
        yield from self._load(keys, with_vectors=True)
        passing = yield from self._passing(keys, condition)
        for key, sent in zip(keys, points, strict=True):
            point = self._points[key]
            point.attempted = {} if point.payload is MISSING else point.payload
            if key in passing:
                point.vectors, point.is_changed = point.vectors | pack_vectors(sent.vector), True

    def delete_vectors(self, selector: Any, names: Sequence[str]) -> Steps[None]:
        for point in (yield from self._select(selector, {})):
            point.vectors = {name: v for name, v in point.vectors.items() if name not in names}
            point.is_changed = True

    def _select(self, selector: Any, asked: Any, with_vectors: bool = True) -> Steps[list[_Point]]:
        """Return the points that exist and are selected, by their ids or by a filter."""
        selector = as_rest(selector)
        if getattr(selector, "shard_key", None) is not None:
            self.shard_key = selector.shard_key
        if getattr(selector, "points", None) is not None:
            selector = selector.points
        selector = getattr(selector, "filter", selector)
        if isinstance(selector, list):
            keys = list(dict.fromkeys(map(key_of, selector)))
            yield from self._load(keys, with_vectors)
            for key in keys:
                self._points[key].attempted = asked
        elif isinstance(selector, models.Filter):
            how = self._how(with_vectors)
            found = yield from self._server.scroll(self._namespace, selector, **how)
            self._keep(found, found)
            keys = [key for key in self._points if self._passes(key, selector, key in found)]
            for key in keys:  # it may stop matching before the call arrives
                self._points[key].is_sure = False
        else:
            keys = []  # not a selector, as Qdrant is about to say
        return [self._points[key] for key in keys if self._points[key].payload is not MISSING]

    def _passing(self, keys: list[str], condition: Any) -> Steps[set[str]]:
        present = [key for key in keys if self._points[key].payload is not MISSING]
        if condition is None:
            return set(present)
        condition = as_rest(condition)
        found: set[str] = set()
        for start in range(0, len(present), PAGE):
            ids = models.HasIdCondition(has_id=list(map(id_of, present[start : start + PAGE])))
            both, how = models.Filter(must=[ids, condition]), self._how(False)
            found.update((yield from self._server.scroll(self._namespace, both, **how)))
        return {key for key in present if self._passes(key, condition, key in found)}

    def _passes(self, key: str, condition: models.Filter, on_server: bool) -> bool:
        """Say whether a point passes a filter.

        A point that this call has changed is tested locally. For any other, `on_server` is the
        answer.
        """
        point = self._points[key]
        if not point.is_changed:
            return on_server
        has_vector = dict.fromkeys(point.vectors, True)
        return point.payload is not MISSING and check_filter(
            condition, point.payload, id_of(key), has_vector
        )

    def _how(self, with_vectors: bool) -> dict[str, Any]:
        wanted = self._keeps_vectors and (with_vectors or self._is_batch)
        return {"with_vectors": wanted, "shard_key_selector": self.shard_key}

    def _load(self, keys: list[str], with_vectors: bool) -> Steps[None]:
        new = [key for key in dict.fromkeys(keys) if key not in self._points]
        found = yield from self._server.retrieve(self._namespace, new, **self._how(with_vectors))
        self._keep(new, found)

    def _keep(self, keys: Iterable[str], found: dict[str, Any]) -> None:
        for key in keys:
            if key in self._points:
                continue
            if (record := found.get(key)) is None:
                self._points[key] = _Point(MISSING, MISSING, {})
            else:
                payload, vectors = record.payload or {}, pack_vectors(record.vector)
                self._points[key] = _Point(payload, payload, vectors, record.shard_key)

    def batch(self, operations: Sequence[Any]) -> Steps[None]:
        self._is_batch = True  # a later operation may need the vectors that an earlier one did not
        for operation in operations:
            if isinstance(operation, dict):
                operation = TypeAdapter(models.UpdateOperation).validate_python(operation)
            [(kind, step)] = operation
            self.shard_key = step.shard_key
            if kind == "upsert":
                points = step.batch if isinstance(step, models.PointsBatch) else step.points
                yield from self.upsert(sent_points(points), step.update_filter, step.update_mode)
            elif kind == "delete":
                yield from self.delete(step)
            elif kind == "set_payload":
                yield from self.set_payload(step, step.payload, step.key)
            elif kind in ("overwrite_payload", "clear_payload"):
                yield from self.overwrite_payload(step, getattr(step, "payload", {}))
            elif kind == "delete_payload":
                yield from self.delete_payload(step, step.keys)
            elif kind == "update_vectors":
                yield from self.update_vectors(step.points, step.update_filter)
            elif kind == "delete_vectors":
                yield from self.delete_vectors(step, step.vector)
            else:
                raise UsageError(f"whowrote cannot record Qdrant's {kind!r}. Upgrade whowrote.")
