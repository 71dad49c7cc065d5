"""Finds which statements of a revision carry the poison. Its other statements are safe to copy."""

from collections.abc import Callable, Iterator, Sequence

from whowrote.queries.lineage.families import Deed, TurnGroup
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.nodes import Node
from whowrote.rules.copies import Original, Run, possible_runs
from whowrote.rules.facts import AttemptFact
from whowrote.rules.statements import PlacedSentence, Sentence, Text, text_of
from whowrote.rules.suspicion import Assessment

_FEW = 8  # up to this many writes are quicker to compare one by one than to index
_FEW_STATEMENTS = 100


class Carriers:
    """Remembers the statements that carry the poison in each revision that the walk has reached.

    `parent_of` returns the revision that the walk came from, or None for one that it started at.
    """

    def __init__(self, poisoning: Poisoning, parent_of: Callable[[Node], Node | None]) -> None:
        self._poisoning, self._parent_of = poisoning, parent_of
        self._of: dict[str, Original] = {}
        self._originals: dict[frozenset[Run], Original] = {}
        #: For each `Original`, whether each statement of a long value holds some of it.
        self._is_related: dict[Original, dict[str, bool]] = {}
        self._indexes: dict[TurnGroup, dict[Run, list[Deed[AttemptFact]]]] = {}

    def regrade(self, node: Node, assessment: Assessment | None) -> None:
        """Reset what a revision carries, after its grade has changed.

        A suspect that was graded by its own text carries the statements that made it suspect.
        """
        self._of.pop(node.id, None)
        if assessment is not None and assessment.sentences:
            self._of[node.id] = self._original(assessment.sentences)

    def of(self, node: Node) -> Original:
        """Return the statements that carry the poison in a revision.

        They are worked out on demand, which is when a reader of the revision has written something
        without declaring its parents.
        """
        path: dict[Node, None] = {}
        step: Node | None = node
        while step is not None and step.id not in self._of and step not in path:
            path[step] = None
            step = self._parent_of(step)
        inherited = None if step is None else self._of.get(step.id)
        for each in reversed(path):
            inherited = self._of[each.id] = self._original(self._carried(each, inherited))
        return self._of[node.id]

    def _carried(self, node: Node, inherited: Original | None) -> list[Sentence]:
        poisoning, text = self._poisoning, text_of(node.content)
        whole = poisoning.recogniser.whole
        if inherited is None:  # a root, which carries only what it introduced
            return poisoning.news(node).prose.sentences
        if kept := [*self._kept(whole, text), *self._kept(inherited, text)]:
            return kept
        # A merge has reworded the poison. New statements that share its words are taken to carry
        # it.
        news = poisoning.introduced(node).prose.sentences or text.prose.sentences
        words = whole.text.words | inherited.text.words
        return [each for each in news if not each.words.isdisjoint(words)] or news

    def _kept(self, original: Original, text: Text) -> list[Sentence]:
        """As `original.kept_in(text)`, but a line that many revisions share is tested only once."""
        if len(text.statements) <= _FEW_STATEMENTS:
            return original.kept_in(text)
        is_related = self._is_related.setdefault(original, {})
        for each in [it.sentence for it in text.statements if it.sentence.text not in is_related]:
            is_related[each.text] = bool(original.kept_in(Text([PlacedSentence(each)])))
        related = [each for each in text.statements if is_related[each.sentence.text]]
        # A text of only labels would be read as prose, so one that has prose must keep some.
        return original.kept_in(Text([*related, PlacedSentence(text.sentences[0])]))

    def _original(self, sentences: Sequence[Sentence]) -> Original:
        """Return the `Original` for these statements.

        Revisions that carry the same statements share one object, so the text is searched for only
        once.
        """
        distinct = {sentence.tokens: sentence for sentence in sentences}
        if (key := frozenset(distinct)) not in self._originals:
            text = Text(map(PlacedSentence, distinct.values()))
            self._originals[key] = Original(text, self._poisoning.recogniser.replaced)
        return self._originals[key]

    def similar(self, original: Original, group: TurnGroup) -> list[Deed[AttemptFact]]:
        """Return the group's writes that could be copies, oldest first. Some may not be copies."""
        if len(group.writes) <= _FEW:
            return group.writes
        if group not in self._indexes:
            index = self._indexes[group] = {}
            for write in group.writes:
                for run in possible_runs(text_of(write.item.content)):
                    index.setdefault(run, []).append(write)
        return sorted(set(self._holders(original, group)), key=lambda w: (w.time, w.item.id))

    def _holders(self, original: Original, group: TurnGroup) -> Iterator[Deed[AttemptFact]]:
        index = self._indexes[group]
        for run in original.keys:
            yield from index.get(run, ())
