"""What queries return. The field names are also those of `--json` and of the HTTP API."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from msgspec import Struct, field

from whowrote.evidence.events import Absence, Operation, State
from whowrote.rules.completeness import Mutations, Status, Tristate
from whowrote.rules.correlation import Reason, Result
from whowrote.rules.lineage import Basis
from whowrote.rules.risk import RiskName
from whowrote.rules.suspicion import Suspicion
from whowrote.rules.trust import Trust
from whowrote.rules.view import Through

MatchedBy = Literal["id", "value", "source", "answer", "record", "session", "finding", "nothing"]
#: How a statement went on from a revision: to a later one of its record, another, or an answer.
How = Literal[
    "introduced",
    "kept",
    "copied",
    "merged",
    "derived",
    "restored",
    "reworded",
    "in-prompt",
    "in-view",
]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def moment(nanoseconds: int) -> datetime:
    return EPOCH + MICROSECOND * (nanoseconds // 1000)


class Source(Struct, gc=False):
    name: str
    value: Any
    turn: str
    time: datetime
    branch: str | None = None


class Answer(Struct, gc=False):
    name: str | None
    value: Any
    turn: str
    time: datetime
    #: The revisions verified as read before it, and those of them found in its prompt.
    read: list[str] = []
    in_prompt: list[str] | None = None
    branch: str | None = None


class Input(Struct, gc=False):
    """A source or a revision that a writer had in view. Its rank is a guess, and never proof."""

    kind: Literal["source", "revision"]
    name: str  # the name of the source, or of the record
    revision: str | None
    excerpt: str  # the passage that matches
    score: float  # from 0 to 1: how much of a new statement it explains
    turn: str | None = None


class Statement(Struct, kw_only=True, gc=False):
    """A line, a sentence or a leaf of a value, with the revision that introduced it."""

    text: str
    path: list[str | int] = []  # the keys and positions that lead to its leaf, in a JSON value
    line: int = 1  # within that leaf
    revision: str
    turn: str | None
    user: str | None
    time: datetime
    inputs: list[Input] = []  # of that revision, best first for this statement
    proved: bool = True  # False if an earlier value is unknown, and so may have held it already


class Parent(Struct, gc=False):
    revision: str
    basis: Basis
    proved: bool = True  # False if the read could also have been of another revision


class Replacement(Struct, kw_only=True, gc=False):
    """The write that came next in a record."""

    revision: str
    operation: Operation
    turn: str | None
    user: str | None
    time: datetime
    is_undo: bool = False


class Revision(Struct, kw_only=True, gc=False):
    """A value that a record held.

    If `turn` is None, the value is older than the install, or its write was not tied to a turn.
    """

    revision: str
    store: str
    namespace: str
    key: str | None
    value: Any  # JSON data, with bytes in base64; None for a deletion, or if it is `absent`
    state: State | Literal["older-than-install", "unrecorded", "refused", "held"]
    turn: str | None
    trace_id: str | None
    tenant: str | None
    user: str | None
    origins: list[str]
    time: datetime
    operation: Operation = "put"
    absent: Absence | Literal["not-captured"] | None = None
    version: str | None = None
    attempts: int = 0
    session: str | None = None
    parents: list[Parent] = []
    #: The sources that explain it, and the last few in its view. `more_sources` counts the rest.
    sources: list[Source] = []
    more_sources: int = 0
    inputs: list[Input] = []  # best first. An impact ranks only those of its root
    #: That of the inputs that explain it best, so it is no proof. None if it was not worked out.
    trust: Trust | None = None
    #: Given for blame's matches and for log, up to a limit. Labels need `lines`.
    statements: list[Statement] = []
    #: For an impact's exposed revisions: how suspect it is, why, and the words that show it.
    suspicion: Suspicion | None = None
    because: str | None = None
    words: list[str] = []
    through: Through | None = None  # how its writer had the poison in view
    suspended: bool = False  # readers get none of it, or not its suspended statements
    undoes: str | None = None
    adopted: bool = False  # its turn only found it in the store, so its writer is not known
    outside: bool = False  # it is a file that was found changed, so its writer is not known
    #: With no turn: the closed turn that it inherited, or one that was running. It proves nothing.
    lead: str | None = None
    #: Whether its record still holds it. Given for blame's matches, impact's root and log.
    current: Tristate | None = None
    replaced_by: Replacement | None = None  # given for blame's matches and why's causes


class Carried(Struct, gc=False):
    """The later revisions of a record that kept a text which an earlier one introduced."""

    count: int
    last: str
    current: Tristate  # whether the record still holds the last of them
    removed_by: Replacement | None = None


class Blame(Struct):
    matches: list[Revision]
    matched_by: MatchedBy
    ancestors: list[Revision] = []  # the nearest of what the matches are derived from
    sources: list[Source] = []
    answers: list[Answer] = []
    more: int = 0  # above 0 if the limit may have left out newer matches; it is no full count
    pruned_before: datetime | None = None  # older turns may be missing from this answer
    unjudged: int = 0  # traces that are set aside, and missing from this answer
    #: For each match that introduced the text, the revisions that kept it, if there are any.
    carried: dict[str, Carried] = {}
    filtered_out: int = 0  # at least this many more hold the text, but do not fit the filter
    turns: list[str] = []  # those of the session or the finding that the query names
    more_ancestors: int = 0  # for a revision that is named by its id: those that are not listed


class Hop(Struct, kw_only=True, gc=False):
    """A revision or an answer on a cause's path, and how the statement got there."""

    kind: Literal["revision", "answer"]
    how: How
    proved: bool  # otherwise this step is only likely
    text: str  # the statement, as it stands here
    revision: str | None
    name: str | None  # the record's name
    turn: str | None
    user: str | None
    time: datetime


