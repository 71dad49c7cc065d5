"""Walks lineage backwards."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter

from msgspec import Struct

from whowrote.evidence.events import Content
from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.ledger.traces import Join
from whowrote.queries.nodes import ORDER, Judged, Node, unrecorded_id
from whowrote.queries.snapshot import Snapshot
from whowrote.rules import facts
from whowrote.rules.correlation import is_verified
from whowrote.rules.lineage import Basis
from whowrote.rules.phrases import Holders

_PARENT_ORDER = attrgetter("parent.time", "parent.id")

_Ranges = dict[str, list[tuple[facts.Read, Join]]]


class Link(Struct, gc=False):
    parent: Node
    basis: Basis
    proved: bool


class _Seen(Struct, gc=False):
    """A revision that a read may have seen. Its turn is not assembled until that matters."""

    read: facts.Read
    revision: str
    trace: str
    proved: bool


class Ancestry:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._links: dict[str, tuple[Link, ...]] = {}
        self._origins: dict[str, dict[str, int]] = {}
        self._read_by: dict[Judged, tuple[Holders[_Seen], _Ranges]] = {}
        self._written_in: dict[str, Holders[Node]] = {}

    def seen_by(self, read: facts.Read, join: Join) -> Iterator[tuple[Node, bool]]:
        """Yield what a read saw, each with whether that is proved."""
        snapshot, is_proved = self._snapshot, is_verified(join.reason)
        if read.seen.since is not None:
            nodes_in = self._nodes_in(read.record)
            yield from ((node, is_proved) for node in nodes_in if self._takes_in(read, node))
        elif id := unrecorded_id(read, join):
            if node := snapshot.unrecorded(read.record, id):
                yield node, True
        else:
            for id, trace in join.candidates[:1] if is_proved else join.candidates:
                if node := snapshot.node(id, trace):
                    yield node, is_proved

    def _nodes_in(self, namespace: str) -> list[Node]:
        histories = self._snapshot.histories_in(namespace).values()
        revisions = [revision for history in histories for revision in history.revisions]
        self._snapshot.load(revision.trace for revision in revisions)
        nodes = (self._snapshot.node(revision.id, revision.trace) for revision in revisions)
        return sorted((node for node in nodes if node and node.content), key=ORDER)

    def _takes_in(self, read: facts.Read, node: Node) -> bool:
        live = self._snapshot.history(node.record).candidates(read) if read.covers(node.key) else ()
        return any(revision.id == node.id for revision in live)

    def explore(self, level: Collection[Node]) -> None:
        """Find the links of these and their origins, fetching each level's traces together."""
        while level := [node for node in level if node.id not in self._links]:
            joins = (join for judged in {node.judged for node in level} for join in judged.joins)
            self._snapshot.fetch([trace for join in joins for _, trace in join.candidates])
            level = [link.parent for node in level for link in self.links(node) if link.proved]

    def links(self, node: Node) -> tuple[Link, ...]:
        """Return what a revision is derived from, directly."""
        if (links := self._links.get(node.id)) is None:
            found: dict[str, Link] = {}
            for link in self._find_links(node):
                found.setdefault(link.parent.id, link)
            links = self._links[node.id] = tuple(sorted(found.values(), key=_PARENT_ORDER))
        return links

    def _find_links(self, node: Node) -> Iterator[Link]:
        judged, attempt = node.judged, node.attempt
        if attempt is None:
            return
        restored = attempt.intent and attempt.intent.restores
        if restored and (parent := self._snapshot.node(restored)):
            yield Link(parent, "restore", True)
        if not judged.turn.reads or not judged.turn.id:
            return
        declared = dict(judged.parentage.declared_parents(attempt))
        for position, basis in declared.items():
            for parent, proved in self.seen_by(judged.turn.reads[position], judged.joins[position]):
                yield Link(parent, basis, proved)
        if len(declared) < len(judged.turn.reads) and attempt.content and attempt.content.json:
            for read, parent, proved in self._similar(judged, attempt):
                is_copy = judged.parentage.copies(read, parent.record, parent.content, attempt)
                if is_copy and parent.id != node.id:
                    yield Link(parent, "text", proved)

    def _similar(
        self, judged: Judged, attempt: facts.Attempt
    ) -> Iterator[tuple[facts.Read, Node, bool]]:
        """Yield what the turn read that shares a distinctive phrase with the attempt's value."""
        if judged not in self._read_by:
            self._read_by[judged] = self._index_reads(judged)
        singles, ranges = self._read_by[judged]
        for seen in singles.like(attempt.content, attempt.time):
            if node := self._snapshot.node(seen.revision, seen.trace):
                yield seen.read, node, seen.proved
        # One index serves every read of a chat, as each takes in nearly all that came before.
        for namespace, reads in ranges.items():
            if namespace not in self._written_in:
                nodes = self._nodes_in(namespace)
                self._written_in[namespace] = Holders((n.time, n, n.content) for n in nodes)
            for node in self._written_in[namespace].like(attempt.content, attempt.time):
                read, join = next((r for r in reads if self._takes_in(r[0], node)), (None, None))
                if read and join:
                    yield read, node, is_verified(join.reason)

    def _index_reads(self, judged: Judged) -> tuple[Holders[_Seen], _Ranges]:
        snapshot = self._snapshot
        snapshot.fetch([trace for join in judged.joins for _, trace in join.candidates])
        singles: dict[tuple[str, str], tuple[int, _Seen, Content | None]] = {}
        ranges: _Ranges = {}
        for read, join in zip(judged.turn.reads, judged.joins, strict=True):
            if read.seen.since is not None:
                ranges.setdefault(read.record[:NAMESPACE_WIDTH], []).append((read, join))
            elif join.reason == "digest":
                id, trace = join.candidates[0]
                if content := snapshot.content(id, trace, read.digest):
                    seen = _Seen(read, id, trace, True)
                    singles.setdefault((id, read.branch), (read.time, seen, content))
            else:
                for node, proved in self.seen_by(read, join):
                    seen = _Seen(read, node.id, node.judged.turn.trace, proved)
                    singles.setdefault((node.id, read.branch), (read.time, seen, node.content))
        return Holders(singles.values()), ranges

    def ancestors(self, nodes: Iterable[Node], limit: int) -> list[Node]:
        """Return the nearest revisions that these are derived from."""
        queue = deque(nodes)
        visited, found = {node.id for node in queue}, list[Node]()
        while queue and len(found) < limit:
            for link in self.links(queue.popleft()):
                if (parent := link.parent).id not in visited and len(found) < limit:
                    visited.add(parent.id)
                    found.append(parent)
                    queue.append(parent)
        return found

    def origins(self, start: Node) -> list[str]:
        """Return the turns that wrote a revision and all that it is proved to come from."""
        turns: dict[str, int] = {}
        visited, stack = {start.id}, [start]
        while stack:
            node = stack.pop()
            if node.id in self._origins:
                turns.update(self._origins[node.id])
                continue
            if node.attempt is not None and node.judged.turn.id:
                turns[node.judged.turn.id] = node.judged.turn.began
            for link in self.links(node):
                if link.proved and link.parent.id not in visited:
                    visited.add(link.parent.id)
                    stack.append(link.parent)
        self._origins[start.id] = turns
        return sorted(turns, key=turns.__getitem__)
