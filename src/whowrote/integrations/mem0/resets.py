"""What dropping a whole collection removes."""

from contextlib import suppress
from typing import Any

from whowrote.integrations.common.changes import ExpectedChange, unknown_records
from whowrote.integrations.mem0 import records
from whowrote.integrations.mem0.lookups import every_point, some_points
from whowrote.sdk.access import MISSING

#: What to ask for when a backend refuses to list everything, as Pinecone does beyond 4 MB.
SMALLER_LIMITS = (10_000, 1000, 500, 100)


def deletions(store: Any) -> list[ExpectedChange]:
    """Return an expected deletion for each record of a store.

    If some records cannot be listed, one extra deletion stands for them all, and stays in doubt.
    """
    with suppress(Exception):  # our lookup must not fail the caller's call
        return [_deletion(point) for point in every_point(store)]
    for limit in SMALLER_LIMITS:
        with suppress(Exception):
            points = some_points(store, limit)
            return [*map(_deletion, points), *[unknown_records("")] * (len(points) >= limit)]
    return [unknown_records("")]


def _deletion(point: Any) -> ExpectedChange:
    namespace, key, value = records.from_payload(point.id, point.payload)
    return ExpectedChange(namespace, key, MISSING, value)


def survivors(store: Any) -> dict[str, Any]:
    found = (records.from_payload(point.id, point.payload) for point in every_point(store))
    return {key: value for _, key, value in found}
