"""Finds the unfinished turns that cannot have spread the poison, and so are not gaps.

`impact` reports only what has happened. An undo or erasure must also hold in the future, and a read
is recorded only once it ends. For those, a running turn is harmless only if it had no way to reach
the poison.
"""

from collections.abc import Collection, Iterable

from whowrote.queries.gaps import Coverage
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Judged, Node
from whowrote.rules.completeness import assess, outstanding_tickets
from whowrote.rules.facts import BranchFacts, TurnFacts
from whowrote.rules.lazy import lazy
from whowrote.rules.order import NEVER, Interval, precedes
from whowrote.rules.view import user_of


class Bystanders:
    """Decides whether an unfinished turn is harmless.

    An undo or erasure passes `bad`, the revisions that it removes.
    """

    def __init__(
        self,
        spread: Spread,
        coverage: Coverage,
        stores: Collection[str],
        bad: Collection[Node] | None = None,
    ) -> None:
        self._snapshot, self._spread = spread.poisoning.snapshot, spread
        self._coverage, self._stores, self._bad = coverage, frozenset(stores), bad

    def include(self, judged: Judged) -> bool:
        turn = judged.turn
        if judged.is_remedy and not turn.reads:
            return True  # even if interrupted: a remedy announces each write and reads it back
        if judged in self._writers or self._spread.audience.has_reached(judged):
            return False
        if turn.foreign:
            return not turn.claims and not self._uses_stores(turn)
        return self._hides_nothing(turn) or self._began_too_late(turn)

    @lazy
    def _writers(self) -> set[Judged]:
        return {
            each.node.judged for each in self._spread.reached.values() if each.grade != "cleared"
        }

    @lazy
    def _users(self) -> set[str | None]:
        """The users whose turns wrote or saw the poison.

        None is included, because a turn with no user may belong to any of them.
        """
        turns = (*self._writers, *self._spread.audience.turns)
        return {None, *(user_of(judged.turn) for judged in turns)}

    def _uses_stores(self, turn: TurnFacts) -> bool:
        used = {read.store for read in turn.reads} | {write.store for write in turn.attempts}
        return not self._stores.isdisjoint(used)

    def _hides_nothing(self, turn: TurnFacts) -> bool:
        """Say whether all that a turn has done is known, and its remaining work is harmless.

        Work that it has handed off is harmless only if it belongs to a user whom the poison did not
        reach.
        """
        known = assess(turn, None)
        if turn.identity is None or known.lost or known.is_contradictory:
            return False
        branches = turn.branches.values()
        if any(branch.ticket and branch.ticket not in turn.tickets for branch in branches):
            return False
        if outstanding_tickets(turn) and user_of(turn) in self._users:
            return False
        return all(self._is_accounted_for(turn, b) for b in branches if b.count is None)

    def _is_accounted_for(self, turn: TurnFacts, running: BranchFacts) -> bool:
        stream = self._coverage.streams.get(running.producer)
        if stream is None:
            return True  # its process has ended, and all that it emitted has arrived
        if stream.final or stream.holes or self._coverage.is_silent(running.producer, stream):
            return False
        return self._bad is None or not (self._uses_stores(turn) or stream.may_touch(self._stores))

    def _began_too_late(self, turn: TurnFacts) -> bool:
        """Say whether every bad value had been replaced before the turn opened."""
        if self._bad is None or turn.identity is None or turn.body is None or turn.conflicts:
            return False
        opening = Interval(turn.body.host, turn.began, turn.began, "")
        last = self._last_replacements
        return last is not None and all(precedes(w, opening, self._snapshot.skew) for w in last)

    @lazy
    def _last_replacements(self) -> list[Interval] | None:
        """Each host's last write that replaced a bad value, or None if one may still be live."""
        values: dict[str, list[Interval]] = {}
        for node in self._bad or ():
            if node.attempt is None or node.attempt.operation == "put":
                span = node.attempt or Interval("", node.time, node.time, "")
                values.setdefault(node.record, []).append(span)
        writes = []
        for record, own in values.items():
            if (write := self._replacement(record, own)) is None:
                return None
            writes.append(write)
        return [*{write.host: write for write in sorted(writes, key=lambda w: w.ended)}.values()]

    def _replacement(self, record: str, values: Iterable[Interval]) -> Interval | None:
        newest_first, skew = sorted(values, key=lambda value: -value.ended), self._snapshot.skew
        for write in self._snapshot.history(record).revisions:
            if write.ended != NEVER and all(precedes(v, write, skew) for v in newest_first):
                return write
        return None
