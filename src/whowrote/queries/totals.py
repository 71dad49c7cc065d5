"""Counts over many turns: statuses, correlations and the account."""

from datetime import datetime

from whowrote.ledger.indexes.accounts import events_of_finished_producers, rejected_without_producer
from whowrote.ledger.indexes.rollups import SECOND, Sums, rolled_up, scanned
from whowrote.ledger.indexes.turns import first_beginning, last_beginning
from whowrote.queries import results
from whowrote.queries.dead_producers import mark_dead_turns
from whowrote.queries.filters import EVERYTHING, Filter, nanoseconds
from whowrote.queries.findings import Standing
from whowrote.queries.gaps import Coverage
from whowrote.queries.results import Account, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.completeness import STATUSES
from whowrote.rules.streams import Stream

PERIODS = 48
_DAY = 86400
#: In seconds. The last spans any two times that a ledger can hold.
_WIDTHS = (1, 10, 60, 300, 1800, 3600, 6 * 3600, *(n * _DAY for n in (1, 7, 28, 91, 365, 3650)))


class Totals:
    """Sums over the turns that fit a filter."""

    def __init__(self, snapshot: Snapshot, where: Filter = EVERYTHING) -> None:
        session, overdue_before = snapshot.session, snapshot.overdue_before
        if where == EVERYTHING:
            sums = rolled_up(session, _WIDTHS[-1], 0, overdue_before)
        else:
            sums = scanned(session, where.criteria, overdue_before)
        self.turns, self.reads = _turns(sums), _reads(sums)
        self.spans = sum(each.spans for each in sums)
        self.lost_spans = sum(each.lost_spans for each in sums)
        self.held = sum(each.held for each in sums)


def _turns(sums: list[Sums]) -> dict[str, int]:
    return {s: sum(each.turns for each in sums if each.status == s) for s in STATUSES}


def _reads(sums: list[Sums]) -> dict[str, int]:
    return {
        "verified": sum(each.verified for each in sums),
        "unverified": sum(each.unverified for each in sums),
        "quarantined": sum(each.quarantined for each in sums),
    }


def account_of(stream: Stream) -> Account:
    emitted, received, rejected = stream.emitted, stream.received, stream.still_rejected
    return Account(emitted, received, 0, rejected, emitted - received - rejected)


def account(snapshot: Snapshot, coverage: Coverage, totals: Totals) -> Account:
    """Return the account of the whole ledger's events. `totals` must cover every turn."""
    finished = events_of_finished_producers(snapshot.session)
    unnumbered = rejected_without_producer(snapshot.session)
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
    """Return the whole ledger's totals, and its counts over time from `since`."""
    totals, coverage = Totals(snapshot), Coverage(snapshot)
    rules, balance = Standing(snapshot, coverage).counts(), account(snapshot, coverage, totals)
    periods, as_of = _periods(snapshot, since), moment(coverage.as_of)
    mark_dead_turns(snapshot, coverage, gaps := coverage.gaps())
    return results.Overview(totals.turns, totals.reads, rules, balance, periods, as_of, gaps)


def _periods(snapshot: Snapshot, since: datetime | None) -> list[results.Period]:
    """Return counts for periods that cover all the turns or, with `since`, from then until now."""
    if since is None:
        first, last = first_beginning(snapshot.session), last_beginning(snapshot.session)
        if first is None or last is None:
            return []
    else:
        first, last = nanoseconds(since), snapshot.now
    first, last = first // SECOND, last // SECOND
    width = next(
        (width for width in _WIDTHS if last // width - first // width <= PERIODS), _WIDTHS[-1]
    )
    shown = range(max(first // width, last // width - PERIODS), last // width + 1)
    by_period: dict[int, list[Sums]] = {}
    for row in rolled_up(snapshot.session, width, shown.start, snapshot.overdue_before):
        by_period.setdefault(row.period, []).append(row)
    return [
        results.Period(moment(period * width * SECOND), _turns(rows), _reads(rows), seconds=width)
        for period in shown
        for rows in [by_period.get(period, [])]
    ]
