"""Recognises an undone poison that has been written again."""

from collections.abc import Iterable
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
    def __init__(self, ancestry: Ancestry) -> None:
        self._ancestry, snapshot = ancestry, ancestry.snapshot
        undo_of = dict(list(Decisions(snapshot).undo_of.items())[:MOST_POISONS])
        roots = [node for node in map(snapshot.node, undo_of) if node and not node.is_remedy]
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

    def _of(self, node: Node, new: Sentence) -> Iterable[Relapse]:
        same = self._by_wording.get((node.record, wording_of(new)))
        if same is not None and node.time > same.undo.turn.newest:
            yield Relapse(same.undo.turn.id, new, _is_affirmed(same, node, new))
        alike = {id(each): each for word in new.words for each in self._by_word.get(word, ())}
        for old in alike.values():
            if node.time <= old.undo.turn.newest:
                continue
            shared, words = new.words & old.sentence.words, old.sentence.words
            identifiers = set(filter(is_identifier, old.telling))
            is_most = len(shared) >= max(_RESTATED_WORDS, _RESTATED_SHARE * len(words))
            # A statement that goes on to say much else may be a warning about the poison.
            is_copy = len(new.words) <= 2 * len(words) and old.telling <= new.words
            text = Text([PlacedSentence(new)])
            if is_copy and old.original.is_copied_in(text, list, in_place=False):
                yield Relapse(old.undo.turn.id, new, _is_affirmed(old, node, new))
            elif not identifiers.isdisjoint(shared) or (is_most and not identifiers):
                yield Relapse(old.undo.turn.id, new, False)


def _is_affirmed(old: _Undone, node: Node, new: Sentence) -> bool:
    value = text_of(node.content)
    return affirms(old.sentence, new) and not is_denied_beside(new, value, old.company)
