"""One canonical value for a memory, from its stored payload or from what mem0 returns."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from whowrote.evidence.content import canonical

#: In the order of the name that mem0 itself gives a scope.
SCOPE = ("agent_id", "run_id", "user_id")
#: Payload keys that mem0 returns beside the text, and not under "metadata".
PROMOTED = ("actor_id", "attributed_to", "expiration_date", "role")
#: What mem0 keeps for its own use. It would make unrelated memories look alike.
BOOKKEEPING = ("created_at", "hash", "id", "text_lemmatized", "updated_at")
_RESERVED = frozenset(("data", *SCOPE, *PROMOTED, *BOOKKEEPING))
_SCALARS = frozenset((str, int, float, bool))

FIRST_LIMIT = 1000

Record = tuple[str, str, dict[str, Any]]


def namespace_of(fields: Mapping[str, Any]) -> str:
    namespace = ""
    for name in SCOPE:
        if id := fields.get(name):
            escaped = str(id).replace("%", "%25").replace("&", "%26").replace("+", "%2B")
            namespace += f"&{name}={escaped}"
    return namespace[1:]


def user_in(namespace: str) -> str | None:
    return dict(parse_qsl(namespace)).get("user_id")


def _value(text: Any, fields: Mapping[str, Any], metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Build a memory's canonical value. None is left out, as only some backends store it."""
    value = {"memory": text}
    for name in PROMOTED:
        if name in fields and fields[name] is not None:
            value[name] = fields[name]
    if not _RESERVED.issuperset(metadata) and (
        own := {k: v for k, v in metadata.items() if v is not None and k not in _RESERVED}
    ):
        value["metadata"] = own if _SCALARS.issuperset(map(type, own.values())) else _as_json(own)
    return value


def _as_json(metadata: dict[str, Any]) -> Any:
    """Return metadata as JSON data, as it is stored. Undo could not rebuild a date or a tuple."""
    try:
        return json.loads(canonical(metadata))
    except Exception:  # whether it can be stored is for the backend to say
        return metadata


def from_payload(key: object, payload: Mapping[str, Any] | None) -> Record:
    payload = payload or {}
    return namespace_of(payload), str(key), _value(payload.get("data", ""), payload, payload)


def from_result(item: Mapping[str, Any]) -> Record:
    value = _value(item["memory"], item, item.get("metadata") or {})
    return namespace_of(item), str(item["id"]), value


def options_of(payload: Mapping[str, Any]) -> dict[str, Any]:
    return {name: payload[name] for name in ("created_at", "updated_at", "id") if name in payload}


def to_payload(namespace: str, value: Mapping[str, Any]) -> dict[str, Any]:
    promoted = {name: value[name] for name in PROMOTED if name in value}
    scope = dict(parse_qsl(namespace))
    return {**value.get("metadata", {}), **promoted, **scope, "data": value["memory"]}


def points_in(result: Any) -> list[Any]:
    """Return the points in a result. It may be one point, nested lists, or a list and a cursor."""
    if isinstance(result, list | tuple):
        return [point for item in result for point in points_in(item)]
    return [result] if hasattr(result, "payload") else []


def find(store: Any, key: object) -> Record | None:
    for point in points_in(store.get(vector_id=key)):
        return from_payload(key, point.payload)
    return None
