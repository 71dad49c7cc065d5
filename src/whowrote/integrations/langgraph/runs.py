"""What a run's arguments say: whose turn it is, and what outside input it starts with."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain_core.messages import HumanMessage, convert_to_messages
from langgraph.types import Command

from whowrote.integrations.common.identity import field, identity_in
from whowrote.integrations.common.sources import newest_user_messages


def identity_of(configs: Iterable[Mapping[str, Any] | None], context: object) -> dict[str, Any]:
    """`configs` go from the run's own to the most general."""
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
    for content in newest_user_messages(_newest_first(messages)):
        yield "user", content


def _newest_first(messages: object) -> Iterator[tuple[str, object]]:
    for raw in reversed(messages if isinstance(messages, list) else [messages]):
        try:
            [message] = convert_to_messages([raw])
        except Exception:  # a state whose `messages` are its own kind
            yield "user", raw
            return
        yield "user" if isinstance(message, HumanMessage) else message.type, message.content
