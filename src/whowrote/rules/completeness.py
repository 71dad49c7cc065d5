"""Decides whether all of a turn's evidence has arrived. That is proved, and never assumed.

The first row that matches gives the turn's status.

| Status      | When                                                                         |
|-------------|------------------------------------------------------------------------------|
| quarantined | Evidence is still lost after the grace period, or was reported dropped; it   |
|             | contradicts itself; or the identity rule is broken                           |
| complete    | Every count matches, and nothing is outstanding                              |
| open        | Something is lost or outstanding, within the grace period                    |
| incomplete  | Something is outstanding after it; there are no counts; or spans are partial |
"""

from typing import Literal

from msgspec import Struct

from whowrote.evidence.events import Counters, State
from whowrote.rules.causes import FindingCause, cause
from whowrote.rules.facts import AttemptFact, TicketFact, TurnFacts
from whowrote.rules.order import precedes

Status = Literal["complete", "open", "incomplete", "quarantined"]
Mutations = Literal["present", "none", "unknown"]
Tristate = Literal["yes", "no", "unknown"]

STATUSES: tuple[Status, ...] = ("complete", "open", "incomplete", "quarantined")
_BEST_FIRST: tuple[State, ...] = ("committed", "in-doubt", "no-effect", "aborted")


class Completeness(Struct, gc=False):
    """The evidence that a turn is missing. Only the status depends on the present time."""

    since: int  # the grace period runs from here
    lost: list[FindingCause] = []  # a count proves that these were emitted
    outstanding: list[FindingCause] = []
    awaited: list[FindingCause] = []  # verdicts: they hold up the status, but no proof about writes
    dropped: list[FindingCause] = []  # the pipeline itself reports these
    partial: list[FindingCause] = []  # spans arrived without some of their attributes
    lost_events: int = 0
    is_counted: bool = True
    is_contradictory: bool = False
    breach: str | None = None

    @property
    def is_whole(self) -> bool:
        """Whether it is proved that every read and write of the turn has arrived."""
        faults = self.lost or self.outstanding or self.dropped or self.is_contradictory
        return self.is_counted and not faults and not self.partial

    @property
    def may_lack_reads(self) -> bool:
        """Whether reads may have been lost, or be yet to come. A write in doubt hides none."""
        is_unfinished = any(each.name != "in-doubt" for each in self.outstanding)
        return bool(self.lost or self.dropped or self.partial or is_unfinished)

    @property
    def causes(self) -> list[FindingCause]:
        uncounted = [] if self.is_counted else [cause("no-counts")]
        return [
            *self.dropped,
            *self.lost,
            *self.outstanding,
            *self.awaited,
            *self.partial,
            *uncounted,
        ]

    @property
    def lacks_only_a_count(self) -> bool:
        """Whether the turn's only known fault is that its pipeline does not count writes."""
        faults = self.lost or self.outstanding or self.awaited or self.dropped or self.partial
        return not (self.is_counted or faults or self.is_contradictory or self.breach)

    @property
    def missing(self) -> list[str]:
        return list(map(str, self.causes))

    def status(self, *, overdue: bool) -> Status:
        if self.dropped or self.is_contradictory or self.breach or (self.lost and overdue):
            return "quarantined"
        if self.is_whole and not self.awaited:
            return "complete"
        if (self.lost or self.outstanding or self.awaited) and not overdue:
            return "open"
        return "incomplete"


def state_of_write(attempts: list[AttemptFact]) -> State:
    return min((attempt.state for attempt in attempts), key=_BEST_FIRST.index)


def writes_of(turn: TurnFacts) -> dict[str, list[AttemptFact]]:
    writes: dict[str, list[AttemptFact]] = {}
    for attempt in turn.attempts:
        writes.setdefault(attempt.write, []).append(attempt)
    return writes


def held(turn: TurnFacts) -> int:
    """Count the writes that are held because their turn's opening has not arrived."""
    if turn.identity is not None:
        return 0
    return sum(bool(span.changes) for span in turn.spans) if turn.foreign else len(turn.attempts)


