"""Finds whose turn it is in a run's config or context."""

from collections.abc import Mapping
from enum import Enum
from typing import Any
from uuid import UUID

#: For each part of an identity, the names that it goes by. The first that is set wins.
NAMES = {
    "user": ("langgraph_auth_user_id", "user_id", "langgraph_user_id", "user"),
    "tenant": ("tenant_id", "tenant", "org_id"),
    "session": ("thread_id", "session_id"),
    "credential": ("credential_id",),
    "generation": ("credential_generation",),
}


def field(place: object, name: str) -> Any:
    return place.get(name) if isinstance(place, Mapping) else getattr(place, name, None)


def identity_in(*places: object) -> dict[str, Any]:
    """Return the arguments for `turn`. The places go from the run's own to the most general."""
    given = [place for place in places if place is not None]

    def find(names: tuple[str, ...]) -> Any:
        ids = (_as_id(field(place, name)) for place in given for name in names)
        return next((id for id in ids if id not in (None, "")), None)

    identity = {part: find(names) for part, names in NAMES.items()}
    name, generation = identity.pop("credential"), identity.pop("generation")
    if isinstance(generation, str) and generation.isdecimal():  # as from a header
        generation = int(generation)
    if name is not None and generation is not None:
        identity["credential"] = name, generation
    return identity


def _as_id(value: object) -> object:
    """Return a value as an id.

    Of a richer object take only its `id`, as its text may hold a secret.
    """
    if isinstance(value, Enum):
        return str(value.value)
    if not isinstance(value, str | int | UUID | None):
        value = field(value, "id")
    return value if isinstance(value, str | int | UUID) else None