class Cause(Revision, kw_only=True):
    """The revision that introduced a statement. `words` lists the question's words that match."""

    statement: str
    score: float  # it ranks the causes of one question, and is never proof
    is_held: bool  # its record still holds the statement, though perhaps in a later revision
    source: Input | None  # the source that the statement most likely came from
    path: list[Hop]  # from this revision to the answer or the memory that matched


class Unexplained(Answer, kw_only=True):
    """An answer that fits the question, and that no memory explains."""

    statement: str
    user: str | None
    inputs: list[Input]


class FittingSource(Source, kw_only=True):
    """A user's message, a tool's result or a document that fits the question."""

    statement: str
    user: str | None


class Why(Struct, kw_only=True):
    causes: list[Cause]  # best first
    words: list[str]  # that were looked for, the rarest first
    answers: list[Unexplained] = []
    sources: list[FittingSource] = []  # given only if there is no cause
    has_more: bool = False
    pruned_before: datetime | None = None  # older turns may be missing from this answer
    unjudged: int = 0  # traces that are set aside, and missing from this answer


class Ground(Struct, gc=False):
    """One reason to suspect a revision."""

    reason: RiskName
    message: str


class Suspect(Revision, kw_only=True):
    score: int  # it ranks the suspects, and is never proof
    is_high: bool  # a collector sends it to its webhook
    reasons: list[Ground]  # gravest first
    suspected: list[str]  # the statements that the reasons are about
    origin: str  # the revision that brought them into memory, which may be this one
    next: str  # the command to run
    added_by: Revision | None = None  # the earlier one of its record that added them, if any did


class Suspects(Struct):
    suspects: list[Suspect]  # worst first
    has_more: bool
    unranked: int = 0  # traces that are waiting to be ranked, and missing from this answer


class Acceptance(Struct):
    operator: str | None
    reason: str
    time: datetime


class Gap(Struct):
    kind: Literal[
        "lost-evidence",
        "silent-producer",
        "unfinished-turn",
        "anonymous-read",
        "uncounted-pipeline",
        "rejected",
        "truncated",
        "unjudged",
        "outlined",
        "unranked",
        "stuck",
        "pruned",
        "unswept-store",
        "empty-store",
        "unreached-transcript",
    ]
    message: str
    turn: str | None = None
    gap: str | None = None  # the id to give to `ack`. One with none cannot be accepted
    accepted: Acceptance | None = None
    may_close: bool = False  # it is a turn that is still within its grace period
    trace_id: str | None = None  # of `turn`


