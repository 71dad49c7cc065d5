"""What `undo_plan` and `holdings` return. The field names are also those of `--json`."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from whowrote.evidence.events import Absence, Form
from whowrote.queries.results import Gap
from whowrote.rules.facts import Turn
from whowrote.rules.lineage import Basis

#: The name of the turns that `undo` and `erase` write in. They read nothing.
REMEDY_TURN = "whowrote remedy"
#: What the turns of `undo` act under, and are found by.
UNDO_CREDENTIAL = "whowrote undo", 1

Order = Literal["undo", "spare"]

Action = Literal["restore", "remove", "leave"]
Concern = Literal[
    "exposed",
    "correction",
    "perhaps-correction",
    "same-text",
    "no-content",
    "unwatched",
    "excluded",
    "not-restorable",
    "left-deleted",
    "undone-before",
    "same-input",
    "read-by-them",
]

CONCERNS: dict[Concern, str] = {
    "exposed": "its writer had read it, and nothing shows that it was made from it",
    "correction": "it replaced it later, and was not made from it",
    "perhaps-correction": "it was made from it, but may have left the bad part out",
    "same-text": "it says the same, though nothing shows that it was made from it",
    "no-content": "its writer had read it, and without content a copy cannot be ruled out",
    "unwatched": "it replaced it with no recorded write",
    "excluded": "it was excluded",
    "not-restorable": "a merge removed it, and its value is not in the ledger",
    "left-deleted": "a merge removed it, and it stays deleted: an earlier undo was aimed at it",
    "undone-before": "it is not restored: an earlier undo was aimed at it, or at its origin",
    "same-input": "it is not restored: it was written from the same turn or source as the poison",
    "read-by-them": "no write of it is recorded, and nobody else has read it",
}


class Value(Struct, kw_only=True, gc=False):
    """A revision, with as much as is needed to review it or to put it back."""

    revision: str
    value: Any = None  # JSON data, with bytes in base64
    deleted: bool = False
    absent: Absence | Literal["not-captured", "pruned"] | None = None
    form: Form = "json"
    digest: str = ""  # "-" for a deletion, and empty if it is not known
    turn: str | None = None
    tenant: str | None = None
    user: str | None = None
    time: datetime
    parent: str | None = None  # the evidence: what it was made from or exposed to, and how
    basis: Basis | None = None


class Step(Struct, kw_only=True, gc=False):
    """What is to become of one record."""

    store: str
    namespace: str
    key: str
    action: Action
    current: Value  # what the ledger says that it holds
    restored: Value | None = None  # its last clean revision, which may be a deletion
    options: dict[str, Any] = {}  # as recorded with that revision, such as a TTL
    diff: list[str] = []
    note: str | None = None
    bad: list[str] = []  # the digests of what it must not hold
    good: list[str] = []  # the digests of what it may be left holding


class Review(Struct, kw_only=True):
    """A live record that is left alone, for a person to look at."""

    store: str
    namespace: str
    key: str | None
    current: Value
    concern: Concern
    unsure: bool  # it may still hold the poison, so the store is not called clean


class UndoPlan(Struct, kw_only=True):
    roots: list[str]  # the revisions that it starts from
    excluded: list[str] = []
    steps: list[Step] = []
    settled: list[Step] = []  # records that were touched, and need nothing now
    review: list[Review] = []
    exhaustive: bool
    gaps: list[Gap]
    as_of: datetime
    copies: list[str] = []  # places that hold these stores' content out of sight
    is_repeat: bool = False  # earlier undos, which still stand, started from all of its roots

    @property
    def orders(self) -> list[str]:
        """The names of the sources that tell later undos what this one was asked to do."""
        return [*(f"undo {id}" for id in self.roots), *(f"spare {id}" for id in self.excluded)]


def named_in(undo: Turn, order: Order) -> list[str]:
    """Return the ids that an undo's turn has one of its `orders` for."""
    orders = (source.name.partition(" ") for source in undo.sources)
    return [id for given, _, id in orders if given == order]


class Holding(Struct, gc=False):
    """What the ledger expects one record to hold."""

    namespace: str
    key: str
    revision: str
    digests: list[str]  # several if writes raced or are in doubt; "-" if deleted; "" if unknown
    expires: bool = False
