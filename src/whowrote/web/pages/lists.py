"""The lists of turns and of findings."""

from whowrote.queries.advice import advice_for
from whowrote.queries.api import Ledger
from whowrote.queries.gaps import Coverage
from whowrote.queries.listings import list_findings, list_turns
from whowrote.queries.results import moment
from whowrote.web.pages.visit import Page, Visit


def turns(ledger: Ledger, visit: Visit) -> Page:
    with ledger.snapshot() as snapshot:
        listed = list_turns(snapshot, visit.get("status"), visit.where, visit.limit)
    return Page("turns.html", {"listed": listed})


def findings(ledger: Ledger, visit: Visit) -> Page:
    rule, where = visit.get("rule"), visit.where
    with ledger.snapshot() as snapshot:
        listed = list_findings(snapshot, rule, where, visit.limit + 1)
        coverage = Coverage(snapshot)
        gaps, as_of = coverage.gaps(where.period[0]), moment(coverage.as_of)
        advice = advice_for(snapshot, where) if rule is None and visit.page == 1 else []
    return Page(
        "findings.html",
        {"listed": listed, "rule": rule, "advice": advice, "gaps": gaps, "as_of": as_of},
    )