class HeldSession(Struct):
    """A conversation that the poison entered."""

    id: str
    session: str
    transcript: str | None  # the place that keeps its messages, if the ledger knows of one
    tenant: str | None
    users: list[str]
    since: datetime
    turns: int  # from then on
    mended: bool = False  # an undo has taken the poison out, and it has not come back


class Reader(Struct, gc=False):
    """A turn that may have read a revision. With no turn, the read was outside any."""

    turn: str | None
    revision: str
    correlation: Result
    time: datetime
    tenant: str | None = None
    user: str | None = None
    #: A turn's first entry has all its answers after the poison. A later one repeats a few.
    answers: list[Answer] = []
    more_answers: int = 0
    through: Through = "read"  # any other way means that the turn did not read it itself


class Edge(Struct, gc=False):
    parent: str
    child: str
    basis: Basis  # "read" is exposure; any other is derivation
    through: Through = "read"


class Impact(Struct):
    revision: Revision
    derived: list[Revision]
    exposed: list[Revision]  # the most suspect first
    turns: list[str]
    exhaustive: bool
    gaps: list[Gap]
    as_of: datetime
    removed: list[Revision] = []  # deletions that are derived from it, as by a merge
    readers: list[Reader] = []  # of it, or of anything derived or likely
    edges: list[Edge] = []  # how the walk first reached each revision
    copies: list[str] = []  # unwatched places that hold copies of this store's content
    undone_by: str | None = None  # the turn of the last undo that was applied to it
    sessions: list[HeldSession] = []
    accepted: list[Gap] = []  # gaps that a person has accepted, and that no longer count
    introduced: list[str] = []  # the statements that are taken for the poison


class Entry(Revision, kw_only=True):
    current: Tristate
    diff: list[str] = []  # against the record's revision before, in unified form
    reads: int = 0  # verified ones


class Log(Struct):
    revisions: list[Entry]  # oldest first
    more: int = 0  # older ones that were left out by the limit; at least this many
    pruned_before: datetime | None = None  # older turns may be missing from this answer
    unjudged: int = 0  # traces that are set aside, and missing from this answer
    after: str | None = None  # give it as `after`, to get those older ones


class Account(Struct):
    """Counts of events and spans, where emitted = stored + held + rejected + missing."""

    emitted: int = 0
    stored: int = 0
    held: int = 0
    rejected: int = 0
    missing: int = 0


class Finding(Struct):
    finding: str
    rule: str
    turn: str | None
    message: str
    fix: str
    time: datetime
    trace_id: str | None = None
    record: str | None = None
    tenant: str | None = None
    accepted: Acceptance | None = None


class Advice(Struct):
    """What one service could add, so that more is proved. It is not a broken rule."""

    service: str
    turns: int  # how many turns it bears on
    turn: str  # one of them
    message: str
    fix: str


class Attempt(Struct):
    revision: str
    state: State
    branch: str
    began: datetime
    ended: datetime | None
    error: str | None


class Write(Struct):
    write: str
    store: str
    namespace: str
    key: str | None
    operation: Operation
    value: Any
    state: State
    attempts: int
    revision: str | None
    history: list[Attempt]
    trust: Trust | None = None  # "untrusted" if its revision is; `blame` gives any other


class Read(Struct):
    store: str
    namespace: str
    key: str | None
    correlation: Result
    revision: str | None
    reason: Reason
    candidates: list[str]
    branch: str
    began: datetime
    ended: datetime
    since: str | None = None  # the first key, if it read a range
    withheld: Literal["part", "whole"] | None = None  # what a suspension kept from the reader
    #: If no recorded write left what it saw: the id that stands for that value, and the value.
    unrecorded: str | None = None
    value: Any = None


class Verdict(Struct):
    name: str
    allowed: bool | None
    reason: str | None
    time: datetime
    rejected_tool: str | None = None  # it stopped one call of this tool
    revision: str | None = None  # a screen gave it, on this write alone
    flagged: bool = False


class Handoff(Struct):
    ticket: str
    time: datetime
    state: Literal["done", "cancelled", "outstanding"]
    branch: str | None = None  # the one that handed off


class Branch(Struct):
    branch: str
    parent: str | None
    ticket: str | None
    began: datetime
    ended: datetime
    closed: bool
    error: str | None
    lost: int
    producer: str | None = None


