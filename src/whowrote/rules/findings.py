"""The rules that a turn can break, each with what to do about it."""

import enum
from collections.abc import Iterator, Sequence

from msgspec import Struct

from whowrote.evidence.ids import column
from whowrote.rules.causes import FindingCause, cause, sentence
from whowrote.rules.completeness import Completeness
from whowrote.rules.correlation import Correlation, is_verified
from whowrote.rules.facts import AttemptFact, ReadFact, TurnFacts, label
from whowrote.rules.finding_ids import finding_id
from whowrote.rules.identity import Rotations

FIXES = {
    "unattributed-write": "Watch the app, or write inside whowrote.turn(). Give later work a "
    "ticket with handoff() or bind().",
    "outlived-turn": "Await the task before the turn ends, or start it with turn.bind().",
    "unmatched-claim": "Watch the tool server's store, and resume the caller's ticket there.",
    "bypass": "Find what changes the store unwatched, or edits a returned value in place. "
    "`whowrote doctor --store` lists such records.",
    "stale-read": "Look for a cache or a lagging replica in front of the store.",
    "late-capture": "Copy the version when the store returns it, not when the span is exported.",
    "diverged": "Find the writer that is not instrumented, or whose spans were lost.",
    "identity-rotated": "Review the turn by hand. Let turns drain before a rotation.",
    "cross-tenant-read": "Scope the store by tenant, or watch it with shared=True.",
    "cross-user-read": "Find why the store or its query matched that namespace. If it is meant, "
    "name the reader in init(service_users=...), or watch the store with shared=True.",
    "lost-update": "Write the lost statements again. Then lock the record from the read to the "
    "write, or give each statement a record of its own.",
    "relapse": "`whowrote blame` on the record shows where it came from. Undo it with --sessions, "
    "and fix that source.",
    "lost-evidence": "Check that producer's journal and disk, and each hop on the way here.",
    "buffer-evict": "Make that pipeline's buffer push back, or send verdicts apart from spans.",
    "incomplete-turn": "Finish or cancel() what is outstanding. If spans lost attributes, raise "
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT.",
    "blocked-write": "Undo the write with `whowrote undo`, and run the guardrail before the tools.",
    "conflict": "Find the producer or proxy that reuses ids, or rewrites events.",
}


class Wait(enum.IntEnum):
    """What must happen before a finding is reported, since evidence in transit may clear it."""

    NOTHING = 0
    GRACE = 1
    # Until every live producer has sent its events up to that time, or the grace period ends.
    WATERMARKS = 2


class Violation(Struct, gc=False):
    rule: str
    causes: list[FindingCause]
    time: int
    subject: str = ""  # the record, if it is about one
    wait: Wait = Wait.NOTHING
    leads: list[FindingCause] = []  # where to look. They are in its message, and not in its id
    first_subject: str | None = None  # what its id names in place of `subject`, as format 1 did

    @property
    def message(self) -> str:
        """The finding's message, which never quotes a value or a key and so is safe to log."""
        return " ".join([sentence(self.causes), *(sentence([lead]) for lead in self.leads)])

    def id(self, turn: TurnFacts) -> str:
        subject = self.first_subject or self.subject
        return finding_id(turn.trace, turn.id, self.rule, subject, self.causes)


def find(
    turn: TurnFacts, known: Completeness, correlations: Sequence[Correlation], rotations: Rotations
) -> Iterator[Violation]:
    tenant = column(turn.identity.tenant) if turn.identity else None
    broken = None
    for read, correlation in zip(turn.reads, correlations, strict=True):
        if (reason := correlation.reason) in _READ_WAITS:
            broken = _broken_histories(turn, correlations) if broken is None else broken
            if read.seen.since is not None and reason == "bypass":
                yield _about_history(read)
            elif (read.store, read.seen.namespace) not in broken:
                yield _about(read, reason, cause(reason), _READ_WAITS[reason])
        elif reason == "deleted-record":
            yield _about(read, "stale-read", cause(reason), Wait.WATERMARKS)
        if _crosses_tenants(tenant, read, correlation, rotations):
            yield _about(read, "cross-tenant-read", cause("other-tenant"), Wait.WATERMARKS)
    if turn.id:
        yield from _of_attribution(turn)
        if known.breach and (breach := rotations.breach(turn)):
            yield Violation("identity-rotated", [breach], turn.began)
        yield from _of_completeness(turn, known)
    for attempt in turn.attempts if not turn.id else ():
        yield _of_loose_write(attempt)
    for conflict in turn.conflicts:
        yield Violation("conflict", [cause("two-versions", conflict)], turn.began)


