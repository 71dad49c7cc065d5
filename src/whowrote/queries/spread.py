"""Walks lineage forwards, one level at a time, with one visited set."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.ledger.rows import ANONYMOUS, SWEEP
from whowrote.ledger.traces import Join
from whowrote.queries.results import Edge
from whowrote.queries.snapshot import Judged, Node, Snapshot
from whowrote.rules.correlation import is_verified
from whowrote.rules.facts import Attempt, Read
from whowrote.rules.lineage import Basis, Lineage
from whowrote.rules.order import NEVER, Interval


class Sighting(NamedTuple):
    node: Node
    judged: Judged
    read: Read
    join: Join

    @property
    def is_certain(self) -> bool:
        """The reader got this very value, even if another write could have left the same."""
        content, seen = self.node.content, self.read.seen
        if seen.key is None:
            return False
        if content is not None and content.digest and self.read.digest == content.digest:
            return True
        return is_verified(self.join.reason)


class Spread:
    """First all that is derived from the root, then all that is exposed to any of that.

    `others` are further roots. The walk never enters a revision that is `spared`.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        root: Node,
        limit: int,
        *,
        others: Sequence[Node] = (),
        spared: Iterable[str] = (),
    ) -> None:
        roots = [root, *others]
        self._snapshot, self._limit = snapshot, limit
        self._visited = {*(node.id for node in roots), *spared}
        self._readers: dict[str, tuple[int, dict[str, list[str]]]] = {}
        self._sweeps: dict[str, list[tuple[Judged, Read, Join]]] = {}
        # A walk uses these up, so each has its own, and a snapshot can serve a second one.
        self._lineage = cache(lambda judged: Lineage(judged.turn))
        self.since = min(node.time - snapshot.skew if node.attempt else 0 for node in roots)
        self.derived: list[Node] = []
        self.exposed: list[Node] = []
        self.sightings: list[Sighting] = []
        self.edges: list[Edge] = []
        self.anonymous: set[str] = set()  # traces that read a touched namespace, without ids
        self.is_truncated = False
        self._walk(roots)

    def _walk(self, level: list[Node]) -> None:
        while level:
            start = len(self.derived)
            sightings = list(self._sightings(level, again=True))
            self.sightings += sightings
            for node, judged, attempt in self._restores(level):
                self._reach(self.derived, node, judged, attempt, "restore")
            for node, judged, read, _ in (s for s in sightings if s.is_certain):
                for attempt, basis in self._lineage(judged).spread_derived(
                    read, node.record, node.content
                ):
                    self._reach(self.derived, node, judged, attempt, basis)
            level = self.derived[start:]
        sightings = self.sightings
        while sightings:
            start = len(self.exposed)
            for node, judged, read, _ in sightings:
                for attempt in self._lineage(judged).spread_exposed(read):
                    if attempt.operation == "put":
                        self._reach(self.exposed, node, judged, attempt, "read")
            sightings = list(self._sightings(self.exposed[start:], again=False))

    def _reach(
        self, found: list[Node], parent: Node, judged: Judged, attempt: Attempt, basis: Basis
    ) -> None:
        if attempt.id in self._visited:
            return
        if len(self._visited) > self._limit:
            self.is_truncated = True
            return
        self._visited.add(attempt.id)
        found.append(Node.of(judged, attempt))
        self.edges.append(Edge(parent.id, attempt.id, basis))

    def _traces_of(self, node: Node) -> list[str]:
        return self._readers[node.record][1].get(node.id, [])

    def _fetch_readers(self, level: list[Node]) -> None:
        wanted: dict[str, int] = {}
        for node in level:
            since = node.time - self._snapshot.skew if node.attempt else 0
            if since < self._readers.get(node.record, (NEVER,))[0]:
                wanted[node.record] = min(since, wanted.get(node.record, since))
        sql = "SELECT revision, trace FROM reads WHERE record = ? AND until >= ?"
        found = self._snapshot.session.each(sql, list(wanted.items()))
        for (record, since), rows in zip(wanted.items(), found, strict=True):
            readers: dict[str, list[str]] = {}
            for revision, trace in sorted(rows):
                readers.setdefault(revision, []).append(trace)
            self._readers[record] = since, readers
        self._snapshot.load(trace for node in level for trace in self._traces_of(node))

    def _sightings(self, level: list[Node], *, again: bool) -> Iterator[Sighting]:
        self._fetch_readers(level)
        for node in level:
            for trace in self._traces_of(node):
                for judged in self._snapshot.turns(trace):
                    for read, join in judged.reads_of.get(node.id, ()):
                        if read.seen.key is not None and read.seen.since is None:
                            yield Sighting(node, judged, read, join)
            if node.attempt is None or node.attempt.operation == "put":
                yield from self._swept(node, again=again)

    def _restores(self, level: list[Node]) -> Iterator[tuple[Node, Judged, Attempt]]:
        for node in level:
            for trace in self._traces_of(node):
                for judged in self._snapshot.turns(trace):
                    for attempt in judged.restorers.get(node.id, ()):
                        yield node, judged, attempt

    def _swept(self, node: Node, *, again: bool) -> Iterator[Sighting]:
        """Yield the reads of a range or of a whole namespace that took this revision in.

        Unless `again`, each is yielded once in all, which is enough to find what it exposed.
        """
        sweeps = self._sweeps_in(node.record[:NAMESPACE_WIDTH])
        since = node.time - self._snapshot.skew if node.attempt else 0
        start = bisect_left(sweeps, since, key=lambda sweep: sweep[1].exported)
        missed = []
        for sweep in sweeps[start:]:
            read = sweep[1]
            if read.covers(node.key) and self._was_live(node, read):
                yield Sighting(node, *sweep)
            else:
                missed.append(sweep)
        if not again:
            sweeps[start:] = missed

    def _was_live(self, node: Node, read: Read) -> bool:
        history = self._snapshot.history(node.record)
        if node.attempt is None:
            return not node.is_older or history.predates_install(read)
        during = Interval(read.host, read.began, read.exported, read.after)
        return any(revision.id == node.id for revision in history.candidates(during))

    def _sweeps_in(self, namespace: str) -> list[tuple[Judged, Read, Join]]:
        if namespace not in self._sweeps:
            rows = self._snapshot.session.run(
                "SELECT revision, trace FROM reads WHERE record = ? AND until >= ? AND until < 0",
                namespace,
                max(self.since, 0) - NEVER,
            )
            self.anonymous.update(trace for kind, trace in rows if kind == ANONYMOUS)
            traces = sorted(trace for kind, trace in rows if kind == SWEEP)
            self._snapshot.load(traces)
            sweeps = [
                (judged, read, join)
                for trace in traces
                for judged in self._snapshot.turns(trace)
                for read, join in zip(judged.turn.reads, judged.joins, strict=True)
                if read.record.startswith(namespace) and join.reason != "no-record-id"
                if read.seen.key is None or read.seen.since is not None
            ]
            self._sweeps[namespace] = sorted(sweeps, key=lambda sweep: sweep[1].exported)
        return self._sweeps[namespace]
