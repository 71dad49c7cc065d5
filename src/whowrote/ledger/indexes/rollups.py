"""Keeps sums of `turns` for each second, minute and hour, so that totals need no scan.

The sums count each turn by its status once its grace period is over, which time cannot change.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from whowrote.ledger.database import Row, Session
from whowrote.ledger.indexes.criteria import Criteria
from whowrote.ledger.indexes.turns import STATUS

SECOND = 10**9
GRAINS = (1, 60, 3600)  # in seconds
SUMS = ("turns", "verified", "unverified", "quarantined", "spans", "lost_spans", "held")

_OF_TRACES = (
    f"SELECT began / {SECOND}, overdue_status, COUNT(*), SUM(verified), SUM(unverified),"
    " SUM(quarantined + diverging), SUM(spans), SUM(lost_spans), SUM(held)"
    " FROM turns WHERE trace IN (?*) GROUP BY 1, 2"
)
_ADD = (
    f"INSERT INTO rollups (grain, period, status, {', '.join(SUMS)})"
    f" VALUES (?, ?, ?{', ?' * len(SUMS)}) ON CONFLICT (grain, period, status) DO UPDATE SET "
    + ", ".join(f"{name} = rollups.{name} + excluded.{name}" for name in SUMS)
)
_DROP_EMPTY = "DELETE FROM rollups WHERE grain = ? AND period = ? AND status = ? AND turns = 0"


class Sums(NamedTuple):
    """Sums over some turns of one period and status. A negative row corrects another row."""

    period: int
    status: str
    turns: int
    verified: int
    unverified: int
    quarantined: int
    spans: int = 0
    lost_spans: int = 0
    held: int = 0


def scanned(session: Session, criteria: Criteria, overdue_before: int) -> list[Sums]:
    """Sum the turns that fit, from their own rows, as one period."""
    condition, values = criteria.on_turns(session)
    rows = session.run(
        "SELECT 0, status, COUNT(*), SUM(verified), SUM(unverified), SUM(quarantined),"
        " SUM(spans), SUM(lost_spans), SUM(held) FROM ("
        f" SELECT {STATUS} AS status, verified,"
        " unverified + CASE WHEN since < ? THEN 0 ELSE diverging END AS unverified,"
        " quarantined + CASE WHEN since < ? THEN diverging ELSE 0 END AS quarantined,"
        f" spans, lost_spans, held FROM turns WHERE {condition}"
        ") AS judged GROUP BY status",
        *[overdue_before] * 3,
        *values,
    )
    return [Sums(*row) for row in rows]


def rolled_up(session: Session, width: int, first: int, overdue_before: int) -> list[Sums]:
    """Sum all turns, in periods of `width` seconds, from the period numbered `first` on."""
    grain = max(grain for grain in GRAINS if width % grain == 0)
    rows = session.run(
        f"SELECT period / {width // grain}, status, {', '.join(f'SUM({name})' for name in SUMS)}"
        " FROM rollups WHERE grain = ? AND period >= ? GROUP BY 1, 2",
        grain,
        first * width // grain,
    )
    sums = [Sums(*row) for row in rows]
    # The rollups take every turn as overdue. Move back the few that are still within their grace.
    for period, status, overdue_status, turns, diverging in session.run(
        f"SELECT began / {width * SECOND}, status, overdue_status, COUNT(*), SUM(diverging)"
        " FROM turns WHERE (status <> overdue_status OR diverging > 0) AND since >= ?"
        " GROUP BY 1, 2, 3",
        overdue_before,
    ):
        sums.append(Sums(period, overdue_status, -turns, 0, 0, -diverging))
        sums.append(Sums(period, status, turns, 0, diverging, 0))
    return sums


def count_in(session: Session, turns: Iterable[Row]) -> None:
    """Add new rows of `turns` to the sums. Give each as the fields of `Sums`, for its second."""
    by_second = defaultdict[Row, list[Row]](list)
    for turn in turns:
        by_second[turn[:2]].append(turn[2:])
    _add(session, ((*key, *map(sum, zip(*own, strict=True))) for key, own in by_second.items()), 1)


def count_out(session: Session, traces: Sequence[str]) -> None:
    """Subtract these traces' turns from the sums. Call this before their rows are removed."""
    session.each(_DROP_EMPTY, _add(session, session.run(_OF_TRACES, list(traces)), -1))


def _add(session: Session, seconds: Iterable[Row], sign: int) -> list[tuple[int, int, str]]:
    changes: dict[tuple[int, int, str], list[int]] = {}
    for second, status, *sums in seconds:
        for grain in GRAINS:
            change = changes.setdefault((grain, second // grain, status), [0] * len(SUMS))
            for at, amount in enumerate(sums):
                change[at] += sign * int(amount)
    keys = sorted(changes)
    session.each(_ADD, [(*key, *changes[key]) for key in keys])
    return keys
