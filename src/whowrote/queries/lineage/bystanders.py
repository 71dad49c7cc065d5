"""The unfinished turns that cannot hide more of a poison, and so are no gap.

An impact speaks of what has happened. A remedy speaks of the future too, and a read is recorded
only once it ends. So for a remedy, a running turn is harmless only if it had no way to the poison.
"""

from collections.abc import Collection, Iterable

from whowrote.queries.gaps import Coverage
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Judged, Node
from whowrote.rules.completeness import assess, outstanding_tickets
from whowrote.rules.facts import Branch, Turn
from whowrote.rules.lazy import lazy
from whowrote.rules.order import NEVER, Interval, precedes
from whowrote.rules.view import user_of


class Bystanders:
    """A remedy gives `bad`: the revisions that it takes out."""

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
            return True  # even if it was cut short: each write was announced, and is read back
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
        """The users whose turns the poison came from or reached. A turn with none may be theirs."""
        turns = (*self._writers, *self._spread.audience.turns)
        return {None, *(user_of(judged.turn) for judged in turns)}

    def _uses_stores(self, turn: Turn) -> bool:
        used = {read.store for read in turn.reads} | {write.store for write in turn.attempts}
        return not self._stores.isdisjoint(used)

    def _hides_nothing(self, turn: Turn) -> bool:
        """All that it has done is known, and what it has left to do is another user's business."""
        known = assess(turn, None)
        if turn.identity is None or known.lost or known.is_contradictory:
            return False
        branches = turn.branches.values()
        if any(branch.ticket and branch.ticket not in turn.tickets for branch in branches):
            return False
        if outstanding_tickets(turn) and user_of(turn) in self._users:
            return False
        return all(self._is_accounted_for(turn, b) for b in branches if b.count is None)

    def _is_accounted_for(self, turn: Turn, running: Branch) -> bool:
        stream = self._coverage.streams.get(running.producer)
        if stream is None:
            return True  # its process has ended, and all that it emitted has arrived
        if stream.final or stream.holes or self._coverage.is_silent(running.producer, stream):
            return False
        return self._bad is None or not (self._uses_stores(turn) or stream.may_touch(self._stores))

    def _began_too_late(self, turn: Turn) -> bool:
        """Every bad value had been replaced before it opened."""
        if self._bad is None or turn.identity is None or turn.body is None or turn.conflicts:
            return False
        opening = Interval(turn.body.host, turn.began, turn.began, "")
        last = self._last_replacements
        return last is not None and all(precedes(w, opening, self._snapshot.skew) for w in last)

    @lazy
    def _last_replacements(self) -> list[Interval] | None:
        """For each host, its last write that put an end to a bad value. None if one may be live."""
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
