"""Holds every answer against the truth, both ways: nothing wrong, and nothing plain left unproved.

Each `Boundary` is a case in which the evidence that has arrived is just what an innocent history
would have left. They are counted and bounded, and docs/guarantees.md states them.
"""

import enum
from collections import Counter
from datetime import UTC, datetime, timedelta

from tests.simulation.truth import NEVER, provably_before
from tests.simulation.world import LOSSES


class Boundary(enum.StrEnum):
    UNHEARD_TWIN = "credited to a write of the same value, as nothing of the true one has arrived"
    UNWATCHED_TWIN = "credited to a write of the same value as one older than the install"
    CACHED_TWIN = "a cache served an old value, and a later write of the same value is credited"
    UNHEARD_ATTEMPT = "complete, though nothing has arrived of a second attempt at a finished job"
    UNHEARD_PRODUCER = "exhaustive, though nothing at all has arrived from some producer"
    UNHEARD_SPAN = "exhaustive, though another pipeline has a span that is lost or on its way"
    UNHEARD_CAUSE = "a finding that evidence which no watermark covers would have answered"
    CACHED_READ = "exhaustive without a reader, as a cache served a value that no digest can show"


_LOSSES = {*LOSSES, "evict", "uncounted"}
#: Each boundary's limits, once all that will arrive has. A round must have one of the faults. In a
#: long run, the boundary may excuse at most that share of the answers that it is about.
BOUNDS = {
    Boundary.UNHEARD_TWIN: (_LOSSES, "verified reads", 0.01),
    Boundary.UNWATCHED_TWIN: (None, "verified reads", 0.01),
    Boundary.CACHED_TWIN: ({"stale-cache"}, "verified reads", 0.01),
    Boundary.UNHEARD_ATTEMPT: (_LOSSES, "complete turns", 0.01),
    Boundary.UNHEARD_PRODUCER: (_LOSSES, "exhaustive impacts", 0.05),
    Boundary.UNHEARD_SPAN: (_LOSSES, "exhaustive impacts", 0.05),
    Boundary.UNHEARD_CAUSE: (_LOSSES, "findings", 0.1),
    Boundary.CACHED_READ: ({"stale-cache"}, "exhaustive impacts", 0.1),
}


def check_causes(tally, faults):
    for boundary, (causes, _, _) in BOUNDS.items():
        has_cause = causes is None or not causes.isdisjoint(faults)
        require(has_cause or not tally[boundary], "an excuse has its cause", boundary)


def check_shares(tally):
    for boundary, (_, answers, share) in BOUNDS.items():
        is_rare = tally[boundary] <= share * tally[answers]
        require(is_rare, "an excuse is rare", boundary, tally[boundary], tally[answers])


class WrongAnswerError(AssertionError):
    pass


def require(condition, claim, *details):
    if not condition:
        raise WrongAnswerError(f"{claim}: {details}" if details else claim)


def microseconds(time):
    return (time - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1)


class View:
    """The truth and the ledger's turns side by side, at one time."""

    def __init__(self, world, ledger, now, tally: Counter):
        self.world, self.ledger, self.now, self.tally = world, ledger, now, tally
        self.shown = {}  # a true turn, and what `show` says of it
        self.attempts = {}  # a revision's id, and the true attempt
        self.reads = {}  # a true read, and what `show` says of it
        self._heard = {p for p in world.producers if any(map(self.has, p.sent))}
        by_trace = {}
        for turn in world.turns:
            if any(map(self.has, turn.sent)):
                by_trace.setdefault(turn.trace, {})[turn.id] = turn
        for trace, turns in by_trace.items():
            found = ledger.show(trace).turns
            require(len(found) == len(turns), "a trace has the turns that arrived", trace)
            for shown in found:
                self._match(turns.get("") or turns[shown.turn], shown)
        self.ids = {attempt: id for id, attempt in self.attempts.items()}

    def _match(self, turn, shown):
        self.shown[turn] = shown
        attempts = {(a.branch, a.stamp): a for a in turn.attempts if self.has(a.intent)}
        for write in shown.writes:
            for each in write.history:
                key = turn.id and each.branch, microseconds(each.began)
                require(key in attempts, "a write is under the turn that made it", shown)
                self.attempts[each.revision] = attempts.pop(key)
        require(not attempts, "every write that arrived is shown", shown)
        reads = {(r.branch, r.stamp): r for r in turn.reads if self.has(r.sent)}
        require(len(reads) == len(shown.reads), "every read that arrived is shown", shown)
        for read in shown.reads:
            self.reads[reads[turn.id and read.branch, microseconds(read.began)]] = read

    def has(self, sent):
        return sent is not None and sent.arrives <= self.now

    def has_all(self, events):
        return all(sent.arrives <= self.now for sent in events)

    def has_heard(self, producer):
        return producer in self._heard

    def is_settled(self, attempt):
        """All that will ever be emitted about it has arrived."""
        return self.has(attempt.intent) and (attempt.outcome is None or self.has(attempt.outcome))

    def is_revision(self, attempt):
        """It has arrived, and nothing that arrived rules out that it took effect."""
        is_ruled_out = self.has(attempt.outcome) and attempt.told in ("aborted", "no-effect")
        return self.has(attempt.intent) and not is_ruled_out

    def orders(self, first, second, ended=None):
        """A ticket shows an order only once the hand-offs on its way have arrived."""
        by_ticket = bool(second.follows) and self.has_all(second.turn.sent)
        return provably_before(first, second, ended, by_ticket)

    def is_forged(self, turn):
        return any(sent.forged != NEVER and sent.forged <= self.now for sent in turn.sent)

    def excuse(self, boundary):
        self.tally[boundary] += 1
