"""Picks the latest writes of the whole ledger."""

from collections.abc import Iterator
from heapq import merge
from itertools import islice, takewhile
from operator import itemgetter

from whowrote.ledger.indexes.findings import traces_with_loose_writes
from whowrote.ledger.indexes.turns import newest_writers
from whowrote.queries.cursors import Position, cursor_at, positions_in
from whowrote.queries.filters import Filter
from whowrote.queries.nodes import ORDER, Judged, Node
from whowrote.queries.snapshot import Snapshot

#: A write's turn, and then the write itself. A write with no turn stands for its own turn.
_Place = tuple[Position, Position]
_Placed = tuple[_Place, Node]
_LAST: Position = (1 << 63) - 1, ""
_PLACE = itemgetter(0)


def recent_writes(
    snapshot: Snapshot, where: Filter, limit: int, after: str | None
) -> tuple[list[Node], str | None]:
    """Return the writes of the newest turns, oldest first, and a cursor for the earlier page.

    The index orders turns by time, but it does not order writes. So pages are divided in the order
    of turns. A write that a background job makes late then stays with its turn, and is not skipped.
    """
    turn, write = positions_in(after, 2) if after else (_LAST, _LAST)
    sources = [_in_turns(snapshot, where, turn, limit + 1)]
    if not where.names_someone:
        sources.append(_outside_turns(snapshot, where, turn[0], limit + 1))
    placed = merge(*sources, key=_PLACE, reverse=True)
    fitting = (each for each in placed if each[0] < (turn, write) and each[1].is_admitted_by(where))
    page = list(islice(fitting, limit + 1))
    cursor = cursor_at(*page[limit - 1][0]) if page[limit:] else None
    return sorted((node for _, node in page[:limit]), key=ORDER), cursor


def _writes_of(judged: Judged) -> Iterator[Node]:
    return (Node.of(judged, each) for each in judged.turn.attempts if each.is_revision)


def _in_turns(snapshot: Snapshot, where: Filter, start: Position, step: int) -> Iterator[_Placed]:
    """Yield the writes of the turn at `start`, and of older turns, in falling order."""
    before = start[0], f"{start[1]}0"  # the least position that is above it
    while rows := newest_writers(snapshot.session, where.criteria, before, step):
        for (_, turn, began), judged in zip(
            rows, snapshot.judged([row[:2] for row in rows]), strict=True
        ):
            before = began, turn
            for node in sorted(_writes_of(judged), key=ORDER, reverse=True):
                yield (before, node.order), node
        if len(rows) < step:
            return


def _outside_turns(snapshot: Snapshot, where: Filter, until: int, step: int) -> Iterator[_Placed]:
    """Yield the writes that have no turn, newest first.

    Such a write has no row among the turns, so it is found through its finding.
    """
    seen: set[str] = set()
    waiting: list[_Placed] = []
    before = min(until, where.period[1]), "g"
    while True:
        rows = traces_with_loose_writes(snapshot.session, where.period[0], before, step)
        traces = [trace for _, _, trace in rows if trace not in seen]
        snapshot.load(traces)
        seen.update(traces)
        loose = (j for trace in set(traces) for j in snapshot.turns(trace) if not j.turn.identity)
        waiting += ((((n.time, ""), n.order), n) for judged in loose for n in _writes_of(judged))
        waiting.sort(key=_PLACE, reverse=True)
        if len(rows) < step:
            yield from waiting
            return
        before = rows[-1][:2]
        ready = list(takewhile(lambda each: each[1].time > before[0], waiting))  # noqa: B023
        del waiting[: len(ready)]
        yield from ready
