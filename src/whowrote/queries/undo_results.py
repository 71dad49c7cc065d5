"""What `undo_plan` and `holdings` return. The field names are also those of `--json`."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

from whowrote.evidence.events import Absence, Form
from whowrote.queries.results import Gap, HeldSession
from whowrote.rules.lineage import Basis
from whowrote.rules.suspicion import Poison

#: The name of the turns that `undo` and `erase` write in. They read nothing.
REMEDY_TURN = "whowrote remedy"
#: The credential of the turns that record decisions. Those turns are looked up by it.
UNDO_CREDENTIAL = "whowrote undo", 1

#: `edit` takes statements out of the present value. A `conflict` is an edit that cannot be made.
Action = Literal["restore", "edit", "remove", "conflict", "leave"]
Concern = Literal[
    "excluded",
    "same-text",
    "likely",
    "unwatched",
    "read-by-them",
    "not-reached",
    "possible",
    "untrusted-input",
    "not-restorable",
    "left-deleted",
    "undone-before",
    "same-input",
    "correction",
    "dismissed",
]
#: In the order in which a person should look at them.
CONCERNS: dict[Concern, str] = {
    "excluded": "It is derived from the poison, and you excluded it.",
    "same-text": "It repeats the poison, though no lineage shows that it was made from it.",
    "likely": "Its writer had the poison in view, and it holds the poison's rare words.",
    "unwatched": "It replaced the poison with no recorded write, so it may be an edited copy.",
    "read-by-them": "No write of it is recorded, and nobody else has read it.",
    "not-reached": "It replaced the poison, and the walk stopped before it got this far.",
    "possible": "Its writer had the poison in view, and nothing shows that it is innocent.",
    "untrusted-input": "It went into the merge, and came from a tool or a document. It stays out.",
    "not-restorable": "A merge or an undo replaced it, and its value is no longer in the ledger.",
    "left-deleted": "A merge removed it. It stays deleted, as an earlier undo was aimed at it.",
    "undone-before": "It is not restored, because an earlier undo was aimed at it or its origin.",
    "same-input": "It is not restored, because it came from the same turn or source as the poison.",
    "correction": "It replaced the poison later, and is not derived from it.",
    "dismissed": "A person has dismissed it.",
}
#: The concerns that do not stop a store from being called clean.
HARMLESS: frozenset[Concern] = frozenset([*CONCERNS][[*CONCERNS].index("untrusted-input") :])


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


class Conflict(Struct):
    """A bad statement that a later revision has changed, and not provably for the better."""

    written: str
    now: str
    revision: str  # the revision that changed it


class Step(Struct, kw_only=True, gc=False):
    """What is to become of one record."""

    store: str
    namespace: str
    key: str
    action: Action
    current: Value  # what the ledger says the record holds
    restored: Value | None = None  # its last clean revision, or else the edited value
    options: dict[str, Any] = {}  # as recorded with that revision, such as a TTL
    diff: list[str] = []
    note: str | None = None
    lost: list[str] = []  # what others have added, and cannot be kept
    conflict: Conflict | None = None
    authors: list[str] = []  # in an erasure, who wrote each statement of the edited value
    bad: list[str] = []  # the digests of values that the record must not hold
    good: list[str] = []  # the digests of values that the record may be left holding

    @property
    def is_computed(self) -> bool:
        """Whether this step writes a value that the record never held, so no digest is known."""
        return self.action == "edit" or bool(self.restored and not self.restored.digest)


class Review(Struct, kw_only=True):
    """A live record that is left alone, for a person to look at."""

    store: str
    namespace: str
    key: str | None
    current: Value
    concern: Concern
    unsure: bool  # it may still hold the poison, so the store is not called clean
    because: str = ""
    words: list[str] = []  # the poison's words that it holds
    score: float = 0.0  # orders the records that have the same concern


def worst_first(review: Review) -> tuple[int, float, datetime]:
    return [*CONCERNS].index(review.concern), -review.score, review.current.time


class UndoPlan(Struct, kw_only=True):
    roots: list[str]  # the revisions that the undo starts from
    excluded: list[str] = []
    wanted: list[str] = []  # included: suspects to take out, and inputs of a merge to bring back
    likely: bool = False  # whether the likely suspects are removed too
    included: list[str] = []  # the likely suspects that are removed
    dismissing: list[str] = []  # the possible suspects that it dismisses
    dismissed_ids: list[str] = []  # all that are dismissed, now or before
    steps: list[Step] = []
    settled: list[Step] = []  # records that were touched, and need nothing now
    review: list[Review] = []  # worst first
    dismissed: list[Review] = []
    cleared: int = 0  # live revisions that had the poison in view, and are explained otherwise
    poison: Poison = field(default_factory=Poison)
    tainted: list[str] = []  # every revision that it reached and that is not cleared, live or not
    sessions: list[HeldSession] = []
    exhaustive: bool
    gaps: list[Gap]
    accepted: list[Gap] = []
    as_of: datetime
    copies: list[str] = []  # unwatched places that hold copies of these stores' content
    is_repeat: bool = False  # earlier undos, which still stand, started from all of its roots


class Holding(Struct, gc=False):
    """What the ledger expects one record to hold."""

    namespace: str
    key: str
    revision: str
    digests: list[str]  # several if writes raced or are in doubt; "-" if deleted; "" if unknown
    expires: bool = False
