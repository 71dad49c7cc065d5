"""Adds the revisions that a person has included to the poison, without their innocent statements.

A suspect is often a document with one bad line. If all of it became poison, every copy of its
other lines would be taken out too.
"""

from collections.abc import Collection, Sequence

from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.decisions import Decisions
from whowrote.queries.lineage.examiner import Examiner
from whowrote.queries.lineage.poison import Confirmed, Poisoning
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.inputs import supplied
from whowrote.rules.order import NEVER
from whowrote.rules.statements import NOTHING, PlacedSentence, Sentence, Text, text_of
from whowrote.rules.suspicion import Assessment

#: Each round walks the lineage again, so there are only this many.
_ROUNDS = 5


def with_included(poisoning: Poisoning, included: Sequence[Node], limit: int) -> Poisoning:
    """Return the poisoning with the included revisions as further roots to start from.

    If an included revision was not a suspect, all that it introduced is a second poison. But it may
    be a suspect only because of another included revision, so they are added in rounds.
    """
    known = {root.id for root in poisoning.roots}
    if not (added := [*{node.id: node for node in included if node.id not in known}.values()]):
        return poisoning
    confirmed: dict[str, Confirmed] = {}

    def without(pending: Collection[Node]) -> Poisoning:
        ids = {node.id for node in pending}
        roots = [*poisoning.roots, *(node for node in added if node.id not in ids)]
        return Poisoning(poisoning.snapshot, roots, poisoning.subject, dict(confirmed))

    can_walk = (poisoning.roots or poisoning.subject) and not poisoning.is_take_back
    pending = sorted(added, key=lambda node: node.order) if can_walk else []
    for round in range(_ROUNDS):
        if not pending:
            break
        spread = Spread(without(pending) if round else poisoning, limit)
        spread.follow_suspects()
        suspects = _Confirmer(spread)
        confirmed |= {node.id: found for node in pending if (found := suspects.confirm(node))}
        unsettled = [
            node
            for node in pending
            if node.id not in confirmed and not suspects.only_kept_the_poison(node)
        ]
        # If none was settled, the oldest is a second poison, and the rest may have come from it.
        pending = unsettled if len(unsettled) < len(pending) else unsettled[1:]
    return without(())


def first_written(snapshot: Snapshot, node: Node) -> Node:
    """Return the original of a value that an undo restored, or else the revision itself.

    Including the restored copy instead would reverse that undo, and bring its poison back.
    """
    ancestry = Ancestry(snapshot)
    while restored := [link.parent for link in ancestry.links(node) if link.basis == "restore"]:
        node = restored[0]
    return node


def included_before(
    snapshot: Snapshot, starts: Sequence[Node], decisions: Decisions | None = None
) -> list[Node]:
    """Return the revisions that reviews and earlier undos of these roots added to the poison."""
    ids = {node.id for node in starts}
    decisions = decisions or Decisions(snapshot, ids)
    undos = (each for each in decisions.about(ids, "undo") if ids <= {*each.subjects})
    others = dict.fromkeys(id for each in undos for id in each.subjects if id not in ids)
    reviewed = (id for id, act in decisions.reviewed(ids).items() if act.action == "include")
    found = [node for node in map(snapshot.node, others) if node]
    return found + [first_written(snapshot, node) for node in map(snapshot.node, reviewed) if node]


class _Confirmer:
    def __init__(self, spread: Spread) -> None:
        self._spread, self._poisoning = spread, spread.poisoning
        self._examiner = Examiner(spread.poisoning)
        #: For each statement that made a revision suspect, the first assessment that named it.
        self._first: dict[tuple[str, ...], Assessment] = {}
        self._writers: dict[tuple[str, ...], Node] = {}
        for each in spread.graded("likely", "possible"):
            if each.assessment is not None:
                for sentence in each.assessment.sentences:
                    self._first.setdefault(sentence.tokens, each.assessment)
                    self._writers.setdefault(sentence.tokens, each.node)

    def confirm(self, node: Node) -> Confirmed | None:
        poisoning, sentences = self._poisoning, text_of(node.content).sentences
        if self.only_kept_the_poison(node):
            return None  # the kept poison goes anyway, so the person means the added statements
        spellings = poisoning.recogniser.whole.text.prose.spellings
        wrapped = poisoning.weighed.wrapped_in(text_of(node.content))
        if repeats := [
            e
            for e in sentences
            if e in wrapped or e.tokens in spellings or poisoning.run_in(_text([e]))
        ]:
            return Confirmed(_text(repeats), is_new_wording=False)
        if node.is_edit:  # a remedy's edit holds statements of many writers
            returned = text_of(node.content).without(poisoning.text_before(node)).sentences
            doubted = [each for each in returned if each.tokens in self._first]
            is_clear = len({id(self._first[each.tokens]) for each in doubted}) == 1
            return Confirmed(_text(doubted) if is_clear else NOTHING, is_new_wording=False)
        if poisoning.recogniser.poison.is_blind:  # nothing shows which statement was suspect
            text = text_of(node.content).prose
            is_clear = len(text.sentences) == 1 and not self._has_users_words(node, text)
            return Confirmed(text if is_clear else NOTHING, is_new_wording=True)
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
        text = _text(doubted) if is_clear else NOTHING
        writers = [self._writers.get(each.tokens, node) for each in doubted]
        return Confirmed(text, not any(self._has_users_words(each, text) for each in writers))

    def only_kept_the_poison(self, node: Node) -> bool:
        before = self._poisoning.previous(node)
        grades = (self._spread.reached.get(each.id) for each in (node, before) if each)
        is_kept = before is not None and all(each and each.grade == "derived" for each in grades)
        return is_kept and bool(self._poisoning.introduced(node).statements)

    def _has_users_words(self, node: Node, text: Text) -> bool:
        """Say whether a text has several words from the writer's own innocent sources.

        Treating such a statement as poison would make the user's own words suspect too.
        """
        if (attempt := node.attempt) is None:
            return False
        sources = self._poisoning.innocent_sources(node.judged, attempt.branch, attempt.time, NEVER)
        return len(supplied(text.words, (text_of(each.content) for each in sources))) > 1


def _text(sentences: list[Sentence]) -> Text:
    return Text(map(PlacedSentence, sentences))
