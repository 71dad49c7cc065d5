"""What a run's arguments say: whose turn it is, and what outside input it starts with."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain_core.messages import HumanMessage, convert_to_messages
from langgraph.types import Command

#: For each part of an identity, the names that it goes by. The first that is set wins.
NAMES = {
    "user": ("langgraph_auth_user_id", "user_id", "langgraph_user_id"),
    "tenant": ("tenant_id", "tenant", "org_id"),
    "session": ("thread_id", "session_id"),
    "credential": ("credential_id",),
    "generation": ("credential_generation",),
}


def identity_of(configs: Iterable[Mapping[str, Any] | None], context: object) -> dict[str, Any]:
    """Return the arguments for `turn`. `configs` go from the run's own to the most general."""
    places: list[object] = []
    for config in (config or {} for config in configs):
        places += config.get("configurable"), config, config.get("metadata")
    places.insert(3, context)  # straight after the run's own config

    def find(names: tuple[str, ...]) -> Any:
        values = (_field(place, name) for place in places if place for name in names)
        return next((value for value in values if value is not None), None)

    identity = {part: find(names) for part, names in NAMES.items()}
    credential = identity.pop("credential"), identity.pop("generation")
    return identity if None in credential else {**identity, "credential": credential}


def _field(place: object, name: str) -> Any:
    return place.get(name) if isinstance(place, Mapping) else getattr(place, name, None)


def sources_in(given: object) -> Iterator[tuple[str, object]]:
    """Of a chat, only the newest user messages are input: the rest entered earlier turns."""
    if isinstance(given, Command):
        if given.resume is not None:
            yield "resume", given.resume
        given = given.update
    if given is None:
        return
    messages = _field(given, "messages")
    if messages is None:
        yield "input", given
        return
    newest = []
    for raw in reversed(messages if isinstance(messages, list) else [messages]):
        try:
            [message] = convert_to_messages([raw])
        except Exception:  # a state whose `messages` are its own kind
            newest.append(raw)
            break
        if isinstance(message, HumanMessage):
            newest.append(message.content)
        elif message.type != "system":
            break
    for content in reversed(newest):
        yield "user", content
