"""The unfinished turns that cannot spoil a remedy.

A remedy speaks of the future too. A read is recorded only once it ends, so a turn that has shown no
sign of the poison may hold it all the same. It is harmless only if it had no way to get it.
"""

from collections.abc import Collection, Iterable

from whowrote.queries.gaps import Coverage
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.plans import REMEDY_TURN
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.lazy import lazy
from whowrote.rules.order import NEVER, Interval, precedes


def is_remedy(judged: Judged) -> bool:
    """A remedy that was cut short hides nothing: each write was announced, and is read back."""
    return judged.turn.name == REMEDY_TURN and not judged.turn.reads


class Bystanders:
    """`bad` is the roots of `spread`, and all that is derived from them."""

    def __init__(
        self,
        snapshot: Snapshot,
        coverage: Coverage,
        stores: Collection[str],
        spread: Spread,
        bad: Collection[Node],
    ) -> None:
        self._snapshot, self._coverage, self._stores = snapshot, coverage, stores
        self._spread, self._bad = spread, bad

    def include(self, judged: Judged) -> bool:
        if is_remedy(judged):
            return True
        if self._spread.has_reached(judged):
            return False
        return self._began_too_late(judged) or self._is_elsewhere(judged)

    def _began_too_late(self, judged: Judged) -> bool:
        """Every bad value had been replaced before it opened."""
        turn, body = judged.turn, judged.turn.body
        if turn.foreign or turn.identity is None or body is None or turn.conflicts:
            return False
        opening = Interval(body.host, turn.began, turn.began, "")
        last = self._last_replacements
        return last is not None and all(precedes(w, opening, self._snapshot.skew) for w in last)

    def _is_elsewhere(self, judged: Judged) -> bool:
        """It runs only in processes that watch none of the stores."""
        used = {read.store for read in judged.turn.reads} | {a.store for a in judged.turn.attempts}
        streams = self._coverage.running_in(judged) if used.isdisjoint(self._stores) else []
        return bool(streams) and not any(stream.may_touch(self._stores) for stream in streams)

    @lazy
    def _last_replacements(self) -> list[Interval] | None:
        """For each host, its last write that put an end to a bad value. None if one may be live."""
        values: dict[str, list[Interval]] = {}
        for node in self._bad:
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