def _about(read: ReadFact, rule: str, why: FindingCause, wait: Wait = Wait.NOTHING) -> Violation:
    subject = label(read.store, read.seen.namespace, read.seen.key)
    return Violation(rule, [why], read.ended, subject, wait)


def _broken_histories(turn: TurnFacts, correlations: Sequence[Correlation]) -> set[tuple[str, str]]:
    """Return the chat histories that were changed unwatched, as stores and namespaces.

    Removing one row moves all that follow, so the finding is about the history and not about single
    rows.
    """
    return {
        (read.store, read.seen.namespace)
        for read, correlation in zip(turn.reads, correlations, strict=True)
        if read.seen.since is not None and correlation.reason == "bypass"
    }


def _about_history(read: ReadFact) -> Violation:
    finding = _about(read, "bypass", cause("bypass"), Wait.WATERMARKS)
    finding.first_subject = finding.subject
    finding.subject = label(read.store, read.seen.namespace, None)
    finding.leads.append(cause("history-changed"))
    return finding


_READ_WAITS = {
    "bypass": Wait.WATERMARKS,
    "stale-read": Wait.WATERMARKS,
    "late-capture": Wait.NOTHING,
    "diverged": Wait.GRACE,
}


def _crosses_tenants(
    tenant: str | None, read: ReadFact, correlation: Correlation, rotations: Rotations
) -> bool:
    if tenant is None or read.shared:
        return False
    for revision in correlation.candidates:
        if revision.tenant is None or rotations.are_linked(tenant, revision.tenant):
            return False
    # Which write it was need not be known, so long as it was one of these.
    return is_verified(correlation.reason) or correlation.reason == "several-writes"


def _of_loose_write(attempt: AttemptFact) -> Violation:
    intent = attempt.intent
    stated = (intent and intent.unattributed) or "it names no turn"
    why = cause("write-refused" if intent and intent.refused else "write-loose", stated)
    subject = label(attempt.store, attempt.namespace, attempt.key)
    finding = Violation("unattributed-write", [why], attempt.began, subject)
    if intent and intent.site:
        finding.leads.append(cause("made-at", intent.site))
    if intent and intent.closed_turn and not intent.refused:
        finding.leads.append(cause("inherited-turn", intent.closed_turn))
    return finding


def _of_attribution(turn: TurnFacts) -> Iterator[Violation]:
    if turn.identity is None and turn.attempts:
        yield Violation("unattributed-write", [cause("writes-held")], turn.began, wait=Wait.GRACE)
    for branch in turn.branches.values():
        if branch.outlived:
            yield Violation("outlived-turn", [cause("outlived")], branch.ended)
    if turn.claims:
        causes = [cause("unmatched-claim")]
        time = max([turn.newest, *(s.ended for s in turn.spans if s.claims or s.changes)])
        for claim in turn.claims:
            yield Violation("unmatched-claim", causes, time, claim, Wait.WATERMARKS)
    if turn.attempts and turn.is_blocked:
        for attempt in turn.attempts:
            if attempt.state == "committed":
                subject = label(attempt.store, attempt.namespace, attempt.key)
                yield Violation("blocked-write", [cause("blocked")], attempt.began, subject)


def _of_completeness(turn: TurnFacts, known: Completeness) -> Iterator[Violation]:
    def stated(rule: str, causes: list[FindingCause], wait: Wait = Wait.NOTHING) -> Violation:
        return Violation(rule, causes, turn.began, wait=wait)

    counters = turn.counters
    if counters and counters.evicted:
        yield stated("buffer-evict", [cause("spans-evicted", counters.evicted)])
    if counters and counters.dropped:
        yield stated("lost-evidence", known.dropped[:1])
    if known.is_contradictory and not turn.conflicts:
        yield stated("conflict", known.outstanding)
    if known.lost:
        yield stated("lost-evidence", known.lost, Wait.GRACE)
    elif known.lacks_only_a_count and turn.service:
        return  # the audit gives advice instead. Only a span of format 1 has no service
    elif known.status(overdue=True) == "incomplete":
        is_waiting = known.status(overdue=False) == "open"
        yield stated("incomplete-turn", known.causes, Wait.GRACE if is_waiting else Wait.NOTHING)
