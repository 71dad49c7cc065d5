"""Finds the reads that may have seen some revisions."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.ledger.indexes.readers import readers_since, traces_open_at, wide_readers
from whowrote.ledger.indexes.traces import Join
from whowrote.ledger.judging.rows import ANONYMOUS, SWEEP
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.correlation import is_verified
from whowrote.rules.facts import AttemptFact, BranchFacts, ReadFact
from whowrote.rules.order import NEVER, Interval

_WideRead = tuple[Judged, ReadFact, Join]


class RevisionRead(Struct, gc=False):
    node: Node
    judged: Judged
    read: ReadFact
    join: Join

    @property
    def is_certain(self) -> bool:
        """Say whether the reader got this exact value, even if another write left the same one."""
        content, seen = self.node.content, self.read.seen
        if seen.key is None:
            return False
        if content is not None and content.digest and self.read.digest == content.digest:
            return True
        return is_verified(self.join.reason)


def readable_from(node: Node, skew: int) -> int:
    """Return the earliest time at which a read could have seen a revision."""
    return node.time - skew if node.attempt else 0


class Sightings:
    """Finds the reads that saw the revisions of a walk.

    `since` is the earliest time at which any of those revisions could have been read.
    """

    def __init__(self, snapshot: Snapshot, since: int) -> None:
        self._snapshot, self._since = snapshot, since
        self._fetched_since: dict[str, int] = {}  # for each record
        self._readers: dict[tuple[str, str], list[str]] = {}  # traces, by record and revision
        self._wide: dict[str, list[_WideRead]] = {}
        self.anonymous: set[str] = set()  # traces that read a touched namespace, without ids

    def load(self, level: list[Node]) -> None:
        """Fetch the readers of these revisions together."""
        wanted: dict[str, int] = {}
        for node in level:
            since = readable_from(node, self._snapshot.skew)
            if since < self._fetched_since.get(node.record, NEVER):
                wanted[node.record] = self._fetched_since[node.record] = since
        readers: dict[tuple[str, str], list[str]] = {}
        for record, revision, trace in readers_since(self._snapshot.session, wanted):
            readers.setdefault((record, revision), []).append(trace)
        self._readers |= readers
        traces = (self._readers.get((node.record, node.id), ()) for node in level)
        self._snapshot.load(chain.from_iterable(traces))

    def _turns(self, node: Node) -> Iterator[Judged]:
        for trace in self._readers.get((node.record, node.id), ()):
            yield from self._snapshot.readers_in(trace, node.id)

    def restores_of(self, node: Node) -> Iterator[tuple[Judged, AttemptFact]]:
        """Yield the writes of an undo that put a revision's value back."""
        for judged in self._turns(node):
            yield from ((judged, attempt) for attempt in judged.restorers.get(node.id, ()))

    def of(self, node: Node, *, again: bool) -> Iterator[RevisionRead]:
        """Yield the reads that may have seen a revision.

        Unless `again` is set, a read of many records is yielded only for the first revision that it
        covers.
        """
        for judged in self._turns(node):
            for read, join in judged.reads_of.get(node.id, ()):
                if read.seen.key is not None and read.seen.since is None:
                    yield RevisionRead(node, judged, read, join)
        is_value = node.attempt is None or node.attempt.operation == "put"
        if is_value and (wide := self._wide_reads_in(node.record[:NAMESPACE_WIDTH])):
            since = readable_from(node, self._snapshot.skew)
            start, missed = bisect_left(wide, since, key=lambda each: each[1].exported), []
            for each in wide[start:]:
                if each[1].covers(node.key) and self._was_live(node, each[1]):
                    yield RevisionRead(node, *each)
                else:
                    missed.append(each)
            if not again:
                wide[start:] = missed

    def _was_live(self, node: Node, read: ReadFact) -> bool:
        history = self._snapshot.history(node.record)
        if node.attempt is None:
            return not node.is_older or history.predates_install(read)
        during = Interval(read.host, read.began, read.exported, read.after)
        return any(revision.id == node.id for revision in history.candidates(during))

    def _wide_reads_in(self, namespace: str) -> list[_WideRead]:
        """Return the reads of a range of a namespace, or of all of it."""
        if namespace not in self._wide:
            rows = wide_readers(self._snapshot.session, namespace, self._since)
            self.anonymous.update(trace for kind, trace in rows if kind == ANONYMOUS)
            self._snapshot.load(traces := sorted(trace for kind, trace in rows if kind == SWEEP))
            reads = [
                (judged, read, join)
                for trace in traces
                for judged in self._snapshot.turns(trace)
                for read, join in zip(judged.turn.reads, judged.joins, strict=True)
                if read.record.startswith(namespace) and join.reason != "no-record-id"
                if read.seen.key is None or read.seen.since is not None
            ]
            self._wide[namespace] = sorted(reads, key=lambda each: each[1].exported)
        return self._wide[namespace]

    def branches_around(
        self, turnless: list[RevisionRead]
    ) -> Iterator[tuple[RevisionRead, Judged, BranchFacts]]:
        """For reads with no turn, yield each branch that their process had open at the time."""
        if not turnless:
            return
        snapshot = self._snapshot
        by_producer: dict[str, list[RevisionRead]] = {}
        for sighting in sorted(turnless, key=lambda each: each.read.time):
            by_producer.setdefault(sighting.read.producer, []).append(sighting)
        times = sorted(sighting.read.time for sighting in turnless)
        snapshot.load(traces := traces_open_at(snapshot.session, times))
        for judged in (judged for trace in traces for judged in snapshot.turns(trace)):
            for branch in judged.turn.branches.values():
                own, seen = by_producer.get(branch.producer, []), set()
                ended = NEVER if branch.count is None else branch.ended
                first = bisect_left(own, branch.began, key=lambda each: each.read.time)
                for at in range(first, bisect_left(own, ended, key=lambda each: each.read.time)):
                    if own[at].node.id not in seen:
                        seen.add(own[at].node.id)
                        yield own[at], judged, branch
