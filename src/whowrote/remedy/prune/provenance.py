"""What pruning must keep, so that live records keep their origins and judgements."""

from collections.abc import Iterator

from whowrote.evidence.encoding import MAX_TIME
from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.ledger.indexes.clearings import is_read_after
from whowrote.ledger.indexes.reads import revisions_read
from whowrote.ledger.indexes.traces import load_judgements, stored_among
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.decisions import Decisions, named_in
from whowrote.queries.nodes import unrecorded_id
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.correlation import UNRECORDED
from whowrote.rules.facts import ReadFact
from whowrote.rules.history import DELETED, StoredRevision
from whowrote.rules.order import NEVER


class Provenance:
    def __init__(self, before: int) -> None:
        self._before = before
        self.traces: set[str] = set()
        self._walked: set[str] = set()  # revisions

    def keep_live(self, snapshot: Snapshot, records: list[str]) -> None:
        """Keep the traces behind these records' live values.

        Values that were live at the cut-off are kept too, since newer turns read them and an undo
        may need them.
        """
        snapshot.load_histories(records)
        live = [
            revision
            for record in records
            for at in (self._before, 2 * MAX_TIME)
            for revision in snapshot.history(record).current_at(at)
            if revision.digest != DELETED and revision.id not in self._walked
        ]
        snapshot.load(revision.trace for revision in live)
        ancestry = Ancestry(snapshot)
        stack = [node for each in live if (node := snapshot.node(each.id, each.trace))]
        while stack:
            node = stack.pop()
            if node.attempt is None:
                self._keep_older_value(snapshot, node.record, node.id)
            elif node.id not in self._walked:
                self._walked.add(node.id)
                self.traces.add(node.judged.turn.trace)
                stack += (link.parent for link in ancestry.links(node))

    def keep_undos(self, snapshot: Snapshot) -> None:
        """Keep the traces of erasures, and of undos whose poison is kept.

        If an undo were pruned, a later undo would take its poison for a clean value.
        """
        for remedy in Decisions(snapshot).standing:
            roots = named_in(remedy.turn, "undo")
            traces = (trace for root in roots for trace in snapshot.named(root).values())
            # An erasure names no root. What it remembers is all that its next run has to go on.
            is_erasure = not roots and bool(remedy.turn.decisions)
            if is_erasure or not self.traces.isdisjoint(traces):
                self.traces.add(remedy.turn.trace)

    def keep_older_values(self, snapshot: Snapshot, traces: list[str]) -> None:
        """Keep the reads of values from before the install, which have no other provenance.

        A value that has been replaced is let go, unless a newer turn has read it again.
        """
        for trace, judgement in load_judgements(snapshot.session, traces).items():
            if any(join.reason in UNRECORDED for joins in judgement.joins for join in joins):
                for judged in snapshot.turns(trace):
                    for read, join in zip(judged.turn.reads, judged.joins, strict=True):
                        id = unrecorded_id(read, join)
                        if id and self._is_needed(snapshot, read, id):
                            self._keep_older_value(snapshot, read.record, id)

    def _is_needed(self, snapshot: Snapshot, read: ReadFact, id: str) -> bool:
        revisions = snapshot.history(read.record).revisions
        is_replaced = any(read.began < each.ended < self._before for each in revisions)
        return not is_replaced or is_read_after(snapshot.session, read.record, id, self._before)

    def _keep_older_value(self, snapshot: Snapshot, record: str, id: str) -> None:
        if id in self._walked or (node := snapshot.unrecorded(record, id)) is None:
            return
        self._walked.add(id)
        self.traces.update([node.judged.turn.trace, *snapshot.named(id).values()])
        for judged, read, _ in snapshot.reads_of_unrecorded(record, id):
            if read.seen.content is node.content:  # it carried the value
                self.traces.add(judged.turn.trace)
                return


def spare_revisions(snapshot: Snapshot, records: list[str]) -> Iterator[tuple[str, int, str]]:
    """Yield the history rows of pruned writes that no judgement depends on any more.

    A row is still needed if a read names it, or if it is next to a write that was kept. A record's
    last write is also needed while the ledger keeps anything else about that record.
    """
    snapshot.load_histories(records)
    histories = {record: snapshot.history(record).by_beginning[0] for record in records}
    stored = stored_among(snapshot.session, {r.trace for h in histories.values() for r in h})
    histories = {id: h for id, h in histories.items() if any(r.trace not in stored for r in h)}
    scopes = {*histories, *(record[:NAMESPACE_WIDTH] for record in histories)}
    found = revisions_read(snapshot.session, scopes)
    read = {id for record, revisions in found.items() if revisions for id in (record, *revisions)}
    for record, history in histories.items():
        spare: list[StoredRevision] = [
            revision
            for at, revision in enumerate(history)
            if revision.id not in read
            and not any(near.trace in stored for near in history[max(at - 1, 0) : at + 2])
        ]
        last = next((r for r in reversed(history) if r.ended != NEVER), None)
        is_left = len(spare) < len(history) or record in read
        yield from ((record, r.ended, r.id) for r in spare if not (is_left and r is last))
