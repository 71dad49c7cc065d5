"""Lists the values that may be about an erasure's subject, and need a person's decision."""

from collections.abc import Container, Iterable

from whowrote.queries.history.timelines import TimelineEntry, digest_of
from whowrote.queries.lineage.examiner import Examiner
from whowrote.queries.lineage.spread import Rulings, Spread
from whowrote.queries.nodes import Node
from whowrote.queries.undo.reviews import Reviews
from whowrote.queries.undo.sweep import Sweep
from whowrote.rules.suspicion import Assessment

_NO_LIMIT = 1 << 62
_REMEMBERED = Assessment(
    "likely", "It repeated the subject's words, before those were erased.", 1.0
)


class Doubts(Reviews):
    """The suspects of an erasure. Replaced values are listed too, as the ledger still holds them.

    `older` holds values with no recorded writer, and `remembered` the ids that an earlier run
    found. `scrubbed` holds the records whose unrecorded values the erasure takes out of the ledger.
    """

    def __init__(
        self,
        spread: Spread,
        rulings: Rulings,
        taken: Container[str],
        older: Iterable[Node],
        remembered: Iterable[str],
        scrubbed: Container[str],
    ) -> None:
        super().__init__(spread, dict(rulings.dismissed))
        poisoning, snapshot = spread.poisoning, spread.poisoning.snapshot
        self._taken = taken
        self.dismissed_ids = set(rulings.dismissed)
        #: Values that repeat the subject's words, and that their own writer's sources explain.
        self.others_own: dict[str, Node] = {}
        #: The erasure's own edits that have kept no suspect statement.
        self.cleared_edits: list[str] = []
        for node in older:
            if node.id not in taken and (entry := self.live_entry(node)):
                self.add(node, entry, "read-by-them")
        for node in filter(None, map(snapshot.node, remembered)):
            if node.id not in taken and (
                self.live_entry(node) or (node.content and node.content.json)
            ):
                self.add(node, _entry_of(node), "same-text", _REMEMBERED)
        self.add_suspects(taken)
        for each in spread.graded("likely"):
            if each.node.id not in taken and each.node.content:
                self.add(each.node, _entry_of(each.node), "likely", each.assessment)
        sweep, examiner = Sweep(poisoning, _NO_LIMIT), Examiner(poisoning)
        self.swept = sweep.turns
        spread.hold_sessions_of(sweep.turns)
        for hit in sweep.hits(taken):
            node, attempt = hit.node, hit.node.attempt
            if attempt is None:
                if node.record not in scrubbed or self.live_entry(node):
                    self.add_hit(hit, _entry_of(node))
            elif examiner.has_own(node.judged, attempt.branch, attempt.time, hit.sentence):
                self.others_own[node.id] = node
            elif poisoning.subject is not None and node.time < poisoning.since:
                self.dismissed_ids.add(node.id)  # it is older than all that the subject said
            else:
                self.add_hit(hit, _entry_of(node))

    def add_written_since(self, erased: int, taken: Container[str]) -> None:
        """List the `possible` suspects written after an earlier erasure, even if since replaced.

        They cannot be cleared, because the erased text is no longer there to compare with.
        """
        for each in self._spread.graded("possible"):
            node = each.node
            if node.time > erased and node.id not in taken and node.content and node.content.json:
                self.add(node, _entry_of(node), "possible", each.assessment)

    @property
    def to_remember(self) -> list[str]:
        """The ids of the values that match the subject's text, or whose suspect statements stay.

        They must be recorded, as the next run cannot find them once that text is erased.
        """
        matches = (each for each in self.open if each.concern in ("same-text", "likely"))
        writers = (id for id in self._kept if id in self._taken)
        return [*dict.fromkeys([*(each.current.revision for each in matches), *writers])]

    @property
    def cleared_ids(self) -> list[str]:
        cleared = (each.node.id for each in self._spread.graded("cleared"))
        return [
            id
            for id in (*cleared, *self.others_own, *self.cleared_edits)
            if id not in self._dismissals
        ]


def _entry_of(node: Node) -> TimelineEntry:
    trace = node.judged.turn.trace if node.attempt else None
    return TimelineEntry(node.id, trace, node.time, digest_of(node), True)
