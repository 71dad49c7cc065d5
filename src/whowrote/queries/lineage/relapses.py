"""Recognises an undone poison that has been written again."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.decisions import Decisions
from whowrote.queries.lineage.inputs import new_statements
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.nodes import Judged, Node
from whowrote.rules.affirming import affirms, is_denied_beside
from whowrote.rules.authorship import Wording, wording_of
from whowrote.rules.copies import Original, Run
from whowrote.rules.statements import PlacedSentence, Sentence, Text, text_of
from whowrote.rules.words import is_identifier

#: At most this many of the latest undone revisions are looked for.
MOST_POISONS = 2000
#: A statement restates a poison if it has this share of its words, and at least this many.
_RESTATED_SHARE, _RESTATED_WORDS = 0.6, 4
_FEW_WORDS = 2


class Relapse(NamedTuple):
    undo: str  # the id of its turn
    sentence: Sentence
    is_proved: bool  # it is a copy that nothing denies. Otherwise it only resembles the poison


class _Undone(NamedTuple):
    undo: Judged
    record: str
    sentence: Sentence
    original: Original
    telling: frozenset[str]  # its words that the statements which it replaced did not have
    company: frozenset[Run]  # the other statements and labels of its value


class Relapses:
    """Knows the undone poisons, apart from the revisions in `ignored`."""

    def __init__(self, ancestry: Ancestry, ignored: Container[str] = ()) -> None:
        self._ancestry, snapshot = ancestry, ancestry.snapshot
        undo_of = dict(list(Decisions(snapshot).undo_of.items())[:MOST_POISONS])
        nodes = (snapshot.node(id) for id in undo_of if id not in ignored)
        roots = [node for node in nodes if node and not node.is_remedy]
        poisoning = Poisoning(snapshot, roots)
        self._by_word: dict[str, list[_Undone]] = {}
        self._by_wording: dict[tuple[str, Wording], _Undone] = {}
        for root in roots:
            before = poisoning.text_before(root)
            company = text_of(root.content).spellings | text_of(root.content).label_spellings
            said = poisoning.news(root).prose.sentences
            # Short statements are left out, as a heading or a greeting may well be written again.
            telling_ones = [each for each in said if each.figures or len(each.words) > _FEW_WORDS]
            for sentence in telling_ones or said:
                original = Original(Text([PlacedSentence(sentence)]), before)
                telling = sentence.words - before.words
                undone = _Undone(
                    undo_of[root.id], root.record, sentence, original, telling, company
                )
                self._by_wording[root.record, wording_of(sentence)] = undone
                for word in telling:
                    self._by_word.setdefault(word, []).append(undone)

    def find(self, node: Node) -> Relapse | None:
        """Return the surest relapse among a revision's new statements."""
        if not self._by_wording or node.is_remedy:
            return None
        news = new_statements(self._ancestry, node)
        found = (each for sentence in news for each in self._of(node, sentence))
        return max(found, key=lambda each: each.is_proved, default=None)

    def resembles_a_poison(self, sentence: Sentence) -> bool:
        """Say whether a statement is like an undone poison, whenever it was written."""
        return any(
            _is_copy(old, sentence) or _restates(old, sentence) for old in self._near(sentence)
        )

    def _near(self, new: Sentence) -> Iterable[_Undone]:
        return {
            id(each): each for word in new.words for each in self._by_word.get(word, ())
        }.values()

    def _of(self, node: Node, new: Sentence) -> Iterable[Relapse]:
        same = self._by_wording.get((node.record, wording_of(new)))
        if same is not None and node.time > same.undo.turn.newest:
            yield Relapse(same.undo.turn.id, new, _is_affirmed(same, node, new))
        for old in self._near(new):
            if node.time <= old.undo.turn.newest:
                continue
            if _is_copy(old, new):
                yield Relapse(old.undo.turn.id, new, _is_affirmed(old, node, new))
            elif _restates(old, new):
                yield Relapse(old.undo.turn.id, new, False)


def _is_copy(old: _Undone, new: Sentence) -> bool:
    # A statement that goes on to say much else may be a warning about the poison.
    may_be = len(new.words) <= 2 * len(old.sentence.words) and old.telling <= new.words
    return may_be and old.original.is_copied_in(Text([PlacedSentence(new)]), list, in_place=False)


def _restates(old: _Undone, new: Sentence) -> bool:
    words = old.sentence.words
    if identifiers := set(filter(is_identifier, old.telling)):
        return not identifiers.isdisjoint(new.words & words)
    return len(new.words & words) >= max(_RESTATED_WORDS, _RESTATED_SHARE * len(words))


def _is_affirmed(old: _Undone, node: Node, new: Sentence) -> bool:
    value = text_of(node.content)
    return affirms(old.sentence, new) and not is_denied_beside(new, value, old.company)
