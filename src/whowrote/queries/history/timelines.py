"""A record's values in order: those that were written, and those that were only read."""

from collections.abc import Container, Iterable
from itertools import zip_longest

from msgspec import Struct

from whowrote.evidence.content import json_of
from whowrote.evidence.encoding import MAX_TIME
from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.ledger.indexes.reads import revisions_read
from whowrote.queries.history.bulk_deletions import Clearings, last_clearings
from whowrote.queries.nodes import Node
from whowrote.queries.results import Edge, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo_results import Value
from whowrote.rules.history import DELETED
from whowrote.rules.order import NEVER

_STEP = 2000


class TimelineEntry(Struct, gc=False):
    id: str
    trace: str | None  # None if no recorded write left it
    time: int
    digest: str
    is_proved: bool  # the record surely held it


class RecordTimeline:
    def __init__(
        self, snapshot: Snapshot, record: str, reads: dict[str, bool], cleared: int = 0
    ) -> None:
        """`cleared` is when the record's whole namespace or store was last deleted."""
        history = snapshot.history(record)
        written, positions = history.by_beginning
        entries = [
            TimelineEntry(
                r.id, r.trace, r.time, r.digest, r.ended != NEVER or reads.get(r.id, False)
            )
            for r in written
        ]
        live = {revision.id for revision in history.current_at(2 * MAX_TIME)}
        unwritten = sorted(id for id in reads if id and id not in positions)  # ids settle a tie
        seen = (snapshot.unrecorded(record, id) for id in unwritten)
        if nodes := [node for node in seen if node and node.content]:
            older = {node.id for node in nodes if node.is_older}
            entries += (TimelineEntry(n.id, None, n.time, digest_of(n), True) for n in nodes)
            entries.sort(key=lambda entry: (entry.id not in older, entry.time))
            if all(revision.ended == NEVER for revision in written):
                live.add(next(e.id for e in reversed(entries) if e.trace is None))
            if entries[-1].trace is None:
                live.add(entries[-1].id)
        if cleared and len(record) > NAMESPACE_WIDTH:
            entries = _with_clearings(snapshot, entries, live, cleared)
        self.entries = entries
        self.positions = {entry.id: position for position, entry in enumerate(entries)}
        #: What it may hold now, oldest first: several if writes raced or are in doubt.
        self.live = [entry for entry in entries if entry.id in live]

    def before(self, id: str) -> TimelineEntry | None:
        position = self.positions.get(id)
        return self.entries[position - 1] if position else None

    def last_clean(self, bad: Container[str], before: str | None = None) -> TimelineEntry | None:
        """Return the newest value that is not bad.

        An unwatched change to a bad value is skipped too, as it may be an edit of that value.
        """
        end = self.positions.get(before or "", len(self.entries))
        for position in range(end - 1, -1, -1):
            entry = self.entries[position]
            follows_bad = position and self.entries[position - 1].id in bad
            if entry.id not in bad and entry.is_proved and (entry.trace or not follows_bad):
                return entry
        return None


def _with_clearings(
    snapshot: Snapshot, entries: list[TimelineEntry], live: set[str], cleared: int
) -> list[TimelineEntry]:
    """Return a timeline's entries, with the deletions of its whole namespace or store added.

    Each deletion goes after the value that it ended. The set `live` is updated to match.
    """
    earlier = [each for each in entries if each.time <= cleared and each.digest != DELETED]
    snapshot.load(each.trace for each in earlier if each.trace)
    nodes = [node for each in earlier if (node := snapshot.node(each.id, each.trace))]
    clearings = Clearings(snapshot, nodes)
    endings = {node.id: deletion for node in nodes if (deletion := clearings.ending(node))}
    merged: dict[str, TimelineEntry] = {}
    for entry, following in zip_longest(entries, entries[1:]):
        merged[entry.id] = entry
        deletion = endings.get(entry.id)
        if deletion and (following is None or deletion.time < following.time):
            merged[deletion.id] = TimelineEntry(
                deletion.id, deletion.trace, deletion.time, DELETED, True
            )
        if deletion and entry.id in live:
            live.remove(entry.id)
            live.update([deletion.id] * (following is None))
    return [*merged.values()]


class Timelines:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._known: dict[str, RecordTimeline] = {}
        self._cleared: dict[str, int] = {}  # by namespace

    def load(self, records: Iterable[str]) -> None:
        wanted = [record for record in dict.fromkeys(records) if record not in self._known]
        for at in range(0, len(wanted), _STEP):
            reads = revisions_read(self._snapshot.session, wanted[at : at + _STEP])
            self._snapshot.load_histories(reads)
            if new := {record[:NAMESPACE_WIDTH] for record in reads} - self._cleared.keys():
                self._cleared |= last_clearings(self._snapshot, sorted(new))
            for record, own in reads.items():
                cleared = self._cleared[record[:NAMESPACE_WIDTH]]
                self._known[record] = RecordTimeline(self._snapshot, record, own, cleared)

    def __getitem__(self, record: str) -> RecordTimeline:
        if record not in self._known:
            self.load([record])
        return self._known[record]

    def node(self, entry: TimelineEntry | None) -> Node | None:
        """Return an entry's revision, or None if its turn has been pruned."""
        return self._snapshot.node(entry.id, entry.trace) if entry else None

    def describe(self, entry: TimelineEntry, edge: Edge | None = None) -> Value:
        is_deleted = entry.digest == DELETED
        value = Value(
            revision=entry.id, deleted=is_deleted, digest=entry.digest, time=moment(entry.time)
        )
        if edge is not None:
            value.parent, value.basis = edge.parent, edge.basis
        if (node := self.node(entry)) is None:
            value.absent = None if is_deleted else "pruned"
            return value
        if node.content is not None and node.content.json is not None:
            value.value, value.form = json_of(node.content), node.content.form
        elif not is_deleted:
            value.absent = (node.content and node.content.absent) or "not-captured"
        if node.attempt is not None:
            who = node.judged.identity
            value.turn, value.tenant, value.user = node.judged.author, who.tenant, who.user
        return value


def digest_of(node: Node) -> str:
    if node.attempt is not None and node.attempt.operation == "delete":
        return DELETED
    return node.content.digest if node.content else ""
