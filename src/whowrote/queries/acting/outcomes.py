"""What the actions return. The field names are also those of `--json`."""

from datetime import datetime

from msgspec import Struct

from whowrote.queries.results import Gap
from whowrote.queries.undo_results import Step


class Acknowledged(Struct):
    acknowledged: list[str]  # the whole ids


class Reviewed(Struct):
    revision: str  # the poison
    included: list[str]
    dismissed: list[str]


class Suspension(Struct, kw_only=True):
    """A revision that a person has suspended, with all that went with it."""

    revision: str
    revisions: list[str]  # that revision, and those derived or likely derived from it
    records: int
    operator: str
    reason: str
    since: datetime


class Suspensions(Struct):
    suspensions: list[Suspension]  # newest first


class UnfilteredStore(Struct):
    """A store with readers that a suspension does not reach."""

    store: str
    way: str  # how they read it: "by-hand", "claude-code", "older-agent" or "spans"
    message: str


class Suspended(Struct, kw_only=True):
    suspensions: list[Suspension]  # one for each revision that was named
    revisions: list[str]  # all that those cover
    likely: list[str]  # likely suspects, which readers still get
    sessions: int  # conversations that hold the poison, which suspending does not reach
    gaps: list[Gap]
    unfiltered: list[UnfilteredStore] = []  # where some readers still get it


class Loss(Struct, kw_only=True):
    """Suspended statements that an agent dropped, by writing back a value that lacked them."""

    store: str
    namespace: str
    key: str
    statements: list[str]
    held_by: str  # the last revision that had them
    dropped_by: str
    step: Step | None  # what puts them back, or None if later edits are in the way


class Reinstated(Struct, kw_only=True):
    revisions: list[str]  # those that readers get again
    still_suspended: list[str]  # those that another suspension covers
    losses: list[Loss]
