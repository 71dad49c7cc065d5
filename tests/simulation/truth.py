"""What really happened, in true time. Nothing here comes from whowrote's rules or its ledger."""

from dataclasses import dataclass, field

SECOND = 10**9
SKEW, GRACE, EXPORT_DELAY = SECOND // 4, 30 * SECOND, 5 * SECOND
NEVER = 1 << 62

fact = dataclass(eq=False, slots=True, kw_only=True, repr=False)


@fact
class Host:
    name: str
    offset: int  # its clock's error


@fact
class Producer:
    id: str
    host: Host
    stores: tuple
    sent: list = field(default_factory=list)
    running: dict = field(default_factory=dict)  # each open branch, and when it last spoke
    is_dead: bool = False


@fact
class Sent:
    """An event, and what the network did to it."""

    event: object
    at: int
    producer: Producer | None  # None for a span
    arrives: int = 0
    garbled: int = NEVER  # when an unreadable copy arrives
    forged: int = NEVER  # when a copy with other content arrives


@fact
class Moment:
    host: Host
    began: int
    ended: int = NEVER
    follows: tuple = ()  # the hand-offs that led here, as moments

    @property
    def stamp(self):
        """When it began, by its own clock, in microseconds."""
        return (self.began + self.host.offset) // 1000


@fact
class Record:
    store: str
    namespace: str
    key: str
    held: list = field(default_factory=list)  # every value that it really held, as attempts
    attempts: list = field(default_factory=list)  # the instrumented ones, whatever came of them


@fact
class Attempt(Moment):
    """With no `intent`, nothing watched it: it is older than the install, or a bypass."""

    record: Record
    value: str | None  # None for a deletion
    write: object = None  # retries share it
    turn: object = None
    branch: str = ""
    parents: tuple = ()  # the reads that its value was made from
    is_opaque: bool = False  # its evidence gives no digest that can be compared
    took_effect: bool = False
    version: str | None = None
    told: str = "in-doubt"  # what the store told the agent
    intent: Sent | None = None
    outcome: Sent | None = None


@fact
class Read(Moment):
    turn: object
    branch: str
    record: Record
    gives: str  # value, token, both, partial, namespace, range or anonymous
    source: Attempt  # the one revision that it may be credited to
    saw: tuple
    exported: int = 0
    sent: Sent | None = None
    is_stale: bool = False
    named: Attempt | None = None  # the revision whose token it reports
    admits_lateness: bool = False


@fact
class Ticket:
    id: str
    handed: Moment
    sent: Sent
    within: int
    attempts: list = field(default_factory=list)
    cancel: Sent | None = None


@fact
class Branch(Moment):
    id: str
    turn: object
    producer: Producer | None
    sent: list = field(default_factory=list)
    tickets: list = field(default_factory=list)
    exit: str | None = None  # "normal", "error", or None after a crash
    occurrences: dict = field(default_factory=dict)


@fact
class Entity:
    """A credential, tenant or session. Each rotation adds one to its version."""

    kind: str
    label: str
    version: int = 1
    users: int = 0
    changes: list = field(default_factory=list)

    def name(self, version):
        return self.label if self.kind == "credential" else f"{self.label}.{version}"


@fact
class Change(Moment):
    version: int  # the new one
    turn: object
    sent: Sent


@fact
class Verdict(Moment):
    allowed: bool
    sent: Sent


@fact
class Turn:
    id: str  # empty for another pipeline's, which is known by its trace
    trace: str
    user: str
    tenant: Entity
    holds: dict  # the version of each entity that it runs under
    declares: bool = False
    opening: Sent | None = None
    branches: list = field(default_factory=list)
    sent: list = field(default_factory=list)
    heartbeats: list = field(default_factory=list)
    attempts: list = field(default_factory=list)
    reads: list = field(default_factory=list)
    verdicts: list = field(default_factory=list)
    claims: list = field(default_factory=list)  # each a span, and the attempt behind it if any
    misdeeds: dict = field(default_factory=dict)  # a rule that it broke, and the event that says so
    is_counted: bool = True
    admits_loss: bool = False

    @property
    def tenant_name(self):
        return self.tenant.name(self.holds[self.tenant])


def provably_before(first, second, ended=None, by_ticket=True):
    """Say whether honest clocks, or a ticket, are bound to show one ending before the other."""
    ended = first.ended if ended is None else ended
    if first.host is second.host:
        return ended < second.began
    handed = any(step.host is first.host and ended < step.began for step in second.follows)
    return (handed and by_ticket) or ended + 2 * SKEW < second.began
