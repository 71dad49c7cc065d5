"""Ranks a writer's inputs by how well they explain its statements. A rank is never proof.

An input's score is the share of a statement's words that it holds, where a word weighs more the
fewer of the inputs hold it. The method needs no model.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import log

from msgspec import Struct

from whowrote.rules.statements import PASSAGE_SENTENCES, Sentence, Text

#: An input that scores less than this is not said to explain a statement.
EXPLAINS = 0.3


class Rank(Struct, gc=False):
    position: int  # of the input, among those that were given
    score: float  # from 0 to 1
    sentence: Sentence  # the statement that it explains best


def rank(sentences: Iterable[Sentence], inputs: Sequence[Text]) -> list[Rank]:
    """Return each input that shares a word with the statements, best first."""
    best: dict[int, Rank] = {}
    for sentence in sentences:
        for each in _rank_for(sentence, inputs):
            if each.position not in best or each.score > best[each.position].score:
                best[each.position] = each
    return sorted(best.values(), key=lambda each: (-each.score, each.position))


def _rank_for(sentence: Sentence, inputs: Sequence[Text]) -> list[Rank]:
    shared = {at: held for at, text in enumerate(inputs) if (held := sentence.words & text.words)}
    holders = Counter(word for held in shared.values() for word in held)
    weights = {word: log(1 + len(inputs) / max(holders[word], 1)) for word in sentence.words}
    whole = sum(sorted(weights.values()))
    ranks = []
    for at, held in shared.items():
        parts = (held & passage for passage in inputs[at].passages)
        weight = max(sum(sorted(weights[word] for word in part)) for part in parts)
        ranks.append(Rank(at, weight / whole, sentence))
    return ranks


def passage_for(sentence: Sentence, text: Text) -> list[Sentence]:
    """Return the fewest neighbouring sentences of a text that hold most of a statement's words."""
    held = [sentence.words & each.words for each in text.sentences]
    spans = (
        (start, start + size)
        for size in range(1, PASSAGE_SENTENCES + 1)
        for start in range(len(held) - size + 1)
        if held[start]
    )
    start, end = max(
        spans, key=lambda span: len(frozenset().union(*held[slice(*span)])), default=(0, 0)
    )
    return text.sentences[start:end]


def supplied(words: frozenset[str], texts: Iterable[Text]) -> frozenset[str]:
    """Return the most of these words that any one passage of the texts holds."""
    parts = (
        words & passage
        for text in texts
        if not words.isdisjoint(text.words)
        for passage in text.passages
    )
    return max(parts, key=len, default=frozenset())
