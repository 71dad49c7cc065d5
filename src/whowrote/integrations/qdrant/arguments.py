"""Normalises the arguments that Qdrant accepts in several shapes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from operator import attrgetter
from typing import Any

from pydantic_core import to_jsonable_python
from qdrant_client import grpc, models
from qdrant_client.conversions.conversion import GrpcToRest

Payload = dict[str, Any]
#: A point's id, vectors and payload, as the caller gave them.
Sent = tuple[Any, Any, Any]

_PARTS = attrgetter("id", "vector", "payload")
_FROM_GRPC: dict[type, Callable[[Any], Any]] = {
    grpc.PointStruct: GrpcToRest.convert_point_struct,
    grpc.PointsSelector: GrpcToRest.convert_points_selector,
    grpc.Filter: GrpcToRest.convert_filter,
}


def sent_points(points: Any) -> Iterator[Sent]:
    """Yield each point's id, vectors and payload. It is lazy, so an odd shape fails no call."""
    if type(points) is not list and isinstance(points, models.Batch):  # Pydantic's check is slow
        vectors: Any = points.vectors
        yield from zip(points.ids, by_point(vectors), points.payloads or repeat(None), strict=False)
    else:
        yield from map(_PARTS, map(as_point, points))


def as_point(given: Any) -> Any:
    """Return a point as a model. The REST client also accepts a plain dict."""
    return models.PointStruct.model_validate(given) if isinstance(given, dict) else as_rest(given)


def by_point(vectors: Any) -> Iterable[Any]:
    """Turn columns of named vectors into each point's own."""
    if not isinstance(vectors, dict):
        return vectors  # type: ignore[no-any-return]
    rows = zip(*vectors.values(), strict=False)
    return (dict(zip(vectors, row, strict=True)) for row in rows) if vectors else repeat({})


def as_rest(given: Any) -> Any:
    convert = _FROM_GRPC.get(type(given))
    return given if convert is None else convert(given)


def as_json(payload: Any) -> Payload:
    return to_jsonable_python(payload, fallback=repr) if payload else {}
