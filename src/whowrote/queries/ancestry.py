"""Walks lineage backwards, and describes a revision with its origins."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.ledger.traces import Join
from whowrote.queries import results
from whowrote.queries.display import shown
from whowrote.queries.results import moment
from whowrote.queries.snapshot import Judged, Node, Snapshot, unrecorded_id
from whowrote.rules import facts
from whowrote.rules.correlation import is_verified
from whowrote.rules.lineage import Basis, visible
from whowrote.rules.phrases import Holders

SOURCES_SHOWN = 5

_Seen = tuple[facts.Read, Node, bool]
_Ranges = dict[str, list[tuple[facts.Read, Join]]]


class Link(NamedTuple):
    parent: Node
    basis: Basis
    proved: bool


def describe_source(judged: Judged, source: facts.Source) -> results.Source:
    value, time = shown(source.content), moment(source.time)
    return results.Source(source.name, value, judged.turn.id, time, source.branch)


class Ancestry:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._links: dict[str, list[Link]] = {}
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
            candidates = join.candidates[:1] if is_proved else join.candidates
            nodes = (snapshot.node(*candidate) for candidate in candidates)
            yield from ((node, is_proved) for node in nodes if node)

    def _nodes_in(self, namespace: str) -> list[Node]:
        histories = self._snapshot.histories_in(namespace).values()
        revisions = [revision for history in histories for revision in history.revisions]
        self._snapshot.load(revision.trace for revision in revisions)
        nodes = (self._snapshot.node(revision.id, revision.trace) for revision in revisions)
        return sorted((node for node in nodes if node and node.content), key=lambda n: n.order)

    def _takes_in(self, read: facts.Read, node: Node) -> bool:
        live = self._snapshot.history(node.record).candidates(read) if read.covers(node.key) else ()
        return any(revision.id == node.id for revision in live)

    def links(self, node: Node) -> list[Link]:
        """Return what a revision is derived from, directly."""
        if node.id not in self._links:
            found: dict[str, Link] = {}
            for link in self._find_links(node):
                found.setdefault(link.parent.id, link)
            self._links[node.id] = sorted(found.values(), key=lambda link: link.parent.order)
        return self._links[node.id]

    def _find_links(self, node: Node) -> Iterator[Link]:
        judged, attempt = node.judged, node.attempt
        if attempt is None:
            return
        restored = attempt.intent and attempt.intent.restores
        if restored and (parent := self._snapshot.node(restored)):
            yield Link(parent, "restore", True)
        if not judged.turn.reads or not judged.turn.id:
            return
        declared = dict(judged.lineage.declared_parents(attempt))
        for position, basis in declared.items():
            for parent, proved in self.seen_by(judged.turn.reads[position], judged.joins[position]):
                yield Link(parent, basis, proved)
        if len(declared) < len(judged.turn.reads) and attempt.content and attempt.content.json:
            for read, parent, proved in self._similar(judged, attempt):
                is_copy = judged.lineage.copies(read, parent.record, parent.content, attempt)
                if is_copy and parent.id != node.id:
                    yield Link(parent, "text", proved)

    def _similar(self, judged: Judged, attempt: facts.Attempt) -> Iterator[_Seen]:
        """Yield what the turn read that shares a distinctive phrase with the attempt's value."""
        if judged not in self._read_by:
            self._read_by[judged] = self._index_reads(judged)
        singles, ranges = self._read_by[judged]
        yield from singles.like(attempt.content, attempt.time)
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
        self._snapshot.load(trace for join in judged.joins for _, trace in join.candidates)
        singles: dict[tuple[str, str], _Seen] = {}
        ranges: _Ranges = {}
        for read, join in zip(judged.turn.reads, judged.joins, strict=True):
            if read.seen.since is not None:
                ranges.setdefault(read.record[:NAMESPACE_WIDTH], []).append((read, join))
                continue
            for node, proved in self.seen_by(read, join):
                singles.setdefault((node.id, read.branch), (read, node, proved))
        return Holders((s[0].time, s, s[1].content) for s in singles.values()), ranges

    def ancestors(self, nodes: Iterable[Node], limit: int) -> list[Node]:
        """Return the nearest revisions that these are derived from."""
        queue = deque(nodes)
        visited, found = {node.id for node in queue}, list[Node]()
        while queue and len(found) < limit:
            for parent, _, _ in self.links(queue.popleft()):
                if parent.id not in visited and len(found) < limit:
                    visited.add(parent.id)
                    found.append(parent)
                    queue.append(parent)
        return found

    def _origins_of(self, start: Node) -> list[str]:
        turns: dict[str, int] = {}
        visited, stack = {start.id}, [start]
        while stack:
            node = stack.pop()
            if node.id in self._origins:
                turns.update(self._origins[node.id])
                continue
            if node.attempt is not None and node.judged.turn.id:
                turns[node.judged.turn.id] = node.judged.turn.began
            for parent, _, proved in self.links(node):
                if proved and parent.id not in visited:
                    visited.add(parent.id)
                    stack.append(parent)
        self._origins[start.id] = turns
        return sorted(turns, key=turns.__getitem__)

    def describe_all(self, nodes: Iterable[Node]) -> list[results.Revision]:
        """Oldest first, which also lets each reuse the origins of those before it."""
        ordered = sorted(nodes, key=lambda node: node.order)
        joins = (join for judged in {node.judged for node in ordered} for join in judged.joins)
        self._snapshot.load(trace for join in joins for _, trace in join.candidates)
        return [results.Revision(**self.fields(node)) for node in ordered]

    def fields(self, node: Node) -> dict[str, Any]:
        attempt, content, judged = node.attempt, node.content, node.judged
        fields: dict[str, Any] = {
            "revision": node.id,
            "store": node.store,
            "namespace": node.namespace,
            "key": node.key,
            "value": shown(content),
            "origins": self._origins_of(node),
            "time": moment(node.time),
        }
        if (content is None or content.json is None) and not (
            attempt and attempt.operation == "delete"
        ):
            fields["absent"] = (content and content.absent) or "not-captured"
        if attempt is None:
            state = "older-than-install" if node.is_older else "unrecorded"
            return fields | dict.fromkeys(("turn", "trace_id", "tenant", "user")) | {"state": state}
        who, intent = judged.identity, attempt.intent
        return fields | {
            "state": "refused" if intent and intent.refused else attempt.state,
            "turn": judged.turn.id or None,
            "trace_id": judged.turn.trace if judged.turn.id else None,
            "tenant": who.tenant,
            "user": who.user,
            "session": who.session,
            "operation": attempt.operation,
            "version": attempt.version,
            "attempts": len(judged.writes[attempt.write]),
            "parents": [
                results.Parent(p.id, basis, proved) for p, basis, proved in self.links(node)
            ],
            "sources": _sources_before(judged, attempt),
            "undoes": intent and intent.undoes,
        }


def _sources_before(judged: Judged, attempt: facts.Attempt) -> list[results.Source]:
    sources = judged.turn.sources
    if not sources:
        return []
    until = visible(judged.turn, attempt.branch, attempt.time)
    end = bisect_right(sources, max(until.values()), key=lambda source: source.time)
    recent = sources[max(0, end - 10 * SOURCES_SHOWN) : end]
    known = [source for source in recent if source.time <= until.get(source.branch, -1)]
    return [describe_source(judged, source) for source in known[-SOURCES_SHOWN:]]
