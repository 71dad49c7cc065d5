"""The newest turns, the newest findings, and a revision's readers."""

from whowrote.errors import UsageError
from whowrote.queries import results
from whowrote.queries.answers import describe_answer
from whowrote.queries.filters import EVERYTHING, STATUS, Filter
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
        raise UsageError(f"There is no status {status[:40]!r}. They are: {', '.join(STATUSES)}.")
    overdue = snapshot.overdue_before
    condition, values = where.on_turns()
    if status is not None:
        # The first half is implied by the second, but lets the database use its partial index.
        condition += f" AND status {'=' if status == 'complete' else '<>'} 'complete'"
        condition += f" AND {STATUS} = ?"
        values += overdue, status
    rows = snapshot.session.run(
        f"SELECT trace, turn, {STATUS} FROM turns WHERE {condition}"
        " ORDER BY began DESC, turn DESC, trace LIMIT ?",
        overdue,
        *values,
        limit + 1,
    )
    listed, turns = [], snapshot.judged([(trace, id) for trace, id, _ in rows[:limit]])
    for judged, (trace, id, standing) in zip(turns, rows, strict=False):
        turn, who = judged.turn, judged.identity
        listed.append(
            results.TurnSummary(
                turn=id,
                trace_id=trace,
                name=turn.name,
                status=standing,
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
    rows = snapshot.session.run(
        "SELECT trace FROM reads WHERE record = ? AND until >= ? AND revision = ? AND verified > 0"
        " ORDER BY until, trace LIMIT ?",
        node.record,
        node.time - snapshot.skew,
        node.id,
        limit + 1,
    )
    snapshot.load(trace for (trace,) in rows[:limit])
    readers = []
    for judged in (judged for (trace,) in rows[:limit] for judged in snapshot.turns(trace)):
        reads = (r for r, join in judged.reads_of.get(node.id, ()) if is_verified(join.reason))
        if read := next(reads, None):
            turn, who, time = judged.turn.id or None, judged.identity, moment(read.ended)
            readers.append(results.Reader(turn, node.id, "verified", time, who.tenant, who.user))
    return results.Readers(readers[:limit], has_more=max(len(rows), len(readers)) > limit)
