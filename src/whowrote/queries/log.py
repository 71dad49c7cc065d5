"""A record's history with diffs, or a namespace's state at a time."""

import difflib
import json
from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import asdict

from whowrote.evidence.encoding import MAX_TIME
from whowrote.evidence.events import Content
from whowrote.evidence.ids import NAMESPACE_WIDTH, column, derive
from whowrote.queries import results
from whowrote.queries.ancestry import Ancestry
from whowrote.queries.display import shown
from whowrote.queries.filters import EVERYTHING, Filter, nanoseconds
from whowrote.queries.nodes import Node
from whowrote.queries.revisions import describe_revisions
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.completeness import Tristate
from whowrote.rules.history import DELETED, History, Revision
from whowrote.rules.order import NEVER

DIFF_LINES = 1000  # comparing more could take the square of their number
_PAGE = 500


def log(
    snapshot: Snapshot,
    key: str | None = None,
    namespace: str | None = None,
    at: datetime | None = None,
    where: Filter = EVERYTHING,
    limit: int = 1000,
) -> results.Log:
    """`key` may also be the id of one of the record's revisions. With none, list recent writes."""
    time = None if at is None else nanoseconds(at) + 999
    nodes, more = select(snapshot, key, namespace, time, where, limit)
    entries = []
    places = {node.id: Place(snapshot, node) for node in nodes}
    snapshot.load(place.previous.trace for place in places.values() if place.previous)
    reads = tallies(snapshot, nodes)
    for node, revision in zip(nodes, describe_revisions(Ancestry(snapshot), nodes), strict=True):
        place = places[node.id]
        before = place.previous and snapshot.node(place.previous.id, place.previous.trace)
        entries.append(
            results.Entry(
                **asdict(revision),
                current=place.is_current(time),
                diff=diff(before.content if before else None, node.content),
                reads=reads.get(node.id, (0,))[0],
            )
        )
    return results.Log(entries, more, snapshot.pruned_before)


class Place:
    """Where a revision stands in its record's history."""

    def __init__(self, snapshot: Snapshot, node: Node) -> None:
        self._id = node.id
        self._history = snapshot.history(node.record)
        ordered, positions = self._history.by_beginning
        at = positions.get(node.id)
        self.previous = ordered[at - 1] if at else None
        later = (ordered[i] for i in range(len(ordered) if at is None else at + 1, len(ordered)))
        self.next = next((revision for revision in later if revision.ended != NEVER), None)

    def is_current(self, time: int | None) -> Tristate:
        time = 2 * MAX_TIME if time is None else time
        live = self._history.current_at(time)
        if all(revision.id != self._id for revision in live):
            return "no"
        return "yes" if len(live) == 1 and live[0].ended <= time else "unknown"


def select(
    snapshot: Snapshot,
    key: str | None,
    namespace: str | None,
    time: int | None,
    where: Filter,
    limit: int,
) -> tuple[list[Node], int]:
    """Return the newest revisions that fit, oldest first, and how many were not looked at."""
    if key is None and namespace is None and time is None:
        return _recent(snapshot, where, limit)
    revisions: list[Revision] = []
    for history in _histories(snapshot, key, namespace, where.store):
        live = history.revisions if time is None else history.current_at(time)
        revisions += (r for r in live if time is None or r.digest != DELETED)
    since, until = where.period
    revisions = [revision for revision in revisions if since <= revision.began <= until]
    revisions.sort(key=lambda revision: (revision.began, revision.id))
    nodes: list[Node] = []
    while revisions and len(nodes) < limit:
        count = min(limit - len(nodes), _PAGE) if where.tenant is where.user is None else _PAGE
        page, revisions = revisions[-count:], revisions[:-count]
        snapshot.load(revision.trace for revision in page)
        found = (snapshot.node(revision.id, revision.trace) for revision in page)
        nodes[:0] = [node for node in found if node and node.is_admitted_by(where)]
    return nodes[-limit:], len(revisions) + len(nodes[:-limit])


def _histories(
    snapshot: Snapshot, key: str | None, namespace: str | None, store: str | None
) -> Iterator[History]:
    given = {"store": column(store), "namespace": column(namespace)}
    conditions = "".join(f" AND {name} = ?" for name, value in given.items() if value is not None)
    values = (value for value in given.values() if value is not None)
    rows = snapshot.session.run(f"SELECT id FROM namespaces WHERE 1 = 1{conditions}", *values)
    if key is None:
        for (id,) in rows:
            yield from snapshot.histories_in(id).values()
        return
    sql = "SELECT DISTINCT record FROM revisions WHERE record IN (?*)"
    records = [
        record for (record,) in snapshot.session.run(sql, [id + derive(key) for (id,) in rows])
    ]
    named = [] if records else snapshot.find_revisions(key)
    yield from map(snapshot.history, records or [node.record for node in named if len(named) == 1])


def _recent(snapshot: Snapshot, where: Filter, limit: int) -> tuple[list[Node], int]:
    condition, values = Filter(where.tenant, where.user, where.store, None, where.until).on_turns()
    rows = snapshot.session.run(
        f"SELECT trace, turn FROM turns WHERE {condition} AND since >= ? AND EXISTS ("
        " SELECT 1 FROM writes WHERE writes.trace = turns.trace AND writes.turn = turns.turn"
        ") ORDER BY began DESC LIMIT ?",
        *values,
        where.period[0],
        limit + 1,
    )
    nodes = [
        node
        for judged in snapshot.judged(rows)
        for attempt in judged.turn.attempts
        if attempt.is_revision and (node := Node.of(judged, attempt)).is_admitted_by(where)
    ]
    nodes.sort(key=lambda node: node.order)
    return nodes[-limit:], len(nodes[:-limit])


def tallies(snapshot: Snapshot, nodes: list[Node]) -> dict[str, tuple[int, int, int]]:
    """Count each revision's verified reads, the answers after them, and those that quote it."""
    earliest: dict[str, int] = {}
    for node in sorted(nodes, key=lambda node: node.order):
        for scope in (node.record, node.record[:NAMESPACE_WIDTH]):
            earliest.setdefault(scope, node.time - snapshot.skew)
    found = snapshot.session.each(
        "SELECT revision, SUM(verified), SUM(answers), SUM(quoting) FROM reads"
        " WHERE record = ? AND until >= ? AND verified > 0 GROUP BY revision",
        list(earliest.items()),
    )
    totals: dict[str, tuple[int, int, int]] = {}
    for id, *counts in (row for rows in found for row in rows):
        a, b, c = (int(n) + old for n, old in zip(counts, totals.get(id, (0, 0, 0)), strict=True))
        totals[id] = a, b, c
    return totals


def _lines(content: Content | None) -> list[str]:
    if content is None or content.json is None:
        return []
    value = shown(content)
    text = value if isinstance(value, str) else json.dumps(value, indent=1, ensure_ascii=False)
    return text.split("\n")


def diff(old: Content | None, new: Content | None) -> list[str]:
    """Return lines that start with `-`, `+`, a space, or `@@` where some are skipped."""
    if new is not None and new.json is None:
        return []  # it was not kept, which is not the same as empty
    before, after = _lines(old), _lines(new)
    if max(len(before), len(after)) > DIFF_LINES:
        return [f"@@ {len(before)} lines became {len(after)}: too many to compare @@"]
    if max(len(before), len(after)) == 1 and before != after:  # most values, and much quicker
        return [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    return list(difflib.unified_diff(before, after, n=1, lineterm=""))[3:]
