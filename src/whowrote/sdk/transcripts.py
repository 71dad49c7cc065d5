"""How `undo` and `erase` reach the messages of conversations. These calls leave no evidence."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, runtime_checkable

from msgspec import Struct

#: Only "user" and "tool" come from outside. "state" is any other text that a session keeps.
Role = Literal["user", "tool", "assistant", "state"]


class Message(Struct):
    """One thing that was said. A tool call's arguments are a message of their own."""

    key: str  # unique in its session. It stays the same when the content is replaced
    role: Role
    content: Any  # text, or JSON data
    time: datetime | None = None  # it was said no later than this


class Transcripts(Protocol):
    """A place that keeps the messages of many sessions, such as a checkpointer.

    If a store lists this place among its `copies`, set an attribute `copy` to that entry as results
    print it. A remedy that has checked the transcripts then stops listing it as unreached.
    """

    @property
    def name(self) -> str:
        """The name that turns give to `Turn.in_session`. It must be the same in every process."""

    def sessions(self) -> Iterable[str]:
        """Yield the id of each session that is kept here."""

    def messages(self, session: str) -> Sequence[Message]:
        """Return all that a session holds, oldest first. Raise if any of it cannot be read."""

    def delete(self, session: str) -> None:
        """Delete a session, with every earlier state of it."""


@runtime_checkable
class EditableTranscripts(Transcripts, Protocol):
    """Transcripts that can be mended. Any others can only be checked and deleted."""

    def replace(self, session: str, contents: Mapping[str, Any]) -> None:
        """Give the messages with these keys new contents: all of them, or raise and change none."""


@runtime_checkable
class RecordedTranscripts(Transcripts, Protocol):
    """Transcripts whose messages are also the records of the watched store with the same name."""

    def companions(self, session: str, keys: Collection[str]) -> Sequence[str]:
        """Return the keys of other messages that cannot stay once these are gone."""

    def remove(self, session: str, keys: Collection[str]) -> None:
        """Take these messages out, all of them or none, and leave a session that still runs."""


@runtime_checkable
class RecordHistories(Transcripts, Protocol):
    """Transcripts that hold a store's earlier values. Each session is the key of one record."""

    @property
    def history_of(self) -> str:
        """The name of the store that this is a change log of, as mem0's history table is."""


def transcripts_of(watched: object) -> Sequence[Transcripts]:
    """Return a watched object's transcripts: its own, as for a graph, or else its `Memory`'s."""
    memory = getattr(watched, "__whowrote__", watched)
    return getattr(watched, "__whowrote_transcripts__", None) or getattr(memory, "transcripts", ())
