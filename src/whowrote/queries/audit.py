"""Every broken rule, the account, and whether that is all."""

from whowrote.ledger.guard import unranked
from whowrote.ledger.indexes.accounts import newest_rejected, unknown_events
from whowrote.queries import results
from whowrote.queries.acceptance import gap_id, mark_accepted, sort_out
from whowrote.queries.advice import advice_for
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.findings import Standing, require_rule
from whowrote.queries.gaps import Coverage
from whowrote.queries.results import moment
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.totals import Totals, account, account_of

REJECTED_SHOWN = 20


def audit(
    snapshot: Snapshot, rule: str | None = None, where: Filter = EVERYTHING, limit: int = 1000
) -> results.Audit:
    """List up to `limit` findings of each rule. The account always covers the whole ledger."""
    require_rule(rule)
    coverage = Coverage(snapshot)
    standing, totals = Standing(snapshot, coverage, where), Totals(snapshot, where)
    counts = {name: count for name, count in standing.counts().items() if rule in (None, name)}
    gaps, accepted = sort_out([*coverage.all_gaps(where.period[0]), *_unranked(snapshot)])
    rejected = newest_rejected(snapshot.session, REJECTED_SHOWN)
    return results.Audit(
        findings=[finding for name in counts for finding in standing.newest(name, limit)],
        rules=counts,
        turns=totals.turns,
        exhaustive=not gaps,
        gaps=gaps,
        accepted=accepted,
        as_of=moment(coverage.as_of),
        account=account(snapshot, coverage, totals if where == EVERYTHING else Totals(snapshot)),
        producers=[
            results.Producer(
                id,
                "ended" if stream.final else "silent" if coverage.is_silent(id, stream) else "live",
                moment(stream.newest),
                account_of(stream),
            )
            for id, stream in coverage.streams.items()
        ],
        advice=advice_for(snapshot, where)[:limit] if rule is None else [],
        unknown_events=unknown_events(snapshot.session),
        acknowledged=standing.acknowledged(),
        rejected=[
            results.Rejected(moment(time), reason, payload[:500].decode(errors="backslashreplace"))
            for time, reason, payload in rejected
        ],
    )


def _unranked(snapshot: Snapshot) -> list[results.Gap]:
    """Return the gaps that could hide a finding which only ranking makes."""
    rules, gaps = "cross-user reads, lost updates or relapses", []
    if snapshot.is_ranking_behind and (waiting := unranked.count(snapshot.session)):
        message = f"{waiting:,} trace(s) are not yet checked for {rules}."
        gaps.append(results.Gap("unranked", message))
    for trace in unranked.failed(snapshot.session):
        message = f"Ranking failed on trace {trace}, so it has no suspects, and may hide {rules}."
        gaps.append(results.Gap("unranked", message, gap=gap_id("unranked", trace)))
    mark_accepted(snapshot, gaps)
    return gaps
