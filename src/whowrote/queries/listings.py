"""The newest turns, the newest findings, and a revision's readers."""

from whowrote.errors import UsageError
from whowrote.ledger.reads import first_verified_readers
from whowrote.ledger.turns import newest_turns
from whowrote.queries import results
from whowrote.queries.answers import describe_answer
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.findings import Standing, require_rule
from whowrote.queries.gaps import Coverage
from whowrote.queries.lineage.revisions import describe_source
from whowrote.queries.results import moment
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.completeness import STATUSES
from whowrote.rules.correlation import is_verified


def list_turns(
    snapshot: Snapshot, status: str | None = None, where: Filter = EVERYTHING, limit: int = 1000
) -> results.Turns:
    """List the newest turns first."""
    if status is not None and status not in STATUSES:
        raise UsageError(
            f"There is no status {status[:40]!r}. The statuses are: {', '.join(STATUSES)}."
        )
    rows = newest_turns(
        snapshot.session, where.criteria, status, snapshot.overdue_before, limit + 1
    )
    listed, turns = [], snapshot.judged([row.key for row in rows[:limit]])
    for judged, row in zip(turns, rows, strict=False):
        turn, who = judged.turn, judged.identity
        listed.append(
            results.TurnSummary(
                turn=row.turn,
                trace_id=row.trace,
                name=turn.name,
                status=row.status,
                tenant=who.tenant,
                user=who.user,
                began=moment(turn.began),
                ended=moment(turn.newest),
                reads=len(turn.reads),
                writes=len(judged.attempts_at),
                source=describe_source(judged, turn.sources[0]) if turn.sources else None,
                answer=describe_answer(judged, turn.answers[-1]) if turn.answers else None,
            )
        )
    return results.Turns(listed, has_more=len(rows) > limit)


def list_findings(
    snapshot: Snapshot, rule: str | None = None, where: Filter = EVERYTHING, limit: int = 1000
) -> results.Findings:
    """List the newest findings first. The counts are of every rule."""
    require_rule(rule)
    standing = Standing(snapshot, Coverage(snapshot), where)
    counts = standing.counts()
    found = [
        each for name in counts if rule in (None, name) for each in standing.newest(name, limit)
    ]
    found.sort(key=lambda finding: finding.time, reverse=True)
    return results.Findings(found[:limit], counts, standing.acknowledged())


def list_readers(snapshot: Snapshot, revision: str, limit: int = 1000) -> results.Readers:
    """List the first turns that are verified to have read a revision by its key."""
    node = snapshot.revision(revision)
    since = node.time - snapshot.skew
    traces = first_verified_readers(snapshot.session, node.record, node.id, since, limit + 1)
    snapshot.load(traces[:limit])
    readers = []
    for judged in (judged for trace in traces[:limit] for judged in snapshot.turns(trace)):
        reads = (r for r, join in judged.reads_of.get(node.id, ()) if is_verified(join.reason))
        if read := next(reads, None):
            turn, who, time = judged.turn.id or None, judged.identity, moment(read.ended)
            readers.append(results.Reader(turn, node.id, "verified", time, who.tenant, who.user))
    return results.Readers(readers[:limit], has_more=max(len(traces), len(readers)) > limit)