def assess(turn: TurnFacts, breach: str | None) -> Completeness:
    known = Completeness(turn.newest, is_contradictory=bool(turn.conflicts), breach=breach)
    if turn.identity is None:
        known.outstanding.append(cause("no-root" if turn.foreign else "no-opening"))
    elif turn.foreign:
        _assess_counters(turn, turn.counters or Counters(), known)
    if not turn.foreign:
        _assess_branches(turn, known)
    if any(attempt.state == "in-doubt" for attempt in turn.attempts):
        doubts = sum(state_of_write(write) == "in-doubt" for write in writes_of(turn).values())
        if doubts:
            known.outstanding.append(cause("in-doubt", doubts))
    if turn.declared:
        decided = {verdict.name for verdict in turn.verdicts}
        known.awaited += (cause("no-verdict", n) for n in turn.declared if n not in decided)
    return known


def _assess_branches(turn: TurnFacts, known: Completeness) -> None:
    for branch in turn.branches.values():
        part, name = ("body", ()) if branch.id == turn.id else ("branch", (branch.id,))
        if lost := branch.lost:
            known.lost_events += lost
            known.lost.append(cause(f"{part}-lost", lost, lost + len(branch.numbers), *name))
        if branch.count is None:
            known.outstanding.append(cause(f"{part}-open", *name))
        if branch.ticket is not None and branch.ticket not in turn.tickets:
            known.outstanding.append(cause("no-handoff", branch.ticket))
    for ticket in outstanding_tickets(turn) if turn.tickets else ():
        known.outstanding.append(cause("ticket", ticket.id))
        known.since = max(known.since, ticket.time + ticket.within)


def outstanding_tickets(turn: TurnFacts) -> list[TicketFact]:
    """Return the tickets that were not cancelled, and of which no attempt has exited normally."""
    finished = (b for b in turn.branches.values() if b.count is not None and b.error is None)
    done = {*turn.cancelled, *(branch.ticket for branch in finished)}
    return [ticket for ticket in turn.tickets.values() if ticket.id not in done]


def _assess_counters(turn: TurnFacts, counters: Counters, known: Completeness) -> None:
    if dropped := turn.dropped:
        known.partial.append(cause("attributes-dropped", dropped))
    # These counters may describe the same lost spans, so take the largest and not the sum.
    if counters.dropped:
        known.lost_events = counters.dropped
        known.dropped.append(cause("spans-dropped", counters.dropped))
    if counters.evicted and (counters.verdict_latency_ms or 0) >= counters.window_ms:
        known.lost_events = max(known.lost_events, counters.evicted)
        known.dropped.append(cause("spans-evicted-late", counters.evicted))
    if counters.emitted is None:
        known.is_counted = False
        return
    received = turn.write_spans
    if received < counters.emitted:
        known.lost_events = max(known.lost_events, lost := counters.emitted - received)
        known.lost.append(cause("spans-lost", lost, counters.emitted))
    elif received > counters.emitted:
        known.is_contradictory = True
        known.outstanding.append(cause("spans-surplus", received, counters.emitted))


def mutations(turn: TurnFacts, known: Completeness) -> Mutations:
    if any(attempt.state == "committed" for attempt in turn.attempts):
        return "present"
    return "none" if known.is_whole and not turn.claims else "unknown"


def write_before_verdict(turn: TurnFacts, known: Completeness, skew: int) -> Tristate:
    writes = [attempt for attempt in turn.attempts if attempt.is_revision]
    if any(precedes(write, verdict, skew) for verdict in turn.verdicts for write in writes):
        return "yes"
    if not known.is_whole or turn.claims:
        return "unknown"
    is_decided = bool(turn.verdicts) and not known.awaited
    if not writes or (
        is_decided and all(precedes(v, write, skew) for v in turn.verdicts for write in writes)
    ):
        return "no"
    return "unknown"
