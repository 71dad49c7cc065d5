"""Finds content whose origin has been pruned.

Such content could be anyone's, so every erasure removes it.
"""

from whowrote.ledger.indexes.traces import load_judgements, stored_among
from whowrote.ledger.indexes.turns import traces_begun_by
from whowrote.queries.filters import nanoseconds
from whowrote.queries.history.timelines import Timelines, digest_of
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.facts import ReadFact
from whowrote.rules.lineage import derived_in_turn

_STEP = 2000


class Strays:
    """The reads of pruned values, and the replaced revisions that were derived from them.

    A turn that was kept for a live record may also have read values that were pruned. Nothing live
    is derived from those values, or they would have been kept too.
    """

    def __init__(self, snapshot: Snapshot, timelines: Timelines, limit: int) -> None:
        self.reads = _reads_of_pruned(snapshot)
        found = [
            Node.of(judged, attempt)
            for judged, read in self.reads
            for attempt in derived_in_turn(judged.turn, read, read.seen.content)
        ]
        if found:
            spread = Spread(Poisoning(snapshot, found), limit)
            found += spread.derived
            self.reads += ((each.judged, each.read) for each in spread.sightings)
        timelines.load(node.record for node in found)
        self.nodes = [
            node
            for node in found
            if node.content and node.content.digest
            if all(entry.digest != digest_of(node) for entry in timelines[node.record].live)
        ]


def _reads_of_pruned(snapshot: Snapshot) -> list[tuple[Judged, ReadFact]]:
    if snapshot.pruned_before is None:
        return []
    session, before = snapshot.session, nanoseconds(snapshot.pruned_before)
    old = traces_begun_by(session, before)
    reads = []
    for at in range(0, len(old), _STEP):
        writers = {
            id: {trace for joins in each.joins for join in joins for _, trace in join.candidates}
            for id, each in load_judgements(session, old[at : at + _STEP]).items()
        }
        stored = stored_among(session, set().union(*writers.values()))
        snapshot.load(readers := [id for id, traces in writers.items() if traces - stored])
        reads += [
            (judged, read)
            for id in readers
            for judged in snapshot.turns(id)
            for read, join in zip(judged.turn.reads, judged.joins, strict=True)
            if any(trace not in stored for _, trace in join.candidates)
        ]
    return reads
