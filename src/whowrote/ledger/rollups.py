"""Keeps sums of `turns` for each second, minute and hour, so that totals need no scan.

They count each turn as it stands once its grace period is over, which never changes with time.
"""

from collections.abc import Sequence

from whowrote.ledger.database import Session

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


def count_in(session: Session, traces: Sequence[str]) -> None:
    """Call it after these traces' rows are added to `turns`."""
    _add(session, traces, 1)


def count_out(session: Session, traces: Sequence[str]) -> None:
    """Call it before these traces' rows are removed from `turns`."""
    session.each(_DROP_EMPTY, _add(session, traces, -1))


def _add(session: Session, traces: Sequence[str], sign: int) -> list[tuple[int, int, str]]:
    changes: dict[tuple[int, int, str], list[int]] = {}
    for second, status, *sums in session.run(_OF_TRACES, list(traces)):
        for grain in GRAINS:
            change = changes.setdefault((grain, second // grain, status), [0] * len(SUMS))
            for at, amount in enumerate(sums):
                change[at] += sign * int(amount)
    keys = sorted(changes)
    session.each(_ADD, [(*key, *changes[key]) for key in keys])
    return keys