class Span(Struct):
    span: str
    parent: str | None
    name: str
    began: datetime
    ended: datetime
    error: str | None
    service: str | None = None


class Turn(Struct, kw_only=True):
    turn: str
    trace_id: str
    name: str | None
    status: Status
    mutations: Mutations
    write_before_verdict: Tristate
    tenant: str | None
    user: str | None
    session: str | None
    credential: str | None
    generation: int | None
    began: datetime
    ended: datetime
    missing: list[str]
    may_lack_reads: bool = False  # some may have been lost, or be yet to come
    breach: str | None  # how a rotation broke its identity
    conflicts: list[str]
    account: Account
    spans: int
    writes: list[Write]
    reads: list[Read]
    sources: list[Source]
    answers: list[Answer]
    verdicts: list[Verdict]
    branches: list[Branch]
    trace: list[Span]
    findings: list[Finding]
    handoffs: list[Handoff] = []
    advice: Advice | None = None
    trace_url: str | None = None  # its trace in the user's own backend, if that is set


class Show(Struct):
    turns: list[Turn]


class Producer(Struct):
    producer: str
    state: Literal["live", "silent", "ended"]
    newest: datetime
    account: Account


class Rejected(Struct):
    time: datetime
    reason: str
    payload: str


class Audit(Struct):
    findings: list[Finding]  # the newest of each rule, up to the limit
    rules: dict[str, int]  # how many there are of each
    turns: dict[str, int]
    exhaustive: bool
    gaps: list[Gap]
    as_of: datetime
    account: Account
    producers: list[Producer]  # those still running, or with evidence missing
    acknowledged: int = 0
    rejected: list[Rejected] = []
    unknown_events: dict[str, int] = {}  # how many are stored of each kind that is too new
    advice: list[Advice] = []
    accepted: list[Gap] = []


class Grounded(Struct):
    revision: Revision
    live_from: datetime
    live_until: datetime | None
    reads: int
    answers: int
    in_prompt: int


class Grounding(Struct):
    revisions: list[Grounded]
    reads: dict[str, int]
    unverified_rate: float
    quarantined_rate: float
    more: int = 0


class ExportedRead(Struct, omit_defaults=True):
    correlation: Result = field(name="entity.correlation")
    entity: str | None = field(default=None, name="entity.id")
    revision: str | None = field(default=None, name="entity.revision")


class ExportedTurn(Struct):
    turn: str
    trace_id: str
    status: Status
    mutations: Mutations
    tenant: str | None
    user: str | None
    session: str | None
    began: datetime
    sources: list[Source]
    reads: list[ExportedRead]
    writes: list[Write]
    answers: list[Answer]
    verdicts: list[Verdict]


class ExportPage(Struct):
    turns: list[ExportedTurn]
    left_out: dict[str, int]  # in this page, by status
    after: str | None  # where the next page starts; None after the last


class Period(Struct):
    began: datetime
    turns: dict[str, int]
    reads: dict[str, int]
    seconds: int


class Overview(Struct):
    turns: dict[str, int]
    reads: dict[str, int]
    rules: dict[str, int]
    account: Account
    periods: list[Period]
    as_of: datetime
    gaps: list[Gap] = []  # those that nobody has accepted


class TurnSummary(Struct):
    turn: str
    trace_id: str
    name: str | None
    status: Status
    tenant: str | None
    user: str | None
    began: datetime
    ended: datetime
    reads: int
    writes: int
    source: Source | None  # its first
    answer: Answer | None  # its last reply to the user, or else its last answer of any kind


class Turns(Struct):
    turns: list[TurnSummary]
    has_more: bool
    after: str | None = None  # give it as `after`, to get the older ones
    total: int = 0  # of all the turns that fit
    is_total_exact: bool = True  # with a filter, counting stops at 10,000


class Findings(Struct):
    findings: list[Finding]
    rules: dict[str, int]  # how many there are of each
    acknowledged: int
    after: str | None = None  # give it as `after`, to get the older ones


class NewFindings(Struct):
    findings: list[Finding]
    cursor: str  # give it as `after`, to get the next ones
    has_more: bool


class Readers(Struct):
    readers: list[Reader]
    has_more: bool
