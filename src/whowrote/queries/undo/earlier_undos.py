"""Keeps one undo from bringing back the poison of another.

An undo that is applied says, in the sources of its turn, which revisions it started from and which
it spared. So the ledger knows them as bad even where that undo found nothing left to change.
"""

from collections.abc import Sequence

from whowrote.queries.history.timelines import Timelines
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.plans import named_in
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo.applied import undos_by_root
from whowrote.queries.undo.taint import Taint


class EarlierUndos:
    def __init__(
        self, snapshot: Snapshot, timelines: Timelines, roots: Sequence[Node], limit: int
    ) -> None:
        self._snapshot, self._timelines, self._limit = snapshot, timelines, limit
        self._ancestry = Ancestry(snapshot)
        self.of_root = undos_by_root(snapshot, roots)
        self._explored: set[str] = set()
        self._followed: set[Judged] = set()
        self._bad: set[str] = set()

    def condemn(self, node: Node) -> bool:
        """Say whether one of them would take this revision out, if it were live."""
        stack = [node] if self.of_root else []
        while stack:  # only an undo of one of its ancestors can reach it
            if (each := stack.pop()).id not in self._explored:
                self._explored.add(each.id)
                if (undo := self.of_root.get(each.id)) and undo not in self._followed:
                    self._follow(undo)
                stack += (link.parent for link in self._ancestry.links(each))
        return node.id in self._bad

    def _follow(self, undo: Judged) -> None:
        self._followed.add(undo)
        snapshot, spared = self._snapshot, named_in(undo.turn, "spare")
        ids = (id for id in named_in(undo.turn, "undo") if self.of_root.get(id) is undo)
        nodes = filter(None, map(snapshot.node, ids))
        # To take an undo back is not to call the values that it restored poison.
        if roots := [node for node in nodes if not node.is_remedy]:
            spread = Spread(snapshot, roots, self._limit, spared=spared)
            self._bad.update(Taint(snapshot, self._timelines, roots, spread).bad)
