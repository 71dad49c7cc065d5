"""A record's history with diffs, or a namespace's state at a time."""

from datetime import datetime

from msgspec.structs import asdict

from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.ledger.indexes.reads import ReadCounts, read_counts
from whowrote.queries import results
from whowrote.queries.cursors import cursor_at, position_in
from whowrote.queries.filters import EVERYTHING, Filter, nanoseconds
from whowrote.queries.history.before_install import OlderValues
from whowrote.queries.history.bulk_deletions import Clearings
from whowrote.queries.history.current import current_now, current_then
from whowrote.queries.history.recent import recent_writes
from whowrote.queries.history.selection import select
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.authors import Authors
from whowrote.queries.lineage.revisions import Describe, describe_revisions
from whowrote.queries.nodes import ORDER, Node
from whowrote.queries.presenting.diffs import diff
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.completeness import Tristate
from whowrote.rules.order import NEVER


def log(
    snapshot: Snapshot,
    key: str | None = None,
    namespace: str | None = None,
    at: datetime | None = None,
    where: Filter = EVERYTHING,
    limit: int = 1000,
    after: str | None = None,
    statements: bool = True,
    *,
    describe: Describe = describe_revisions,
) -> results.Log:
    """List the revisions of a record or a namespace, or with neither, the recent writes.

    `key` may also be the id of one of the record's revisions.
    """
    time = None if at is None else nanoseconds(at) + 999
    older = OlderValues(snapshot)
    if key is None and namespace is None and time is None:
        nodes, cursor = recent_writes(snapshot, where, limit, after)
        more = int(cursor is not None)
    else:
        chosen = key, namespace, time, where, limit
        nodes, more = select(snapshot, *chosen, older, before=position_in(after))
        cursor = cursor_at(nodes[0].order) if more and nodes else None
    places = places_of(snapshot, nodes)
    snapshot.load(place.previous.trace for place in places.values() if place.previous)
    older.in_records(node.record for node in nodes if not places[node.id].previous)
    current = _current(snapshot, nodes, time, older)
    reads, entries = tallies(snapshot, nodes), []
    revisions = describe(ancestry := Ancestry(snapshot), nodes)
    if statements:
        Authors(ancestry).add_statements(nodes, revisions)
    for node, revision in zip(nodes, revisions, strict=True):
        place = places[node.id]
        if place.previous:
            before = snapshot.node(place.previous.id, place.previous.trace)
        else:
            earlier = [o for o in older.of(node.record) if node.attempt or o.order < node.order]
            before = earlier[-1] if earlier else None
        revision.current = current[node.id]
        entries.append(
            results.Entry(
                **asdict(revision),
                diff=diff(before.content if before else None, node.content),
                reads=reads.get(node.id, ReadCounts()).reads,
            )
        )
    return results.Log(entries, more, snapshot.pruned_before, snapshot.unjudged, cursor)


def _current(
    snapshot: Snapshot, nodes: list[Node], time: int | None, older: OlderValues
) -> dict[str, Tristate]:
    if time is None or time >= snapshot.now:
        return current_now(snapshot, nodes)
    clearings = Clearings(snapshot, nodes)
    return {
        node.id: clearings.applied_to(
            current_then(node, snapshot.history(node.record), time, older), node, time
        )
        for node in nodes
    }


class Neighbours:
    """The revisions before and after one revision in its record's history."""

    def __init__(self, snapshot: Snapshot, node: Node) -> None:
        ordered, positions = snapshot.history(node.record).by_beginning
        at = positions.get(node.id)
        self.previous = ordered[at - 1] if at else None
        later = (ordered[i] for i in range(len(ordered) if at is None else at + 1, len(ordered)))
        self.next = next((revision for revision in later if revision.ended != NEVER), None)


def places_of(snapshot: Snapshot, nodes: list[Node]) -> dict[str, Neighbours]:
    snapshot.load_histories({node.record for node in nodes})
    return {node.id: Neighbours(snapshot, node) for node in nodes}


def tallies(snapshot: Snapshot, nodes: list[Node]) -> dict[str, ReadCounts]:
    """Count each revision's verified reads, the answers after them, and those that quote it."""
    earliest: dict[str, int] = {}
    for node in sorted(nodes, key=ORDER):
        for scope in (node.record, node.record[:NAMESPACE_WIDTH]):
            earliest.setdefault(scope, node.time - snapshot.skew)
    return read_counts(snapshot.session, earliest)
