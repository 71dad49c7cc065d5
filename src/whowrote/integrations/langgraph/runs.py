"""What a run's arguments say: whose turn it is, and what outside input it starts with."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain_core.messages import HumanMessage, convert_to_messages
from langgraph.types import Command

from whowrote.integrations.common.identity import field, identity_in
from whowrote.integrations.common.sources import Said, since_last_reply


def identity_of(configs: Iterable[Mapping[str, Any] | None], context: object) -> dict[str, Any]:
    """Return the identity in a run's configs and context. `configs` has the run's own first."""
    places: list[object] = []
    for config in (config or {} for config in configs):
        places += config.get("configurable"), config, config.get("metadata")
    places.insert(3, context)  # straight after the run's own config
    return identity_in(*places)


def sources_in(given: object) -> Iterator[tuple[str, object]]:
    if isinstance(given, Command):
        if given.resume is not None:
            yield "resume", given.resume
        given = given.update
    if given is None:
        return
    messages = field(given, "messages")
    if messages is None:
        yield "input", given
        return
    fields = given if isinstance(given, Mapping) else getattr(given, "__dict__", {})
    others = {name: it for name, it in fields.items() if name != "messages" and it is not None}
    if others:
        yield "input", others
    yield from since_last_reply(_newest_first(_listed(messages)))


def chat_in(given: object) -> Iterator[Said]:
    """Yield every message of an input, oldest first."""
    return filter(None, map(_said, _listed(field(given, "messages") or [])))


def _listed(messages: object) -> list[Any]:
    return messages if isinstance(messages, list) else [messages]


def _newest_first(messages: list[Any]) -> Iterator[Said]:
    for raw in reversed(messages):
        said = _said(raw)
        yield said or Said("user", raw)
        if said is None:  # nothing says which of the earlier ones were replies
            return


def _said(raw: Any) -> Said | None:
    try:
        [message] = convert_to_messages([raw])
    except Exception:  # a state whose `messages` are its own kind
        return None
    role = "user" if isinstance(message, HumanMessage) else message.type
    return Said(role, message.content, message.name)
