"""Counts the answers that were verified against each revision, and says when it was live."""

from collections import Counter

from whowrote.ledger.indexes.reads import ReadCounts
from whowrote.ledger.indexes.traces import Join
from whowrote.ledger.indexes.turns import newest_turns
from whowrote.queries import results
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.history.bulk_deletions import Clearings
from whowrote.queries.history.recent import recent_writes
from whowrote.queries.history.selection import select
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.revisions import describe_revisions
from whowrote.queries.log import places_of, tallies
from whowrote.queries.nodes import Node
from whowrote.queries.results import moment
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.totals import Totals
from whowrote.rules.correlation import is_verified

RECENT_TURNS = 200


def grounding(
    snapshot: Snapshot,
    key: str | None = None,
    namespace: str | None = None,
    where: Filter = EVERYTHING,
    limit: int = 1000,
) -> results.Grounding:
    """Count the answers for each revision.

    With no key or namespace, list the revisions that recent answers used most, and then the newest.
    """
    if key is None and namespace is None:
        nodes, cursor = recent_writes(snapshot, where, limit, None)
        more = int(cursor is not None)
    else:
        nodes, more = select(snapshot, key, namespace, None, where, limit)
    if key is None and namespace is None and more:
        busiest = _busiest(snapshot, where, limit)
        others = [node for node in reversed(nodes) if node.id not in busiest]
        nodes = [*busiest.values(), *others][:limit]
    counts, rows = tallies(snapshot, nodes), []
    places, clearings = places_of(snapshot, nodes), Clearings(snapshot, nodes)
    for node, revision in zip(nodes, describe_revisions(Ancestry(snapshot), nodes), strict=True):
        if revision.operation == "put":
            successor = places[revision.revision].next
            ends = filter(None, (successor.ended if successor else None, clearings.end_of(node)))
            until = min(map(moment, ends), default=None)
            tally = counts.get(revision.revision, ReadCounts())
            rows.append(results.Grounded(revision, revision.time, until, *tally))
    reads = Totals(snapshot, where).reads
    total = sum(reads.values()) or 1
    return results.Grounding(
        rows, reads, reads["unverified"] / total, reads["quarantined"] / total, more
    )


def _busiest(snapshot: Snapshot, where: Filter, limit: int) -> dict[str, Node]:
    """Return the revisions that the newest turns' answers were most often verified against."""
    criteria = where.criteria._replace(store=None)
    rows = newest_turns(snapshot.session, criteria, None, snapshot.overdue_before, RECENT_TURNS)
    answers: Counter[tuple[str, str]] = Counter()
    for judged in snapshot.judged([row.key for row in rows]):
        verified = (join.candidates[0] for join in judged.joins if _names_a_revision(join))
        answers.update(dict.fromkeys(verified, len(judged.turn.answers)))
    found: dict[str, Node] = {}
    for (id, trace), _ in answers.most_common():
        if len(found) < limit and (node := snapshot.node(id, trace)) and node.is_admitted_by(where):
            found[id] = node
    return found


def _names_a_revision(join: Join) -> bool:
    return is_verified(join.reason) and bool(join.candidates)
