"""From a revision to all that came of it, and whether that is all."""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter

from whowrote.evidence.ids import indexed_column
from whowrote.queries import results
from whowrote.queries.answers import describe_answer
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.gaps import Coverage
from whowrote.queries.history.currency import current_now
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.revisions import describe_revisions
from whowrote.queries.lineage.spread import Sighting, Spread
from whowrote.queries.nodes import ORDER, Judged, Node
from whowrote.queries.results import Gap, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo.applied import undos_by_root
from whowrote.rules.completeness import assess
from whowrote.rules.correlation import result_of
from whowrote.rules.lineage import TIME, visible

ANSWERS_SHOWN = 3


def impact(
    snapshot: Snapshot, revision: str, where: Filter = EVERYTHING, limit: int = 100_000
) -> results.Impact:
    """The filter narrows what is listed. The walk itself always follows everything."""
    root = snapshot.revision(revision)
    spread, ancestry = Spread(snapshot, [root], limit), Ancestry(snapshot)
    nodes = [root, *spread.derived, *spread.exposed]
    stores = sorted({node.store for node in nodes})
    coverage = Coverage(snapshot, stores)

    def is_harmless(judged: Judged) -> bool:
        """All that it did until `as_of` is known, and none of that touched the revision."""
        is_involved = judged is root.judged or spread.has_reached(judged)
        return not is_involved and bool(coverage.running_in(judged))

    since = root.time if root.attempt else 0
    gaps = [*own_gaps(spread, nodes, limit), *coverage.gaps(since, is_harmless)]
    described = {each.revision: each for each in describe_revisions(ancestry, nodes)}
    described[root.id].current = current_now(snapshot, [root])[root.id]
    undo = undos_by_root(snapshot).get(root.id)

    def listed(found: list[Node]) -> list[results.Revision]:
        return [described[n.id] for n in sorted(found, key=ORDER) if n.is_admitted_by(where)]

    derived = listed(spread.derived)
    readers = list(_readers(snapshot, spread.sightings, where))
    return results.Impact(
        revision=described[root.id],
        derived=[each for each in derived if each.operation == "put"],
        exposed=listed(spread.exposed),
        turns=list(dict.fromkeys(reader.turn for reader in readers if reader.turn)),
        exhaustive=not gaps,
        gaps=gaps,
        as_of=moment(coverage.as_of),
        removed=[each for each in derived if each.operation == "delete"],
        readers=readers,
        edges=spread.edges,
        copies=copies_of(snapshot, stores),
        undone_by=undo.turn.id if undo else None,
    )


def copies_of(snapshot: Snapshot, stores: list[str]) -> list[str]:
    sql = "SELECT store, copy FROM stores WHERE store IN (?*) ORDER BY store, copy"
    rows = snapshot.session.run(sql, [indexed_column(store) for store in stores])
    return [f"{store}: {copy}" for store, copy in rows]


def own_gaps(spread: Spread, nodes: list[Node], limit: int) -> Iterator[Gap]:
    if spread.is_truncated:
        yield Gap("truncated", f"The walk stopped at {limit} revisions. Raise the limit.")
    if spread.anonymous:
        count = len(spread.anonymous)
        yield Gap("anonymous-read", f"{count} trace(s) read its namespace without record ids.")
    turns = (each.judged.turn for group in (nodes, spread.sightings) for each in group)
    if any(turn.foreign for turn in turns):
        message = "Its store is seen through spans, which cannot show that no trace was lost."
        yield Gap("uncounted-pipeline", message)


def _readers(
    snapshot: Snapshot, sightings: list[Sighting], where: Filter
) -> Iterator[results.Reader]:
    listed: set[tuple[Judged, str]] = set()
    for sighting in sorted(sightings, key=attrgetter("read.time", "judged.turn.id", "node.id")):
        node, judged, read, join = sighting.node, sighting.judged, sighting.read, sighting.join
        who = judged.identity
        if (judged, node.id) in listed or not where.admits(who, read.store, read.time):
            continue
        listed.add((judged, node.id))
        is_overdue = join.reason == "diverged" and snapshot.is_overdue(
            assess(judged.turn, None).since
        )
        correlation = result_of(join.reason, overdue=is_overdue)
        if correlation == "verified" and read.seen.key is None and join.candidates[0][0] != node.id:
            correlation = "unverified"  # the version proves the namespace, not this record in it
        answers = judged.turn.answers
        first = bisect_left(answers, read.time, key=TIME)
        after = [
            describe_answer(judged, answer)
            for answer in answers[first : first + ANSWERS_SHOWN]
            if visible(judged.turn, answer.branch, answer.time).get(read.branch, -1) >= read.time
        ]
        turn, time = judged.turn.id or None, moment(read.ended)
        yield results.Reader(turn, node.id, correlation, time, who.tenant, who.user, after)
