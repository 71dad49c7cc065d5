"""The sessions that a watched session reaches, as transcripts. Their items are records already."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from whowrote.errors import UsageError
from whowrote.integrations.openai_agents.session_access import SessionAccess
from whowrote.sdk.transcripts import Message, Role

_ENVELOPE = "id", "call_id", "type", "role", "status", "name", "encrypted_content", "provider_data"


class SessionTranscripts:
    """A session's items, as transcripts.

    `session` is its outermost layer, as a layer may encrypt.
    """

    def __init__(self, name: str, session: Any, store: Any) -> None:
        self.name, self._session, self._access = name, session, SessionAccess(store)

    def sessions(self) -> list[str]:
        return self._access.namespaces()

    def messages(self, session: str) -> list[Message]:
        items = self._readable(session, self._access.items(session))
        return [Message(key, _role_of(item), _content_of(item)) for key, item in items.items()]

    def companions(self, session: str, keys: Collection[str]) -> list[str]:
        """Return the other items that must be removed with these, such as a tool call's result.

        A function's call and result need none, because their stand-ins stay paired.
        """
        stored = self._access.items(session)
        items = self._readable(session, stored)
        calls = {
            items[key].get("call_id")
            for key in items.keys() & keys
            if not str(stored[key].get("type")).startswith("function_call")
        } - {None}
        going = {*keys, *(key for key, item in items.items() if item.get("call_id") in calls)}
        # OpenAI refuses a reasoning item that is not followed by the item that it led to.
        is_next_going = False
        for key in reversed(items):
            if is_next_going and items[key].get("type") == "reasoning":
                going.add(key)
            is_next_going = key in going
        return sorted(going.difference(keys))

    def remove(self, session: str, keys: Collection[str]) -> None:
        self._access.remove(session, keys)

    def delete(self, session: str) -> None:
        self._access.clear(session)

    def _readable(self, session: str, stored: dict[str, Any]) -> dict[str, Any]:
        if not any("__enc__" in item for item in stored.values()):
            return stored
        layer = self._session
        while layer is not None and not hasattr(layer, "cipher"):
            layer = getattr(layer, "underlying_session", None)
        if layer is None or str(layer.session_id) != session:
            raise UsageError(
                f"Session {session!r} is encrypted. Give --store its watched EncryptedSession."
            )
        # Decrypt here, as the layer itself silently skips an item that is expired or has another
        # key.
        return {
            key: json.loads(layer.cipher.decrypt(item["payload"])) if "__enc__" in item else item
            for key, item in stored.items()
        }


def _role_of(item: dict[str, Any]) -> Role:
    if item.get("role") == "user":
        return "user"
    return "tool" if str(item.get("type")).endswith("_output") else "assistant"


def _content_of(value: Any, field: str = "") -> Any:
    if field == "arguments" and isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value)
    if isinstance(value, list):
        return [_content_of(item) for item in value]
    if isinstance(value, dict):
        return [_content_of(item, name) for name, item in value.items() if name not in _ENVELOPE]
    return value
