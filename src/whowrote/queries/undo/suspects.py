"""Earlier values that an undo must not restore, though none is derived from its roots."""

from collections.abc import Container, Sequence

from whowrote.evidence.events import Content
from whowrote.queries.history.timelines import Entry, Timelines
from whowrote.queries.nodes import Node
from whowrote.queries.plans import Concern
from whowrote.queries.undo.earlier_undos import EarlierUndos
from whowrote.rules.lineage import visible
from whowrote.rules.phrases import text_of


class Suspects:
    def __init__(
        self,
        timelines: Timelines,
        earlier: EarlierUndos,
        roots: Sequence[Node],
        spared: Container[str],
    ) -> None:
        self._timelines, self._earlier, self.roots, self._spared = timelines, earlier, roots, spared
        self._poison_in = {
            root.record: root for root in roots if root.content and not root.is_remedy
        }

    def concern(self, record: str, entry: Entry) -> Concern | None:
        """An unwatched change to a bad value may be that value, edited, so it is judged as that."""
        if entry.id in self._spared:
            return None
        before = None if entry.trace else self._timelines[record].before(entry.id)
        for node in filter(None, map(self._timelines.node, (entry, before))):
            if self._earlier.condemn(node):
                return "undone-before"
            if (poison := self._poison_in.get(record)) and _has_same_input(node, poison):
                return "same-input"
        return None


def _has_same_input(node: Node, poison: Node) -> bool:
    """Its writer already had the source that the poison quotes or, in one turn, all that it had."""
    if node.attempt is None or poison.attempt is None or node.content is None:
        return False
    known, suspected = _sources_of(node), _sources_of(poison)
    if node.judged is poison.judged and node.judged.turn.id and suspected.keys() <= known.keys():
        began, until = node.attempt.time, poison.attempt.time
        between = (read for read in node.judged.turn.reads if began < read.time < until)
        if all(read.record == node.record for read in between):
            return True
    phrases = text_of(poison.content).phrases
    shared = (content for digest, content in suspected.items() if digest in known)
    return any(not text_of(source).distinctive.isdisjoint(phrases) for source in shared)


def _sources_of(node: Node) -> dict[str, Content]:
    """Return, by digest, the sources that had entered its turn before it."""
    turn, attempt = node.judged.turn, node.attempt
    until = visible(turn, attempt.branch, attempt.time) if attempt else {}
    return {s.content.digest: s.content for s in turn.sources if s.time <= until.get(s.branch, -1)}
