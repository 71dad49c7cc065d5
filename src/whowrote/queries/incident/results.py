"""What `incident` returns."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from whowrote.queries.acting.outcomes import UnfilteredStore
from whowrote.queries.results import Impact, Input, Source
from whowrote.queries.undo_results import UndoPlan

Measure = Literal["undo", "include", "dismiss", "mend", "suspend", "reinstate", "ack"]


class AffectedUser(Struct, kw_only=True):
    """One user's turns that had the poison in view. With no `user`, the turns that named nobody."""

    user: str | None
    tenant: str | None
    turns: int
    replies: int
    repeating: int  # those of the replies that hold the poison's rare words
    first: datetime
    last: datetime


class Reply(Struct, kw_only=True):
    """An answer that went to a user, from a turn that had the poison in view."""

    value: Any
    turn: str
    user: str | None
    tenant: str | None
    time: datetime
    words: list[str]  # the poison's rare words that it holds


class Action(Struct, kw_only=True):
    """Something that a person did about the poison."""

    action: Measure
    subjects: list[str]  # the ids of revisions, messages, sessions or gaps
    time: datetime
    operator: str | None
    reason: str | None
    turn: str | None = None  # that of the undo which recorded it


class Remaining(Struct, kw_only=True):
    """What stops the store from being called clean, as far as the ledger shows."""

    records: int  # that an undo would change
    suspects: int  # that a person has to include or dismiss
    sessions: int  # conversations that an undo has not mended
    gaps: int

    @property
    def is_nothing(self) -> bool:
        return not (self.records or self.suspects or self.sessions or self.gaps)


class Incident(Struct, kw_only=True):
    impact: Impact  # here each revision that is not cleared has `current`
    plan: UndoPlan
    passage: Input | None  # the input that most likely gave the poison. That is never proof
    source: Source | None  # the whole of it, if it is a source
    users: list[AffectedUser]  # those who were told the poison most often come first
    replies: list[Reply]  # oldest first
    suspended: list[str]  # the revisions in the impact that readers are kept from
    is_suspended: bool  # a person has suspended this very revision, and not reinstated it
    actions: list[Action]  # oldest first
    remaining: Remaining
    unfiltered: list[UnfilteredStore] = []  # where a suspension does not reach every reader
