"""The notices that take the place of messages, and the way back from them.

An undo records each replaced message as a read and a write of a record. The record's store is the
transcript, its namespace is the session's id and its key is the message's. So undoing that undo
restores the message as it would restore any other record.
"""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from whowrote.errors import UsageError
from whowrote.evidence.ids import derive
from whowrote.rules.sessions import SessionName
from whowrote.sdk.access import MISSING
from whowrote.sdk.transcripts import EditableTranscripts, Message

_is_notice_text = re.compile(r"\[This message was removed by whowrote: [0-9a-f]{16}\]").fullmatch


def notice_for(message: Message) -> Any:
    """Return the notice that replaces a message.

    It includes an id, so that notices differ, and it is an object if it replaces a tool call's
    arguments.
    """
    text = f"[This message was removed by whowrote: {derive(message.key)}]"
    return {"note": text} if isinstance(message.content, dict) else text


def is_notice(content: object) -> bool:
    if isinstance(content, dict) and content.keys() == {"note"}:
        content = content["note"]
    return isinstance(content, str) and _is_notice_text(content) is not None


def session_id(transcript: str, session: str) -> str:
    return SessionName(session, None, transcript).id


class MessageAccess:
    """Reaches the messages of some transcripts as the records of a store."""

    def __init__(self, transcripts: EditableTranscripts) -> None:
        self._transcripts = transcripts

    @cached_property
    def _sessions(self) -> dict[str, str]:
        name = self._transcripts.name
        if not (sessions := list(self._transcripts.sessions())):
            raise UsageError(empty_transcript(name))
        return {session_id(name, session): session for session in sessions}

    def _messages(self, namespace: str) -> Sequence[Message]:
        session = self._sessions.get(namespace)
        return () if session is None else self._transcripts.messages(session)

    def get(self, namespace: str, key: str) -> Any:
        return next((m.content for m in self._messages(namespace) if m.key == key), MISSING)

    def put(self, namespace: str, key: str, value: Any, options: Mapping[str, Any]) -> None:
        self._transcripts.replace(self._sessions[namespace], {key: value})

    def delete(self, namespace: str, key: str) -> None:
        raise UsageError(
            "A message cannot be deleted like a record. Add --sessions to replace it with a notice."
        )


def empty_transcript(name: str) -> str:
    return (
        f"{name!r} holds no conversation at all, though the agent has had some. Give the one that "
        "the agent uses. If that is kept in the agent's process, do this from Python there."
    )
