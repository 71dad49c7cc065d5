"""Adds the revisions that a person has included to the poison, without their innocent statements.

A suspect is often a document with one bad line. If all of it became poison, every copy of its
other lines would be taken out too.
"""

from collections.abc import Sequence

from whowrote.queries.lineage.examiner import Examiner
from whowrote.queries.lineage.poison import Confirmed, Poisoning
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Node
from whowrote.rules.statements import NOTHING, Sentence, Statement, Text, text_of
from whowrote.rules.suspicion import Assessment


def with_included(poisoning: Poisoning, included: Sequence[Node], limit: int) -> Poisoning:
    """An included revision that was no suspect is a second poison, with all that it introduced."""
    known = {root.id for root in poisoning.roots}
    if not (added := [*{node.id: node for node in included if node.id not in known}.values()]):
        return poisoning
    confirmed: dict[str, Confirmed] = {}
    if (poisoning.roots or poisoning.subject) and not poisoning.is_take_back:
        spread = Spread(poisoning, limit)
        spread.follow_suspects()
        suspects = _Suspects(spread)
        confirmed = {node.id: found for node in added if (found := suspects.confirm(node))}
    return Poisoning(poisoning.snapshot, [*poisoning.roots, *added], poisoning.subject, confirmed)


class _Suspects:
    def __init__(self, spread: Spread) -> None:
        self._spread, self._poisoning = spread, spread.poisoning
        self._examiner = Examiner(spread.poisoning)
        #: For each statement that made a revision suspect, the first assessment that named it.
        self._first: dict[tuple[str, ...], Assessment] = {}
        for each in spread.graded("likely", "possible"):
            if each.assessment is not None:
                for sentence in each.assessment.sentences:
                    self._first.setdefault(sentence.tokens, each.assessment)

    def confirm(self, node: Node) -> Confirmed | None:
        poisoning, sentences = self._poisoning, text_of(node.content).sentences
        if repeats := [each for each in sentences if poisoning.run_in(_text([each]))]:
            return Confirmed(_text(repeats), is_new_wording=False)
        reached = self._spread.reached.get(node.id)
        if reached is None or reached.grade not in ("likely", "possible"):
            return None
        own = self._examiner.assess(node, poisoning.since, None)
        causes = {each.tokens: own for each in own.sentences} | self._first
        doubted = [each for each in sentences if each.tokens in causes]
        if likely := [each for each in doubted if causes[each.tokens].suspicion == "likely"]:
            return Confirmed(_text(likely), is_new_wording=False)
        # If its doubtful statements had different writers, nothing says which the person meant.
        is_clear = len({id(causes[each.tokens]) for each in doubted}) == 1
        return Confirmed(_text(doubted) if is_clear else NOTHING, is_new_wording=True)


def _text(sentences: list[Sentence]) -> Text:
    return Text(map(Statement, sentences))
