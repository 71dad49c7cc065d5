"""Follows the links of `Ancestry` through every generation, to count ancestors and list origins."""

from collections import deque
from collections.abc import Collection, Iterable

from msgspec import Struct

from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.nodes import Node
from whowrote.rules.authorship import is_long

#: A walk lets go of what it has loaded each time that it has passed this many long values.
_LONG_VALUES_HELD = 16


class _Parent(Struct, gc=False):
    id: str
    trace: str
    proved: bool


class _Ancestor(Struct, gc=False):
    """All that is kept of a revision once its links are known. Its value is not kept."""

    author: str | None
    began: int  # when its author's turn began
    parents: list[_Parent]


class Ancestors:
    def __init__(self, ancestry: Ancestry) -> None:
        self._ancestry = ancestry
        self._known: dict[str, _Ancestor] = {}
        self._origins: dict[str, dict[str, int]] = {}

    def nearest(self, nodes: Iterable[Node], limit: int) -> list[Node]:
        """Return up to `limit` revisions that these are derived from, nearest first."""
        queue = deque(nodes)
        visited, found = {node.id for node in queue}, list[Node]()
        while queue and len(found) < limit:
            for link in self._ancestry.links(queue.popleft()):
                if (parent := link.parent).id not in visited and len(found) < limit:
                    visited.add(parent.id)
                    found.append(parent)
                    queue.append(parent)
        return found

    def count(self, nodes: Collection[Node]) -> int:
        """Count the revisions that these may be derived from, whether or not that is proved."""
        self.explore(nodes)
        visited = {node.id for node in nodes}
        stack, snapshot = [*visited], self._ancestry.snapshot
        while stack:
            for parent in self._known[stack.pop()].parents:
                if parent.id not in self._known:
                    self.explore([*filter(None, [snapshot.node(parent.id, parent.trace)])])
                if parent.id in self._known and parent.id not in visited:
                    visited.add(parent.id)
                    stack.append(parent.id)
        return len(visited) - len(nodes)

    def explore(self, level: Collection[Node]) -> None:
        """Find the parents of these revisions, and of all their proved ancestors.

        The traces of each generation are fetched together.
        """
        ancestry, known, long_values = self._ancestry, self._known, 0
        while level := [node for node in level if node.id not in known]:
            if long_values >= _LONG_VALUES_HELD:
                ancestry, long_values = Ancestry(fresh := ancestry.snapshot.fresh()), 0
                fresh.load(node.judged.turn.trace for node in level)
                level = [fresh.node(node.id, node.judged.turn.trace) or node for node in level]
            joins = (join for judged in {node.judged for node in level} for join in judged.joins)
            ancestry.snapshot.fetch([trace for join in joins for _, trace in join.candidates])
            proved: dict[str, Node] = {}
            for node in level:
                parents = []
                for link in ancestry.links(node):
                    parent = link.parent
                    parents.append(_Parent(parent.id, parent.judged.turn.trace, link.proved))
                    if link.proved:
                        proved[parent.id] = parent
                author = node.judged.author if node.attempt is not None else None
                known[node.id] = _Ancestor(author, node.judged.turn.began, parents)
            level = [node for node in proved.values() if node.id not in known]
            long_values += any(is_long(node.content) for node in level)

    def origins(self, start: Node) -> list[str]:
        """Return the turns that wrote a revision or any of its proved ancestors, oldest first.

        Call `explore` first.
        """
        turns: dict[str, int] = {}
        visited, stack = {start.id}, [start.id]
        while stack:
            if (id := stack.pop()) in self._origins:
                turns.update(self._origins[id])
                continue
            ancestor = self._known[id]
            if ancestor.author:
                turns[ancestor.author] = ancestor.began
            for parent in ancestor.parents:
                if parent.proved and parent.id not in visited:
                    visited.add(parent.id)
                    stack.append(parent.id)
        self._origins[start.id] = turns
        return sorted(turns, key=turns.__getitem__)
