"""Walks lineage forwards, one level at a time, with one visited set."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec import Struct

from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.ledger.rows import ANONYMOUS, SWEEP
from whowrote.ledger.traces import Join
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.results import Edge
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.correlation import is_verified
from whowrote.rules.facts import Attempt, Read
from whowrote.rules.lineage import Basis, Lineage
from whowrote.rules.order import NEVER, Interval

_Sweep = tuple[Judged, Read, Join]


class Sighting(Struct, gc=False):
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
    """First all that is derived from the roots, then all that is exposed to any of that.

    The walk never enters a revision that is `spared`.
    """

    def __init__(
        self, snapshot: Snapshot, roots: Sequence[Node], limit: int, *, spared: Iterable[str] = ()
    ) -> None:
        self._snapshot, self._limit = snapshot, limit
        self._visited = {*(node.id for node in roots), *spared}
        self._fetched_since: dict[str, int] = {}  # for each record
        self._readers: dict[tuple[str, str], list[str]] = {}  # traces, by record and revision
        self._sweeps: dict[str, list[_Sweep]] = {}
        # A walk uses these up, so each has its own, and a snapshot can serve a second one.
        self._lineages: dict[Judged, Lineage | None] = {}  # None once nothing is left in it
        self.since = min(map(self._since, roots))
        self.derived: list[Node] = []
        self.exposed: list[Node] = []
        self.sightings: list[Sighting] = []
        self.edges: list[Edge] = []
        self.anonymous: set[str] = set()  # traces that read a touched namespace, without ids
        self.is_truncated = False
        self._walk([*roots])

    def _walk(self, level: list[Node]) -> None:
        while level:
            start, readers = len(self.derived), self._readers_of(level)
            sightings = list(self._sightings(level, readers, again=True))
            self.sightings += sightings
            for node in level:
                for judged in readers.get(node.id, ()):
                    for attempt in judged.restorers.get(node.id, ()):
                        self._reach(self.derived, node, judged, attempt, "restore")
            for sighting in sightings:
                if sighting.is_certain:
                    self._derive(sighting)
            level = self.derived[start:]
        sightings = self.sightings
        while sightings:
            start = len(self.exposed)
            for sighting in sightings:
                self._expose(sighting)
            level = self.exposed[start:]
            sightings = list(self._sightings(level, self._readers_of(level), again=False))

    def has_reached(self, judged: Judged) -> bool:
        """Say whether a turn may have read a root, or anything derived or exposed."""
        return judged in self._lineages

    def _lineage(self, judged: Judged) -> Lineage | None:
        if judged not in self._lineages:
            self._lineages[judged] = Lineage(judged.turn)
        return self._lineages[judged]

    def _derive(self, sighting: Sighting) -> None:
        node, judged = sighting.node, sighting.judged
        if lineage := self._lineage(judged):
            for attempt, basis in lineage.spread_derived(sighting.read, node.record, node.content):
                self._reach(self.derived, node, judged, attempt, basis)
            if lineage.is_spent:
                self._lineages[judged] = None

    def _expose(self, sighting: Sighting) -> None:
        if lineage := self._lineage(sighting.judged):
            for attempt in lineage.spread_exposed(sighting.read):
                if attempt.operation == "put":
                    self._reach(self.exposed, sighting.node, sighting.judged, attempt, "read")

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

    def _readers_of(self, level: list[Node]) -> dict[str, list[Judged]]:
        """Return the turns of each trace that may have read, or restored, each revision."""
        self._fetch_readers(level)
        traces = {n.id: own for n in level if (own := self._readers.pop((n.record, n.id), None))}
        self._snapshot.load(chain.from_iterable(traces.values()))
        turns = self._snapshot.turns
        return {id: [j for trace in own for j in turns(trace)] for id, own in traces.items()}

    def _fetch_readers(self, level: list[Node]) -> None:
        wanted: dict[str, int] = {}
        for node in level:
            if (since := self._since(node)) < self._fetched_since.get(node.record, NEVER):
                wanted[node.record] = self._fetched_since[node.record] = since
        sql = "SELECT record, revision, trace FROM reads WHERE record = ? AND until >= ?"
        readers: dict[tuple[str, str], list[str]] = {}
        for record, revision, trace in sorted(
            chain(*self._snapshot.session.each(sql, [*wanted.items()]))
        ):
            readers.setdefault((record, revision), []).append(trace)
        self._readers |= readers

    def _since(self, node: Node) -> int:
        """Return the earliest time at which a read could have seen it."""
        return node.time - self._snapshot.skew if node.attempt else 0

    def _sightings(
        self, level: list[Node], readers: dict[str, list[Judged]], *, again: bool
    ) -> Iterator[Sighting]:
        for node in level:
            for judged in readers.get(node.id, ()):
                for read, join in judged.reads_of.get(node.id, ()):
                    if read.seen.key is not None and read.seen.since is None:
                        yield Sighting(node, judged, read, join)
            is_value = node.attempt is None or node.attempt.operation == "put"
            if is_value and (sweeps := self._sweeps_in(node.record[:NAMESPACE_WIDTH])):
                yield from self._swept(node, sweeps, again=again)

    def _swept(self, node: Node, sweeps: list[_Sweep], *, again: bool) -> Iterator[Sighting]:
        """Yield the reads of a range or of a whole namespace that took this revision in.

        Unless `again`, each is yielded once in all, which is enough to find what it exposed.
        """
        start = bisect_left(sweeps, self._since(node), key=lambda sweep: sweep[1].exported)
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

    def _sweeps_in(self, namespace: str) -> list[_Sweep]:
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
