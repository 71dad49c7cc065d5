"""Splits what is derived from some roots into what surely carries them on, and what may not."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache

from whowrote.evidence.content import texts_of
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import ORDER, Judged, Node
from whowrote.queries.results import Edge
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.corrections import may_correct, news_of, repeats
from whowrote.rules.phrases import Text, text_of


class Taint:
    def __init__(
        self, snapshot: Snapshot, timelines: Timelines, roots: Sequence[Node], spread: Spread
    ) -> None:
        self._snapshot, self._timelines, self._ancestry = snapshot, timelines, Ancestry(snapshot)
        self._news: dict[str, Text] = {}
        self._roots = {root.id: root for root in roots}  # the root that each came from
        self.edges = {edge.child: edge for edge in spread.edges}
        self.bad = {root.id: root for root in roots}
        #: Perhaps corrections, and what was made from those alone.
        self.doubtful = {node.id: node for node in spread.derived}
        pending = sorted(spread.derived, key=ORDER)
        while pending:  # clocks differ, so a child can sort before its parent
            left = [node for node in pending if not self._admit(node)]
            pending = left if len(left) < len(pending) else []

    def add_removals(self, spared: Collection[str], limit: int) -> None:
        """A merge may delete an input before it reads the poison, which lineage does not reach.

        That input lives on in the merge alone, and would be lost with it.
        """
        found = {
            removal.id: (removal, merge)
            for merge, removal in self._removals()
            if removal.id not in self.bad and removal.id not in spared
        }
        if not found:
            return
        for removal, merge in found.values():
            self.bad[removal.id], self._roots[removal.id] = removal, self._roots[merge.id]
            if edge := self.edges.get(merge.id):
                self.edges[removal.id] = Edge(edge.parent, removal.id, edge.basis)
        removals = [removal for removal, _ in found.values()]
        redone = Spread(self._snapshot, removals, limit, spared=spared)
        self.bad.update((node.id, node) for node in redone.derived)
        self.edges.update((edge.child, edge) for edge in redone.edges)

    def _removals(self) -> Iterator[tuple[Node, Node]]:
        """Yield bad values, each with its own turn's deletion of something it was made from."""

        @cache
        def deletions(judged: Judged) -> dict[str, Node]:
            made = (a for a in judged.turn.attempts if a.operation == "delete" and a.is_revision)
            nodes = [Node.of(judged, attempt) for attempt in made if attempt.key is not None]
            self._timelines.load(node.record for node in nodes)
            return {e.id: n for n in nodes if (e := self._timelines[n.record].before(n.id))}

        for node in self.bad.values():
            if node.attempt and node.content and (removed := deletions(node.judged)):
                for link in self._ancestry.links(node):
                    id = link.parent.id
                    if link.basis != "restore" and id in removed and id not in self.bad:
                        yield node, removed[id]

    def _admit(self, node: Node) -> bool:
        for edge in self._edges_to(node):
            if (parent := self.bad.get(edge.parent)) and not self._may_correct(node, parent, edge):
                self.bad[node.id], self.edges[node.id] = self.doubtful.pop(node.id), edge
                self._roots[node.id] = self._roots[parent.id]
                return True
        return False

    def _edges_to(self, node: Node) -> Iterator[Edge]:
        yield self.edges[node.id]
        for link in self._ancestry.links(node):
            yield Edge(link.parent.id, node.id, link.basis)

    def _may_correct(self, node: Node, parent: Node, edge: Edge) -> bool:
        sources = node.judged.turn.sources
        if node.content is None or (edge.basis != "text" and not sources):
            return False
        before = self._timelines[node.record].before(node.id)
        replaced = parent if parent.record == node.record else before and self.bad.get(before.id)
        if replaced is None and edge.basis != "text":
            return False
        value = text_of(node.content)
        if repeats(value, self.news(self._roots[parent.id])):
            return False
        if edge.basis == "text" and self._has_clean_source(node, parent):
            return True
        return may_correct(
            value,
            self.news(parent),
            edge.basis,
            Text(text for source in sources for text in texts_of(source.content)),
            text_of(replaced.content) if replaced else None,
        )

    def _has_clean_source(self, node: Node, parent: Node) -> bool:
        """All that it shares with its parent is also in something clean that its writer read."""
        shared = text_of(parent.content).distinctive & text_of(node.content).phrases
        others = (link.parent for link in self._ancestry.links(node) if link.proved)
        clean = [text_of(other.content).phrases for other in others if other.id not in self.bad]
        return bool(clean) and not shared.difference(*clean)

    def news(self, node: Node) -> Text:
        if node.id not in self._news:
            timelines = self._timelines
            clean = timelines.node(timelines[node.record].last_clean(self.bad, before=node.id))
            self._news[node.id] = news_of(
                text_of(node.content), text_of(clean.content if clean else None)
            )
        return self._news[node.id]

    def root_of(self, id: str) -> Node | None:
        """Return the root that a bad revision came from, or that another was exposed to."""
        path = []
        while id not in self._roots and id in self.edges:
            path.append(id)
            id = self.edges[id].parent
        if root := self._roots.get(id):
            self._roots.update(dict.fromkeys(path, root))
        return root
