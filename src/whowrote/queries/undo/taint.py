"""The revisions that an undo takes out."""

from collections.abc import Container, Iterator
from functools import cache

from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.spread import Rulings, Spread
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.results import Edge


class Taint:
    """Holds the revisions to undo, its roots, and all that is derived from them.

    With `likely`, it holds those suspects too.
    """

    def __init__(self, spread: Spread, *, likely: bool = False) -> None:
        self._poisoning = spread.poisoning
        grades = ("derived", "likely") if likely else ("derived",)
        self.bad = {id: each.node for id, each in spread.reached.items() if each.grade in grades}
        reached = {**spread.reached, **spread.spared}
        self.edges = {id: each.edge for id, each in reached.items() if each.edge}

    def add_removals(self, spared: Container[str], limit: int) -> None:
        """Add the deletions that a bad merge made of its own inputs.

        A merge may delete an input before it reads the poison, so lineage does not reach the
        deletion. The input then survives only in the merge, and would be lost when the merge is
        undone.
        """
        found = {
            removal.id: (removal, merge)
            for merge, removal in self._removals()
            if removal.id not in self.bad and removal.id not in spared
        }
        if not found:
            return
        for removal, merge in found.values():
            self.bad[removal.id] = removal
            if edge := self.edges.get(merge.id):
                self.edges[removal.id] = Edge(edge.parent, removal.id, edge.basis)
        removals = Poisoning(self._poisoning.snapshot, [removal for removal, _ in found.values()])
        for each in Spread(removals, limit, Rulings(spared)).graded("derived"):
            self.bad[each.node.id] = each.node
            self.edges.update({each.node.id: each.edge} if each.edge else {})

    def _removals(self) -> Iterator[tuple[Node, Node]]:
        """Yield bad values, each with its own turn's deletion of something it was made from."""
        timelines = self._poisoning.timelines

        @cache
        def deletions(judged: Judged) -> dict[str, Node]:
            made = (a for a in judged.turn.attempts if a.operation == "delete" and a.is_revision)
            nodes = [Node.of(judged, attempt) for attempt in made if attempt.key is not None]
            timelines.load(node.record for node in nodes)
            return {e.id: n for n in nodes if (e := timelines[n.record].before(n.id))}

        for node in self.bad.values():
            if node.attempt and node.content and (removed := deletions(node.judged)):
                for link in self._poisoning.ancestry.links(node):
                    id = link.parent.id
                    if link.basis != "restore" and id in removed and id not in self.bad:
                        yield node, removed[id]
