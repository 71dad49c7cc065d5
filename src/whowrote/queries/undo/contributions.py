"""Sorts what each bad revision did to its record into what must go and what may stay.

| The revision                               | What goes                                          |
|--------------------------------------------|----------------------------------------------------|
| Is a root, which the undo starts from      | Its whole edit                                     |
| Is a suspect that a person has included    | The statements that made it suspect                |
| Brought the poison in, or is a merge       | All it added that its own sources do not explain   |
| Is a rename of a value that holds it       | Nothing; the edits under its old name are sorted   |
| Only kept the poison from the value before | Nothing; with `likely`, its `likely` statements    |
"""

from msgspec import Struct

from whowrote.queries.lineage.examiner import Examiner
from whowrote.queries.lineage.renames import renamed_from
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Node
from whowrote.rules.authorship import Wording, changes, data_of, wording_of
from whowrote.rules.statements import PlacedSentence, Sentence
from whowrote.rules.suspicion import Assessment


class Contribution(Struct, gc=False):
    node: Node
    before: Node | None
    is_whole: bool  # the whole edit is reverted, so what it removed comes back
    added: list[Sentence]
    removed: list[Sentence]
    bad: set[Wording]  # the added statements that must be removed


class Contributions:
    def __init__(self, spread: Spread, *, likely: bool) -> None:
        self._spread, self._poisoning, self._likely = spread, spread.poisoning, likely
        self._examiner = Examiner(spread.poisoning)
        self._roots = {root.id for root in spread.poisoning.roots}
        self._known: dict[str, Contribution] = {}
        self._assessed: dict[tuple[str, Wording], Assessment] = {}

    def of(self, node: Node, *, is_whole: bool = False) -> Contribution:
        if node.id not in self._known:
            self._known[node.id] = self._sort(node, is_whole or node.id in self._roots)
        return self._known[node.id]

    def _sort(self, node: Node, is_whole: bool) -> Contribution:
        if (inherited := self._poisoning.inherited.get(node.id)) is not None:
            bad = {*map(wording_of, inherited.sentences)}
            return Contribution(node, None, False, inherited.sentences, [], bad)
        origin = None if is_whole else renamed_from(self._poisoning.ancestry, node)
        is_moved = origin is not None and origin.id in self._spread.reached
        before = origin if is_moved else self._poisoning.previous(node)
        went, came = changes(data_of(before.content) if before else None, data_of(node.content))
        added, removed = _only_in(came, went), _only_in(went, came)
        found = Contribution(node, before, is_whole, added, removed, set())
        if confirmed := {*map(wording_of, self._poisoning.confirmed_in(node))}:
            # If the revision only kept these statements, or an undo put them back, then they
            # replaced nothing that should return.
            if node.is_remedy or not confirmed <= {*map(wording_of, added)}:
                return Contribution(
                    node, None, False, self._poisoning.confirmed_in(node), [], confirmed
                )
            found.is_whole, found.bad = confirmed == {*map(wording_of, added)}, confirmed
        elif is_whole:
            found.bad = {*map(wording_of, added)}
        elif node.is_edit:
            found.added = []  # another undo put these back
        elif added and not self._poisoning.is_take_back:
            found.bad = {*map(wording_of, self._bad_among(node, added))}
        return found

    def _bad_among(self, node: Node, added: list[Sentence]) -> list[Sentence]:
        copies = self._copies_among(node, added)
        if copies or _is_merge(node) or not self._kept_the_poison(node, added):
            return [each for each in added if each in copies or not self._is_explained(node, each)]
        return [e for e in added if self._likely and self.assess(node, e).suspicion == "likely"]

    def _copies_among(self, node: Node, added: list[Sentence]) -> list[Sentence]:
        originals = self._poisoning.recogniser.whole, self._spread.carried_into(node)
        return [
            sentence
            for sentence in added
            if any(self._examiner.is_copy(node, sentence, original) for original in originals)
        ]

    def _kept_the_poison(self, node: Node, added: list[Sentence]) -> bool:
        """Say whether a revision is bad because it kept poison that its record already held."""
        before = self._poisoning.previous(node)
        if before is None or before.id not in self._spread.reached:
            return False
        carried = self._spread.carried_by(node).text.spellings
        return not carried <= {sentence.tokens for sentence in added}

    def _is_explained(self, node: Node, sentence: Sentence) -> bool:
        return self.assess(node, sentence).suspicion == "cleared"

    def assess(self, node: Node, sentence: Sentence) -> Assessment:
        """Say how suspect one statement is, by the sources that its own writer had."""
        if (key := (node.id, wording_of(sentence))) not in self._assessed:
            self._assessed[key] = self._examiner.assess_statement(node, sentence)
        return self._assessed[key]

    def assess_opaque(self, node: Node, present: object) -> Assessment | None:
        """Say how suspect the opaque parts are that a revision added and a value has kept."""
        return self._examiner.assess_opaque(node, present)


def is_known(node: Node | None) -> bool:
    """Say whether a revision's value is in the ledger. Having no value counts as known."""
    return node is None or node.content is None or node.content.json is not None


def _only_in(statements: list[PlacedSentence], others: list[PlacedSentence]) -> list[Sentence]:
    known = {wording_of(each.sentence) for each in others}
    said = (each.sentence for each in statements if not each.is_label)
    return [sentence for sentence in said if wording_of(sentence) not in known]


def _is_merge(node: Node) -> bool:
    """Say whether a revision merges other records.

    What a merge adds can all be removed, because the undo restores those records separately.
    """
    intent = node.attempt and node.attempt.intent
    deletes = any(attempt.operation == "delete" for attempt in node.judged.turn.attempts)
    return deletes or bool(intent and intent.compaction)
