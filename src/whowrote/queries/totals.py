"""Counts over many turns: statuses, correlations and the account."""

from collections.abc import Iterable

from whowrote.ledger.database import Row
from whowrote.queries import results
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.findings import Standing
from whowrote.queries.gaps import Coverage
from whowrote.queries.results import Account, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.completeness import STATUSES
from whowrote.rules.streams import Stream

PERIODS = 48
_WIDTHS = [seconds * 10**9 for seconds in (1, 10, 60, 300, 900, 3600, 6 * 3600, 86400, 7 * 86400)]


class Totals:
    """Sums over the turns that fit a filter. With a `width`, also for each such period."""

    def __init__(self, snapshot: Snapshot, where: Filter = EVERYTHING, width: int = 0) -> None:
        condition, values = where.on_turns()
        self.rows = snapshot.session.run(
            "SELECT period, status, COUNT(*), SUM(verified), SUM(unverified), SUM(quarantined),"
            " SUM(spans), SUM(lost_spans), SUM(held) FROM ("
            f" SELECT {f'began / {width}' if width else '0'} AS period,"
            " CASE WHEN since < ? THEN overdue_status ELSE status END AS status, verified,"
            " unverified + CASE WHEN since < ? THEN 0 ELSE diverging END AS unverified,"
            " quarantined + CASE WHEN since < ? THEN diverging ELSE 0 END AS quarantined,"
            f" spans, lost_spans, held FROM turns WHERE {condition}"
            ") AS judged GROUP BY period, status",
            *[snapshot.now - snapshot.grace] * 3,
            *values,
        )
        self.turns, self.reads = _turns(self.rows), _reads(self.rows)
        self.spans, self.lost_spans, self.held = (_sum(self.rows, at) for at in (6, 7, 8))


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


def overview(snapshot: Snapshot) -> results.Overview:
    first = snapshot.session.run("SELECT MIN(began) FROM turns")[0][0] or 0
    last = snapshot.session.run("SELECT MAX(began) FROM turns")[0][0] or 0
    width = next((width for width in _WIDTHS if (last - first) // width < PERIODS), _WIDTHS[-1])
    totals, coverage = Totals(snapshot, width=width), Coverage(snapshot)
    shown = range(max(first // width, last // width - PERIODS), last // width + 1) if last else ()
    periods = [
        results.Period(moment(period * width), _turns(rows), _reads(rows))
        for period in shown
        for rows in [[row for row in totals.rows if row[0] == period]]
    ]
    rules, balance = Standing(snapshot, coverage).counts(), account(snapshot, coverage, totals)
    return results.Overview(
        totals.turns, totals.reads, rules, balance, periods, moment(coverage.as_of)
    )
