"""The first page."""

from datetime import timedelta

from whowrote.errors import UsageError
from whowrote.queries import totals
from whowrote.queries.advice import advice_for
from whowrote.queries.api import Ledger
from whowrote.queries.listings import list_findings
from whowrote.queries.log import log
from whowrote.queries.results import Gap, Overview, moment
from whowrote.web.charts import chart
from whowrote.web.links import Links
from whowrote.web.pages.visit import Page, Visit

RECENT = 6
RANGES = {
    "1h": timedelta(hours=1),
    "24h": timedelta(days=1),
    "7d": timedelta(days=7),
    "30d": timedelta(days=30),
}


def overview(ledger: Ledger, visit: Visit) -> Page:
    chosen = visit.get("range")
    if chosen is not None and chosen not in RANGES:
        raise UsageError(f"`range` must be one of {', '.join(RANGES)}.")
    with ledger.snapshot(totals.overview) as snapshot:
        since = moment(snapshot.now) - RANGES[chosen] if chosen else None
        counts = totals.overview(snapshot, since)
        if not counts.account.emitted:
            return Page("welcome.html", {})
        writes = log(snapshot, limit=RECENT, statements=False).revisions[::-1]
        findings = list_findings(snapshot, limit=RECENT).findings if counts.rules else []
        advice = advice_for(snapshot)[:RECENT] if counts.turns["incomplete"] else []
    periods = counts.periods
    links = Links({**visit.filters, **({"since": f"{since:%Y-%m-%d %H:%M:%S}"} if since else {})})
    return Page(
        "overview.html",
        {
            "counts": counts,
            "charts": {of: chart(periods, of) for of in ("turns", "reads")} if periods else {},
            "chart_links": links,
            "gaps": _worth_a_warning(counts),
            "ranges": RANGES,
            "writes": writes,
            "findings": findings,
            "advice": advice,
        },
    )


def _worth_a_warning(counts: Overview) -> list[Gap]:
    """Return the gaps that the overview should warn about.

    A healthy service always has open turns, and may have too many to examine one by one. So the gap
    that only counts them is left out, unless some turn is incomplete or quarantined.
    """
    has_overdue = bool(counts.turns["incomplete"] or counts.turns["quarantined"])
    return [
        gap
        for gap in counts.gaps
        if not gap.may_close and (gap.kind != "unfinished-turn" or gap.turn or has_overdue)
    ]
