"""The events. Their field names are the wire and storage format: add fields, never rename them.

Times are Unix nanoseconds, and ids are lower-case hex. Code that runs for every event asks
`type(event) is`, as `isinstance` is slow to refuse a `Struct`.
"""

from typing import Any, Literal, final

from msgspec import Struct

#: What OpenTelemetry calls a service that gives no name.
UNKNOWN_SERVICE = "unknown_service"
#: The name of a turn that only records what someone else did to a file. It is not the author.
OUTSIDE_TURN = "outside change"

Operation = Literal["put", "delete"]
State = Literal["committed", "aborted", "no-effect", "in-doubt"]
Form = Literal["json", "bytes", "object"]
Absence = Literal["withheld", "oversized", "binary", "unserialisable", "erased"]
Extent = Literal["namespace", "store"]
Actor = Literal["agent", "inference", "tool"]
Entity = Literal["credential", "tenant", "session"]
#: "include" adds suspects to an undo, and "confirm" adds them to an erasure.
Choice = Literal["undo", "include", "dismiss", "clear", "suspect", "confirm", "mend"]


class EventPart(Struct, omit_defaults=True, gc=False):
    """Anything that is encoded as, or inside, an event."""


class Content(EventPart):
    """A value as it was at one moment."""

    digest: str = ""  # empty when the value could not be read
    json: str | None = None  # its canonical form, which is what the digest covers
    form: Form = "json"  # "object": JSON alone does not give the same Python value back
    absent: Absence | None = None
    alias: str = ""  # if it holds a float such as 1.0, its digest with that written as 1


class Identity(EventPart):
    tenant: str | None = None
    user: str | None = None
    session: str | None = None
    credential: str | None = None
    generation: int | None = None

    def within(self, outer: "Identity") -> "Identity":
        """Return this identity with its missing parts taken from an outer turn's."""
        holder = outer if self.credential is None else self
        return Identity(
            outer.tenant if self.tenant is None else self.tenant,
            outer.user if self.user is None else self.user,
            outer.session if self.session is None else self.session,
            holder.credential,
            holder.generation,
        )


class Seen(EventPart):
    """One result that a store returned to a read.

    A result with no key is about the whole namespace: it gives a namespace-wide version, or stands
    for results without record ids. A result with `since` is a range of keys that ends at `key`.
    Then `content` is the last item, and `version` is a rolling digest of all the items.
    """

    namespace: str
    key: str | None = None
    content: Content | None = None
    version: str | None = None
    since: str | None = None
    partial: bool = False
    hollow: bool = False  # the store gave the key with nothing in it, as an index may if it lags
    next: str | None = None  # if a range went to the end, the key that one more item would have
    #: Set if a suspension kept some of it from the reader: the positions of those statements,
    #: where they are known. On a lookup that found nothing, it says that all of it was withheld.
    withheld: tuple[int, ...] | None = None


def _type_of(class_name: str) -> str:
    """Return an event's `type` on the wire, such as "read" for `ReadEvent`."""
    return class_name.removesuffix("Event").lower()


class Numbered(EventPart, tag_field="type", tag=_type_of):
    """An event in a producer's stream, where `seq` and `time` both strictly increase."""

    producer: str  # "<host>-<process>": producers with one host part share a clock
    seq: int
    time: int


@final
class Watermark(Numbered):
    """A producer's report of how far its stream of events has got.

    Every event that the producer emitted before `time` has a lower `seq` than this one.
    """

    final: bool = False
    running: tuple[tuple[str, str], ...] = ()  # (trace, turn) of turns that are quiet but open
    stores: dict[str, tuple[str, ...]] = {}  # for each store, its unwatched copies
    #: Each store that has readers from whom a suspension cannot withhold, and how they read it.
    unfiltered: dict[str, str] = {}
    #: The producer keeps what is suspended from its readers. An agent on 0.2.0 does not.
    withholds: bool = False


class TraceEvent(Numbered):
    """An event in a trace. `turn` is empty outside any turn; `n` is 0 outside a branch's count."""

    trace: str
    turn: str
    branch: str
    n: int


@final
class Open(TraceEvent):
    """Registers a turn, and starts its body."""

    identity: Identity
    verdicts: tuple[str, ...] = ()
    name: str | None = None
    span: str | None = None
    outer: str | None = None  # the branch of another turn of this trace that it is nested in
    service: bool = False  # its user is a service user, who may read anyone's memories


@final
class Resume(TraceEvent):
    """Starts one attempt at a hand-off."""

    ticket: str
    span: str | None = None


@final
class Close(TraceEvent):
    """Ends a branch. `n` is the number of events in the branch, so that missing ones show."""

    error: str | None = None  # the exception's type, never its message
    outlived: int = 0  # writers that were still running


@final
class HandoffEvent(TraceEvent):
    ticket: str
    within: int = 0


@final
class Cancel(TraceEvent):
    ticket: str


@final
class SourceEvent(TraceEvent):
    name: str
    content: Content
    trusted: bool | None = None  # None leaves it to the source's name


@final
class Conversation(TraceEvent):
    """The turn has the earlier messages of a session in view, and adds to them."""

    transcript: str  # the place that keeps the messages. It is empty if nothing keeps them
    session: str


@final
class Decision(TraceEvent):
    """What a person decided in an undo or an erasure."""

    action: Choice
    subjects: tuple[str, ...]  # the ids of revisions, or of messages; for "mend", of sessions
    about: tuple[str, ...] = ()  # the ids of the poison's revisions, or of the erasure's subject
    operator: str | None = None
    reason: str | None = None
    as_of: int | None = None  # for "mend": when the read that found the session clean began


