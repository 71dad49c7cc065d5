"""The lists of turns, of findings and of suspects."""

from whowrote.queries.acceptance import sort_out
from whowrote.queries.advice import advice_for
from whowrote.queries.api import Ledger
from whowrote.queries.gaps import Coverage
from whowrote.queries.guard import suspects as ranked
from whowrote.queries.listings import list_findings, list_turns
from whowrote.queries.results import moment
from whowrote.web.pages.visit import PAGE_SIZE, Page, Visit

MOST_SUSPECTS = 1600


def turns(ledger: Ledger, visit: Visit) -> Page:
    with ledger.snapshot() as snapshot:
        where = visit.where(snapshot)
        listed = list_turns(snapshot, visit.get("status"), where, PAGE_SIZE, visit.get("after"))
    return Page("turns.html", {"listed": listed})


def findings(ledger: Ledger, visit: Visit) -> Page:
    rule, after, is_accepted = visit.get("rule"), visit.get("after"), bool(visit.get("accepted"))
    with ledger.snapshot(list_findings) as snapshot:
        where, coverage = visit.where(snapshot), Coverage(snapshot)
        listed = list_findings(snapshot, rule, where, PAGE_SIZE, after, is_accepted)
        gaps, accepted = sort_out(coverage.all_gaps(where.period[0]))
        advice = [] if rule or after or is_accepted else advice_for(snapshot, where)
    return Page(
        "findings.html",
        {
            "listed": listed,
            "rule": rule,
            "is_accepted": is_accepted,
            "advice": visit.window("advice", advice, PAGE_SIZE, "service"),
            "gaps": gaps,
            "accepted": accepted,
            "as_of": moment(coverage.as_of),
        },
    )


def suspects(ledger: Ledger, visit: Visit) -> Page:
    """List the suspects. Ranks change as evidence arrives, so the list grows and has no pages."""
    limit = visit.number("count", MOST_SUSPECTS, PAGE_SIZE)
    with ledger.snapshot(ranked.suspects) as snapshot:
        listed = ranked.suspects(snapshot, visit.where(snapshot), limit)
    more = min(4 * limit, MOST_SUSPECTS) if limit < MOST_SUSPECTS else None
    return Page("suspects.html", {"listed": listed, "more": more})
