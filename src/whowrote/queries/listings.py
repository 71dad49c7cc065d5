"""The newest turns, the newest findings, and a revision's readers."""

from whowrote.errors import UsageError
from whowrote.ledger.indexes.reads import first_verified_readers
from whowrote.ledger.indexes.turns import TurnRow, count_turns, newest_turns
from whowrote.queries import results
from whowrote.queries.answers import describe_answer, replies_among
from whowrote.queries.cursors import cursor_at, position_in
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.findings import Standing, require_rule
from whowrote.queries.gaps import Coverage
from whowrote.queries.lineage.revisions import describe_source
from whowrote.queries.nodes import Judged
from whowrote.queries.results import moment
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.totals import Totals
from whowrote.rules.completeness import STATUSES
from whowrote.rules.correlation import is_verified
from whowrote.rules.findings import FIXES

#: A filtered list's turns are counted up to here. The whole ledger's are already summed.
MOST_COUNTED = 10_000
#: A turn's reply is looked for among this many of the last answers of its body, and of its jobs.
_ANSWERS_TRIED = 10


def list_turns(
    snapshot: Snapshot,
    status: str | None = None,
    where: Filter = EVERYTHING,
    limit: int = 1000,
    after: str | None = None,
) -> results.Turns:
    """List the newest turns first."""
    if status is not None and status not in STATUSES:
        raise UsageError(
            f"There is no status {status[:40]!r}. The statuses are: {', '.join(STATUSES)}."
        )
    fitting = snapshot.session, where.criteria, status, snapshot.overdue_before
    rows = newest_turns(*fitting, limit + 1, position_in(after))
    turns = snapshot.judged([row.key for row in rows[:limit]])
    listed = results.Turns([*map(_summary, turns, rows)], has_more=len(rows) > limit)
    if listed.has_more:
        listed.after = cursor_at((rows[limit - 1].began, rows[limit - 1].turn))
    if after is None and not listed.has_more:
        listed.total = len(rows)
    elif where == EVERYTHING:
        by_status = Totals(snapshot).turns
        listed.total = by_status[status] if status else sum(by_status.values())
    else:
        counted = count_turns(*fitting, MOST_COUNTED + 1)
        listed.total, listed.is_total_exact = min(counted, MOST_COUNTED), counted <= MOST_COUNTED
    return listed


def _summary(judged: Judged, row: TurnRow) -> results.TurnSummary:
    turn, who = judged.turn, judged.identity
    in_body = [each for each in turn.answers if each.branch == turn.id][-_ANSWERS_TRIED:]
    in_jobs = [each for each in turn.answers if each.branch != turn.id][-_ANSWERS_TRIED:]
    answers = [describe_answer(judged, each) for each in (*in_body, *in_jobs)]
    return results.TurnSummary(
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
        answer=(replies_among(answers) or answers)[-1] if answers else None,
    )


def list_findings(
    snapshot: Snapshot,
    rule: str | None = None,
    where: Filter = EVERYTHING,
    limit: int = 1000,
    after: str | None = None,
    acknowledged: bool = False,
) -> results.Findings:
    """List the newest findings first. The counts are of every rule."""
    require_rule(rule)
    standing = Standing(snapshot, Coverage(snapshot), where)
    counts = standing.counts()
    rules = [name for name in (FIXES if acknowledged else counts) if rule in (None, name)]
    found, cursor = standing.page(rules, limit, position_in(after), acknowledged=acknowledged)
    return results.Findings(found, counts, standing.acknowledged(), cursor)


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
