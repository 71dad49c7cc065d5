"""The client's methods that return points."""

from collections.abc import Iterable
from typing import Any

from whowrote.integrations.common.proxy import Call, Proxy, operation
from whowrote.integrations.common.serving import served
from whowrote.integrations.common.steps import Steps
from whowrote.integrations.qdrant.points import Server
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory
from whowrote.sdk.reads import Reading


class WatchedReads(Proxy):
    __whowrote__: Memory
    _server: Server

    def _read(self, call: Call) -> Steps[tuple[Reading, str, Any]]:
        namespace = yield from self._server.namespace(call["collection_name"])
        reading = self.__whowrote__.read()
        return reading, namespace, (yield call())

    @operation
    def retrieve(self, call: Call) -> Steps[Any]:
        reading, namespace, points = yield from self._read(call)
        return _serve(reading, namespace, points, call["with_payload"])

    @operation
    def scroll(self, call: Call) -> Steps[Any]:
        reading, namespace, page = yield from self._read(call)
        return _serve(reading, namespace, page[0], call["with_payload"]), page[1]

    @operation
    def query_points(self, call: Call) -> Steps[Any]:
        reading, namespace, response = yield from self._read(call)
        response.points[:] = _serve(reading, namespace, response.points, call["with_payload"])
        return response

    @operation
    def query_batch_points(self, call: Call) -> Steps[Any]:
        reading, namespace, responses = yield from self._read(call)
        for request, response in zip(call["requests"], responses, strict=False):
            response.points[:] = _serve(reading, namespace, response.points, request.with_payload)
        return responses

    @operation
    def query_points_groups(self, call: Call) -> Steps[Any]:
        reading, namespace, result = yield from self._read(call)
        hits = [hit for group in result.groups for hit in group.hits]
        kept = {id(hit) for hit in _serve(reading, namespace, hits, call["with_payload"])}
        for group in result.groups:
            group.hits[:] = (hit for hit in group.hits if id(hit) in kept)
        result.groups[:] = (group for group in result.groups if group.hits)
        if joined := [group.lookup for group in result.groups if group.lookup is not None]:
            lookup = call["with_lookup"]
            other = yield from self._server.namespace(getattr(lookup, "collection", lookup))
            wanted = getattr(lookup, "with_payload", None)
            kept = {id(one) for one in _serve(reading, other, joined, wanted is None or wanted)}
            for group in result.groups:
                group.lookup = group.lookup if id(group.lookup) in kept else None
        return result

    @operation
    def facet(self, call: Call) -> Steps[Any]:
        """Record a facet as a read of the namespace.

        It does not say which points its values are from.
        """
        reading, namespace, response = yield from self._read(call)
        if response.hits:
            reading.saw(namespace)
        if reading.may_withhold(namespace):
            response.hits[:] = (
                hit
                for hit in response.hits
                if reading.allowed(namespace, None, hit.value) is hit.value
            )
        return response

    @operation
    def search_matrix_offsets(self, call: Call) -> Steps[Any]:
        reading, namespace, matrix = yield from self._read(call)
        _saw_ids(reading, namespace, matrix.ids)
        return matrix

    @operation
    def search_matrix_pairs(self, call: Call) -> Steps[Any]:
        reading, namespace, matrix = yield from self._read(call)
        _saw_ids(reading, namespace, [id for pair in matrix.pairs for id in (pair.a, pair.b)])
        return matrix


def _serve(reading: Reading, namespace: str, points: list[Any], with_payload: Any) -> list[Any]:
    is_whole = with_payload is True
    seen = [(namespace, str(p.id), p.payload or ({} if is_whole else MISSING)) for p in points]
    changed, _ = reading.serve_all(seen, partial=not is_whole, searched=namespace)
    return served(points, changed, _with_payload) if changed else points


def _with_payload(point: Any, payload: dict[str, Any]) -> Any:
    point.payload = payload
    return point


def _saw_ids(reading: Reading, namespace: str, ids: Iterable[Any]) -> None:
    reading.saw_all([(namespace, str(id), MISSING) for id in dict.fromkeys(ids)], partial=True)
