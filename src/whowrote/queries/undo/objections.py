"""Finds earlier values that an undo must not restore, though none is derived from the poison."""

from collections.abc import Collection, Container

from whowrote.evidence.events import Content
from whowrote.queries.history.timelines import TimelineEntry
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.trust import Trusts
from whowrote.queries.nodes import Node
from whowrote.queries.undo.earlier_undos import EarlierUndos
from whowrote.queries.undo_results import Concern
from whowrote.rules.copies import original_of
from whowrote.rules.statements import text_of
from whowrote.rules.view import visible


def inputs_of_merges(ancestry: Ancestry, roots: Collection[Node]) -> dict[str, Node]:
    """Return the parents of each revision to undo that merges or rewrites other revisions."""
    found = {}
    for root in roots:
        links = [link for link in ancestry.links(root) if link.basis != "restore"]
        if len(links) > 1 or any(link.basis != "text" for link in links):
            found.update({link.parent.id: link.parent for link in links})
    return found


class Objections:
    """Finds reasons not to restore a value.

    `wanted` holds the values that the user has asked to have back regardless.
    """

    def __init__(self, poisoning: Poisoning, earlier: EarlierUndos, wanted: Container[str]) -> None:
        self._timelines, self._ancestry = poisoning.timelines, poisoning.ancestry
        self._earlier, self._wanted, self._trusts = earlier, wanted, Trusts(self._ancestry)
        roots = [root for root in poisoning.roots if root.content and not root.is_remedy]
        self._poison_in = {root.record: root for root in roots}
        self._merged = inputs_of_merges(self._ancestry, roots)

    def is_untrusted_input(self, entry: TimelineEntry) -> bool:
        """Say whether a value went into a merge being undone, and came from an untrusted source.

        The user found that merge wrong, and this input may be the cause.
        """
        if entry.id in self._wanted or (node := self._merged.get(entry.id)) is None:
            return False
        return self._trusts.of(node).trust == "untrusted"

    def to(self, record: str, entry: TimelineEntry) -> Concern | None:
        """Return the reason not to restore a value, or None.

        An unwatched change may be an edit of the bad value before it, so that value is judged too.
        """
        if entry.id in self._wanted:
            return None
        before = None if entry.trace else self._timelines[record].before(entry.id)
        for node in filter(None, map(self._timelines.node, (entry, before))):
            if self._earlier.condemn(node):
                return "undone-before"
            if (poison := self._poison_in.get(record)) and _has_same_input(node, poison):
                return "same-input"
        return "untrusted-input" if self.is_untrusted_input(entry) else None


def _has_same_input(node: Node, poison: Node) -> bool:
    """Say whether an earlier revision was written from the same input as the poison.

    It was if its writer had the source that the poison quotes, or if both are from one turn that
    took in nothing new between them.
    """
    if node.attempt is None or poison.attempt is None or node.content is None:
        return False
    known, suspected = _sources_of(node), _sources_of(poison)
    if node.judged is poison.judged and node.judged.turn.id and suspected.keys() <= known.keys():
        began, until = node.attempt.time, poison.attempt.time
        between = (read for read in node.judged.turn.reads if began < read.time < until)
        if all(read.record == node.record for read in between):
            return True
    text = text_of(poison.content)
    shared = (content for digest, content in suspected.items() if digest in known)
    return any(original_of(text_of(source)).kept_in(text) for source in shared)


def _sources_of(node: Node) -> dict[str, Content]:
    """Return, by digest, the sources that a revision's turn had in view when it wrote it."""
    turn, attempt = node.judged.turn, node.attempt
    until = visible(turn, attempt.branch, attempt.time) if attempt else {}
    return {s.content.digest: s.content for s in turn.sources if s.time <= until.get(s.branch, -1)}
