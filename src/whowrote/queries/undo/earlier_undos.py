"""Keeps one undo from bringing back the poison of another.

An undo that is applied records which revisions it started from and which it spared. So the ledger
knows them as bad even where that undo found nothing left to change.
"""

from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.decisions import Decisions, named_in
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.spread import Rulings, Spread
from whowrote.queries.nodes import Judged, Node


class EarlierUndos:
    def __init__(self, ancestry: Ancestry, decisions: Decisions, limit: int) -> None:
        self._ancestry, self._undo_of, self._limit = ancestry, decisions.undo_of, limit
        self._explored: set[str] = set()
        self._followed: set[Judged] = set()
        self._bad: set[str] = set()

    def condemn(self, node: Node) -> bool:
        """Say whether an earlier undo would remove this revision, if it were live."""
        stack = [node] if self._undo_of else []
        while stack:  # only an undo of one of its ancestors can reach it
            if (each := stack.pop()).id not in self._explored:
                self._explored.add(each.id)
                if (undo := self._undo_of.get(each.id)) and undo not in self._followed:
                    self._follow(undo)
                stack += (link.parent for link in self._ancestry.links(each))
        return node.id in self._bad

    def _follow(self, undo: Judged) -> None:
        self._followed.add(undo)
        snapshot, spared = self._ancestry.snapshot, set(named_in(undo.turn, "dismiss"))
        nodes = (snapshot.node(id) for id, latest in self._undo_of.items() if latest is undo)
        # When an undo is itself undone, the values that it restored do not become poison.
        if roots := [node for node in nodes if node and not node.is_remedy]:
            spread = Spread(Poisoning(snapshot, roots), self._limit, Rulings(spared))
            self._bad.update(id for id, each in spread.reached.items() if each.grade == "derived")
