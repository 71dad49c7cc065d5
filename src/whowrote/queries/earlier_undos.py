"""Keeps one undo from bringing back the poison of another.

When two poisons went into one merge, each is a clean input to the other's undo. The first undo
takes the merge out, and brings back all its inputs but its own poison.
"""

from itertools import pairwise

from whowrote.queries.nodes import Judged, Node
from whowrote.queries.plans import REMEDY_TURN
from whowrote.queries.taint import Taint
from whowrote.queries.timelines import Timelines
from whowrote.rules.lazy import lazy


class EarlierUndos:
    def __init__(self, timelines: Timelines, taint: Taint) -> None:
        self._timelines, self._taint = timelines, taint

    def left_deleted(self, deletion: Node) -> bool:
        """Say whether an undo took out the merge that made this deletion, and let that stand."""
        passed_over = any(
            deletion.store in stores and deletion.record not in records and deletion.time < began
            for began, stores, records in self._finished
        )
        if not passed_over or self._is_root(deletion.id):
            return False
        return deletion.judged not in self._still_live

    @lazy
    def _finished(self) -> list[tuple[int, set[str], set[str]]]:
        """When each undo of a bad value began, and where it tried to write."""
        bad, undos = self._taint.bad, set[Judged]()
        for record in {node.record for node in bad.values() if node.key is not None}:
            timeline = self._timelines[record]
            for before, entry in pairwise(timeline.entries):
                node = self._timelines.node(entry) if before.id in bad else None
                if node and node.judged.turn.name == REMEDY_TURN and not self._is_root(entry.id):
                    undos.add(node.judged)
        return [
            (turn.began, {a.store for a in turn.attempts}, {a.record for a in turn.attempts})
            for turn in (judged.turn for judged in undos)
            if turn.body and turn.body.count and not turn.body.error
        ]

    def _is_root(self, id: str) -> bool:
        root = self._taint.root_of(id)
        return root is not None and root.id == id

    @lazy
    def _still_live(self) -> set[Judged]:
        """The turns that the live bad values were made in, or through."""
        bad = self._taint.bad
        records = {node.record for node in bad.values() if node.key is not None}
        held = (bad.get(e.id) for record in records for e in self._timelines[record].live)
        live = [node for node in held if node and node.content]
        return {node.judged for node in (*live, *self._taint.ancestors(live))}
