"""The client's methods that return points."""

from collections.abc import Iterable
from typing import Any

from whowrote.integrations.common.proxy import Call, Proxy, operation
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
        _saw(reading, namespace, points, call["with_payload"])
        return points

    @operation
    def scroll(self, call: Call) -> Steps[Any]:
        reading, namespace, page = yield from self._read(call)
        _saw(reading, namespace, page[0], call["with_payload"])
        return page

    @operation
    def query_points(self, call: Call) -> Steps[Any]:
        reading, namespace, response = yield from self._read(call)
        _saw(reading, namespace, response.points, call["with_payload"])
        return response

    @operation
    def query_batch_points(self, call: Call) -> Steps[Any]:
        reading, namespace, responses = yield from self._read(call)
        for request, response in zip(call["requests"], responses, strict=False):
            _saw(reading, namespace, response.points, request.with_payload)
        return responses

    @operation
    def query_points_groups(self, call: Call) -> Steps[Any]:
        reading, namespace, result = yield from self._read(call)
        hits = [hit for group in result.groups for hit in group.hits]
        _saw(reading, namespace, hits, call["with_payload"])
        if joined := [group.lookup for group in result.groups if group.lookup is not None]:
            lookup = call["with_lookup"]
            other = yield from self._server.namespace(getattr(lookup, "collection", lookup))
            wanted = getattr(lookup, "with_payload", None)
            _saw(reading, other, joined, True if wanted is None else wanted)
        return result

    @operation
    def facet(self, call: Call) -> Steps[Any]:
        """It returns payload values, and does not say whose."""
        reading, namespace, response = yield from self._read(call)
        if response.hits:
            reading.saw(namespace)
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


def _saw(reading: Reading, namespace: str, points: Iterable[Any], with_payload: Any) -> None:
    is_whole = with_payload is True
    seen = [(namespace, str(p.id), p.payload or ({} if is_whole else MISSING)) for p in points]
    reading.saw_all(seen, partial=not is_whole, searched=namespace)


def _saw_ids(reading: Reading, namespace: str, ids: Iterable[Any]) -> None:
    reading.saw_all([(namespace, str(id), MISSING) for id in dict.fromkeys(ids)], partial=True)
