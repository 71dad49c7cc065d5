"""Lays a turn out as rows on one time axis."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from typing import NamedTuple

from whowrote.queries.presenting.span_order import nested
from whowrote.queries.results import Branch, Span, Turn

MAX_DEPTH = 6
_TAIL = 0.15  # of the axis, left for what never ended
_WAIT = 0.25  # the longest that a wait is drawn, as a share of the time worked
_SHORTEST = timedelta(microseconds=4)


class Row(NamedTuple):
    kind: str
    item: object
    began: datetime
    ended: datetime | None  # None if it is not known to have ended
    depth: int = 0
    attempt: int = 0  # which of its write's, or its ticket's, attempts it is
    behind: timedelta = timedelta()  # a branch that began before its hand-off has a slow clock


class Timeline:
    """A turn's rows on a time axis. Waits are drawn short, or a queued job would be one dot."""

    def __init__(self, turn: Turn) -> None:
        timed = [*_in_branches(turn), *_spans(turn.trace)]
        self.began = min((row.began for row in timed), default=turn.began)
        self.rows = timed + [Row("missing", what, turn.began, None) for what in turn.missing]
        busy = _busy([(row.began, max(row.began, row.ended or _last_heard(row))) for row in timed])
        busy = busy or [(turn.began, turn.ended)]
        worked = max(sum((end - start for start, end in busy), timedelta()), _SHORTEST)
        #: The times where work starts or stops, and how far along the axis each is.
        self._times = [time for stretch in busy for time in stretch]
        lengths = [end - start for start, end in pairwise(self._times)]
        drawn = [min(span, worked * _WAIT) if at % 2 else span for at, span in enumerate(lengths)]
        self._along = list(accumulate(drawn, initial=timedelta()))
        is_open = any(row.ended is None for row in timed)
        self._length = max(self._along[-1], _SHORTEST) / (1 - _TAIL * is_open)
        self.waits = [
            (self.x(self._times[at]), self.x(self._times[at + 1]), span)
            for at, span in enumerate(lengths)
            if span > drawn[at]
        ]

    def x(self, time: datetime) -> float:
        """Return the place on the axis, in percent, of a time at which a row begins or ends."""
        at = max(bisect_right(self._times, time) - 1, 0)
        return round((self._along[at] + (time - self._times[at])) / self._length * 100, 2)

    def elapsed(self, x: float) -> timedelta:
        along = self._length * x / 100
        at = bisect_right(self._along, along) - 1
        return self._times[at] - self._times[0] + (along - self._along[at])


def _last_heard(row: Row) -> datetime:
    """Return the last time at which a row was known to be active, for one that never ended."""
    return row.item.ended if isinstance(row.item, Branch) else row.began


def _busy(stretches: list[tuple[datetime, datetime]]) -> list[tuple[datetime, datetime]]:
    """Return the stretches of time, with those that overlap merged."""
    merged: list[tuple[datetime, datetime]] = []
    for start, end in sorted(stretches):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _in_branches(turn: Turn) -> Iterator[Row]:
    """Yield each branch and then its steps.

    A branch follows its hand-off, whatever its clock says.
    """
    groups: dict[str | None, list[Row]] = {}
    tries: Counter[str | None] = Counter()
    handed = {each.ticket: each.time for each in turn.handoffs}
    for branch in turn.branches:
        tries[branch.ticket] += 1
        ended = branch.ended if branch.closed else None
        behind = max(handed.get(branch.ticket or "", branch.began) - branch.began, timedelta())
        row = Row("branch", branch, branch.began, ended, 0, tries[branch.ticket], behind)
        groups[branch.branch] = [row]
    alone = []
    for branch_id, row in sorted(_steps(turn), key=lambda step: step[1].began):
        if branch_id in groups:
            groups[branch_id].append(row._replace(depth=1))
        else:
            alone.append([row])
    for branch in turn.branches:
        if branch.lost:
            groups[branch.branch].append(groups[branch.branch][0]._replace(kind="hole", depth=1))
    for group in sorted([*groups.values(), *alone], key=lambda it: it[0].began + it[0].behind):
        yield from group


def _steps(turn: Turn) -> Iterator[tuple[str | None, Row]]:
    for source in turn.sources:
        yield source.branch, Row("source", source, source.time, source.time)
    for read in turn.reads:
        yield read.branch, Row("read", read, read.began, read.ended)
    for write in turn.writes:
        for number, each in enumerate(write.history, 1):
            yield each.branch, Row("write", (write, each), each.began, each.ended, 0, number)
    for answer in turn.answers:
        yield answer.branch, Row("answer", answer, answer.time, answer.time)
    for verdict in turn.verdicts:
        # A verdict names no branch, so it goes among the steps of the first that was running.
        running = (
            each.branch for each in turn.branches if each.began <= verdict.time <= each.ended
        )
        yield next(running, None), Row("verdict", verdict, verdict.time, verdict.time)
    for handoff in turn.handoffs:
        yield handoff.branch, Row("handoff", handoff, handoff.time, handoff.time)


def _spans(spans: list[Span]) -> Iterator[Row]:
    for span, depth in nested(spans, MAX_DEPTH):
        yield Row("span", span, span.began, span.ended, depth)