@final
class Baseline(TraceEvent):
    """`adopt` has listed these parts of a store to their end, so they held no other records."""

    scopes: tuple[str, ...]  # the id of a whole store, or those of namespaces


@final
class AnswerEvent(TraceEvent):
    content: Content
    found: tuple[str, ...] | None = None  # digests found in the prompt; None if it was not given
    name: str | None = None


@final
class VerdictEvent(TraceEvent):
    name: str
    allowed: bool
    reason: str | None = None
    rejected_tool: str | None = None  # it stopped one call of this tool, and the turn went on
    write: int | None = None  # a screen gave it, on the intent with this seq, and not on the turn
    flagged: bool = False


@final
class Rotation(TraceEvent):
    """A credential's new generation, or a tenant's or session's new name."""

    entity: Entity
    name: str
    generation: int | None = None
    to: str | None = None  # the new name; for a credential, the tenant that it moves to


@final
class ReadEvent(TraceEvent):
    store: str
    began: int
    seen: list[Seen]
    shared: bool = False
    compactions: tuple[str, ...] = ()  # the compactions that it was made in, outermost first
    ended: int | None = None  # only when an earlier read is cited again: `time` otherwise
    missed: Seen | None = None  # the namespace, and any key, of a lookup that found nothing


@final
class Intent(TraceEvent):
    """Starts an attempt at a write."""

    store: str
    namespace: str
    key: str
    operation: Operation
    content: Content | None = None
    occurrence: int = 0
    idempotency_key: str | None = None
    derived_from: tuple[tuple[int, int], ...] | None = None  # (a read's seq, index in its `seen`)
    compaction: str | None = None
    options: dict[str, Any] | None = None  # what a restore needs beside the value, such as a TTL
    undoes: str | None = None  # the revision that an undo replaces
    restores: str | None = None  # the revision whose value an undo puts back
    #: Set if a remedy edited the value that `restores` names. In an erasure it gives, for each
    #: statement that is left, the revision that introduced it.
    authors: tuple[str, ...] | None = None
    unattributed: str | None = None  # why it has no turn
    closed_turn: str | None = None  # the closed turn that it was tried under
    refused: bool = False
    site: str | None = None  # the line of code that made it, if it has no turn
    adopted: bool = False  # `adopt` found the value in the store, written at some earlier time


@final
class Outcome(TraceEvent):
    intent: int  # the seq of the attempt's `Intent`
    state: State = "committed"
    version: str | None = None
    wide: bool = False  # the version is the namespace's
    error: str | None = None
    content: Content | None = None  # what the store holds, where that differs from the intent


@final
class Unknown(TraceEvent):
    """An event of a kind that a newer producer added. It keeps its place in every count."""

    kind: str
    body: bytes  # the event as it was received


class Change(EventPart):
    """A write that a span reports, or claims. With no key, the record is not named."""

    namespace: str
    key: str | None
    operation: Operation = "put"
    content: Content | None = None
    version: str | None = None
    wide: bool = False
    state: State = "committed"
    clears: Extent | None = None  # set if it deletes every record of its namespace or store


class Counters(EventPart):
    """The counts and timings that another pipeline reports for a trace, on its root span."""

    emitted: int | None = None
    evicted: int = 0
    dropped: int = 0
    verdict_latency_ms: float | None = None
    window_ms: float = 40.0


@final
class ForeignSpan(EventPart, tag_field="type", tag="span"):
    """A span or log record from another pipeline, with what the conventions make of it."""

    trace: str
    span: str
    parent: str  # empty for a root; for a log record, the span that it belongs to
    name: str
    began: int
    ended: int
    host: str  # spans with one host share a clock
    raw: bytes = b""  # the OTLP message; a span's lacks the ids and times that are above
    log: bool = False
    error: str | None = None
    identity: Identity | None = None
    counters: Counters | None = None
    store: str = ""
    seen: tuple[Seen, ...] = ()
    captured_at: int | None = None
    exported_at: int | None = None
    changes: tuple[Change, ...] = ()
    claims: tuple[Change, ...] = ()
    sources: tuple[tuple[str, Content], ...] = ()
    answer: Content | None = None
    verdicts: tuple[tuple[str, bool | None], ...] = ()  # None: it gave no allow or block
    service: str = ""  # empty only in a span that a format 1 ledger stored
    remote: bool = False  # its parent is in another process, which may not export here
    dropped: int = 0  # how many of its attributes and events its SDK dropped
    hashed_user: bool = False  # its user is named by a hash or a pseudonymous id
    actor: Actor | None = None
    #: The ids of tool calls. A tool has its own, or else its name. The first sources of a model
    #: call or an agent are the tool results in its prompt, and each has an id here, or "".
    calls: tuple[str, ...] = ()


@final
class Rejection(EventPart):
    """Something that was received and is not valid evidence. It is kept for inspection."""

    reason: str
    payload: bytes
    producer: str | None = None
    seq: int | None = None


SdkEvent = (
    Watermark
    | Open
    | Resume
    | Close
    | HandoffEvent
    | Cancel
    | SourceEvent
    | Conversation
    | Decision
    | Baseline
    | AnswerEvent
    | VerdictEvent
    | Rotation
    | ReadEvent
    | Intent
    | Outcome
    | Unknown
)
Event = SdkEvent | ForeignSpan
