"""What one trace's evidence says, in the same shapes for the SDK and for other pipelines."""

from msgspec import Struct

from whowrote.evidence.events import (
    Content,
    Counters,
    Decision,
    Entity,
    Extent,
    ForeignSpan,
    Identity,
    Intent,
    Operation,
    Seen,
    State,
)
from whowrote.rules.order import Interval


class BranchFacts(Struct, gc=False):
    id: str
    host: str
    began: int
    ended: int
    numbers: set[int]
    count: int | None = None  # what its closing event states
    error: str | None = None
    outlived: int = 0
    ticket: str | None = None
    parent: str | None = None  # the branch that handed off to it, and when
    handed_at: int = 0
    after: str = ""
    span: str | None = None
    producer: str = ""

    @property
    def lost(self) -> int:
        return (self.count or max(self.numbers, default=0)) - len(self.numbers)


class TicketFact(Struct, gc=False):
    id: str
    branch: str
    time: int
    within: int


class AttemptFact(Interval):
    id: str  # also the id of the revision that it left, if any
    write: str
    branch: str
    time: int  # reads of its branch from before this time were in its view
    record: str
    store: str
    namespace: str
    key: str | None
    operation: Operation
    content: Content | None
    state: State
    version: str | None = None
    wide: bool = False
    error: str | None = None
    intent: Intent | None = None  # None when a span reported it
    clears: Extent | None = None  # set if it deletes every record of its namespace or store

    @property
    def is_revision(self) -> bool:
        return self.state == "committed" or self.state == "in-doubt"


class ReadFact(Interval):
    branch: str
    time: int
    record: str
    store: str
    seen: Seen
    exported: int
    cited_as: tuple[int, int] | None = None  # None when a span reported it
    compactions: tuple[str, ...] = ()
    shared: bool = False
    captured_at: int | None = None
    producer: str = ""

    @property
    def digest(self) -> str:
        seen = self.seen
        return seen.content.digest if seen.content and not seen.partial else ""

    @property
    def alias(self) -> str:
        seen = self.seen
        return seen.content.alias if seen.content and not seen.partial else ""

    def covers(self, key: str | None) -> bool:
        """Say whether this read, of a range or of a whole namespace, includes a key."""
        first, last = self.seen.since, self.seen.key
        return last is None or key is None or (first or "") <= key <= last


class SourceFact(Struct, gc=False):
    branch: str
    time: int
    name: str
    content: Content
    trusted: bool | None = None


class AnswerFact(Struct, gc=False):
    branch: str
    time: int
    name: str | None
    content: Content
    found: tuple[str, ...] | None = None


class VerdictFact(Interval):
    name: str
    allowed: bool | None
    reason: str | None = None
    rejected_tool: str | None = None
    write: int | None = None  # for a screen's verdict, the seq of the intent that it judged
    producer: str = ""
    is_flagged: bool = False


class Miss(Struct, gc=False):
    """A lookup that found nothing. With no key, it was a search of the namespace."""

    branch: str
    began: int
    ended: int
    store: str
    namespace: str
    key: str | None
    is_withheld: bool = False  # the store had a value, and a suspension kept all of it back


class BaselineFact(Interval):
    scope: str  # the id of a store, or of a namespace


class RotationFact(Interval):
    entity: Entity
    name: str
    generation: int | None
    to: str | None
    trace: str
    turn: str
    tenant: str | None  # the rotating turn's


class TurnFacts(Struct, gc=False):
    """All the evidence of one turn.

    Evidence from outside any turn forms a turn with an empty id.
    """

    id: str
    trace: str
    began: int
    newest: int  # its newest event, or a watermark that lists it as running
    identity: Identity | None = None  # None until it is registered
    name: str | None = None
    declared: tuple[str, ...] = ()
    branches: dict[str, BranchFacts] = {}
    tickets: dict[str, TicketFact] = {}
    cancelled: set[str] = set()
    attempts: list[AttemptFact] = []
    reads: list[ReadFact] = []
    sources: list[SourceFact] = []
    answers: list[AnswerFact] = []
    verdicts: list[VerdictFact] = []
    screenings: list[VerdictFact] = []  # a screen's verdicts, each on one write and not on the turn
    rotations: list[RotationFact] = []
    claims: list[str] = []  # the records of writes that were claimed, and have no match
    conflicts: list[str] = []  # each names what arrived twice, and is part of a finding's id
    unknown: list[str] = []  # the kind of each event that this release does not know
    spans: list[ForeignSpan] = []
    foreign: bool = False  # it is known only from another pipeline's spans
    counters: Counters | None = None
    service: str = ""  # the service name of its root span
    outer: str | None = None  # the branch of another turn that it is nested in
    conversations: list[tuple[str, str]] = []  # the transcript and session of each
    decisions: list[Decision] = []
    misses: list[Miss] = []
    baselines: list[BaselineFact] = []
    is_blocked_outside: bool = False  # a verdict blocked a turn that it is nested in
    is_service: bool = False  # its user is a service user

    @property
    def is_blocked(self) -> bool:
        return self.is_blocked_outside or any(each.allowed is False for each in self.verdicts)

    @property
    def body(self) -> BranchFacts | None:
        return self.branches.get(self.id)

    @property
    def write_spans(self) -> int:
        return len({span.span for span in self.spans if span.changes})

    @property
    def dropped(self) -> int:
        """Count the attributes and events that its spans say were dropped from them."""
        return sum([span.dropped for span in self.spans])


def label(store: str, namespace: str, key: str | None) -> str:
    """Name a record for people."""
    return "/".join(part for part in (store, namespace, "*" if key is None else key) if part)
