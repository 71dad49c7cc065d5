"""Counts over many turns: statuses, correlations and the account."""

from collections.abc import Iterable
from datetime import datetime

from whowrote.ledger.database import Row
from whowrote.ledger.rollups import GRAINS, SECOND, SUMS
from whowrote.queries import results
from whowrote.queries.filters import EVERYTHING, STATUS, Filter, nanoseconds
from whowrote.queries.findings import Standing
from whowrote.queries.gaps import Coverage
from whowrote.queries.results import Account, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.completeness import STATUSES
from whowrote.rules.streams import Stream

PERIODS = 48
_WIDTHS = (1, 10, 60, 300, 1800, 3600, 6 * 3600, 86400, 7 * 86400, 28 * 86400)  # in seconds


class Totals:
    """Sums over the turns that fit a filter."""

    def __init__(self, snapshot: Snapshot, where: Filter = EVERYTHING) -> None:
        rows = _rolled_up(snapshot) if where == EVERYTHING else _scanned(snapshot, where)
        self.turns, self.reads = _turns(rows), _reads(rows)
        self.spans, self.lost_spans, self.held = (_sum(rows, at) for at in (6, 7, 8))


def _scanned(snapshot: Snapshot, where: Filter) -> list[Row]:
    """Return rows of a period, a status and then `rollups.SUMS`, from the turns themselves."""
    condition, values = where.on_turns()
    return snapshot.session.run(
        "SELECT 0, status, COUNT(*), SUM(verified), SUM(unverified), SUM(quarantined),"
        " SUM(spans), SUM(lost_spans), SUM(held) FROM ("
        f" SELECT {STATUS} AS status, verified,"
        " unverified + CASE WHEN since < ? THEN 0 ELSE diverging END AS unverified,"
        " quarantined + CASE WHEN since < ? THEN diverging ELSE 0 END AS quarantined,"
        f" spans, lost_spans, held FROM turns WHERE {condition}"
        ") AS judged GROUP BY status",
        *[snapshot.overdue_before] * 3,
        *values,
    )


def _rolled_up(snapshot: Snapshot, width: int = _WIDTHS[-1], first: int = 0) -> list[Row]:
    """Return such rows for periods of `width` seconds, from period `first` on."""
    grain = max(grain for grain in GRAINS if width % grain == 0)
    rows = snapshot.session.run(
        f"SELECT period / {width // grain}, status, {', '.join(f'SUM({name})' for name in SUMS)}"
        " FROM rollups WHERE grain = ? AND period >= ? GROUP BY 1, 2",
        grain,
        first * width // grain,
    )
    # The rollups take every turn as overdue. Move back the few that are still within their grace.
    for period, status, overdue_status, turns, diverging in snapshot.session.run(
        f"SELECT began / {width * SECOND}, status, overdue_status, COUNT(*), SUM(diverging)"
        " FROM turns WHERE (status <> overdue_status OR diverging > 0) AND since >= ?"
        " GROUP BY 1, 2, 3",
        snapshot.overdue_before,
    ):
        rows.append((period, overdue_status, -turns, 0, 0, -diverging, 0, 0, 0))
        rows.append((period, status, turns, 0, diverging, 0, 0, 0, 0))
    return rows


def _sum(rows: Iterable[Row], at: int) -> int:
    return sum(int(row[at]) for row in rows)


def _turns(rows: list[Row]) -> dict[str, int]:
    return {status: _sum((row for row in rows if row[1] == status), 2) for status in STATUSES}


def _reads(rows: list[Row]) -> dict[str, int]:
    return {"verified": _sum(rows, 3), "unverified": _sum(rows, 4), "quarantined": _sum(rows, 5)}


def account_of(stream: Stream) -> Account:
    emitted, received, rejected = stream.emitted, stream.received, stream.still_rejected
    return Account(emitted, received, 0, rejected, emitted - received - rejected)


def account(snapshot: Snapshot, coverage: Coverage, totals: Totals) -> Account:
    """The whole ledger's. `totals` must be of every turn."""
    run = snapshot.session.run
    finished = int(run("SELECT COALESCE(SUM(emitted), 0) FROM producers WHERE finished = 1")[0][0])
    unnumbered = run("SELECT COUNT(*) FROM rejected WHERE producer IS NULL")[0][0]
    streams = [account_of(stream) for stream in coverage.streams.values()]
    unstreamed = totals.spans + totals.lost_spans + unnumbered
    return Account(
        emitted=finished + sum(each.emitted for each in streams) + unstreamed,
        stored=finished + sum(each.stored for each in streams) + totals.spans - totals.held,
        held=totals.held,
        rejected=sum(each.rejected for each in streams) + unnumbered,
        missing=sum(each.missing for each in streams) + totals.lost_spans,
    )


def overview(snapshot: Snapshot, since: datetime | None = None) -> results.Overview:
    """The totals are always the whole ledger's. `since` sets where the periods begin."""
    totals, coverage = Totals(snapshot), Coverage(snapshot)
    rules, balance = Standing(snapshot, coverage).counts(), account(snapshot, coverage, totals)
    periods = _periods(snapshot, since)
    return results.Overview(
        totals.turns, totals.reads, rules, balance, periods, moment(coverage.as_of)
    )


def _periods(snapshot: Snapshot, since: datetime | None) -> list[results.Period]:
    """Span all the turns or, with `since`, the time from then until now."""
    if since is None:
        first = snapshot.session.run("SELECT MIN(began) FROM turns")[0][0]
        last = snapshot.session.run("SELECT MAX(began) FROM turns")[0][0]
        if first is None:
            return []
    else:
        first, last = nanoseconds(since), snapshot.now
    first, last = first // SECOND, last // SECOND
    width = next((width for width in _WIDTHS if (last - first) // width <= PERIODS), _WIDTHS[-1])
    shown = range(max(first // width, last // width - PERIODS), last // width + 1)
    by_period: dict[int, list[Row]] = {}
    for row in _rolled_up(snapshot, width, shown.start):
        by_period.setdefault(row[0], []).append(row)
    return [
        results.Period(moment(period * width * SECOND), _turns(rows), _reads(rows), seconds=width)
        for period in shown
        for rows in [by_period.get(period, [])]
    ]
