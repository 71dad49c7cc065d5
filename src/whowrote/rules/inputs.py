"""Ranks a writer's inputs by how well they explain its statements. A rank is never proof.

An input's score is the share of a statement's words that it holds, where a word weighs more the
fewer of the inputs hold it. The method needs no model.

Inputs may be the messages of a dialogue, each starting with its speaker, as in "Ana: I have moved".
A statement about Ana is then more likely to come from her message than from the reply that echoes
it. And a message takes part of its meaning from its neighbours, as "Yes, in May" does.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from math import fsum, log

from msgspec import Struct

from whowrote.rules.statements import PASSAGE_SENTENCES, Sentence, Text
from whowrote.rules.words import tokens_of

#: An input that scores less than this is not said to explain a statement.
EXPLAINS = 0.3
#: In a dialogue: what a message counts for if the statement is about another speaker, and what a
#: word counts for if only the message before or after holds it.
_OTHER_SPEAKER, _BEFORE, _AFTER = 0.5, 0.3, 0.15
_SPEAKER = re.compile(r"([^\W\d_][\w .'-]{0,30})(?::\s|\uff1a)").match


class Rank(Struct, gc=False):
    position: int  # of the input, among those that were given
    score: float  # from 0 to 1
    sentence: Sentence  # the statement that it explains best


def rank(sentences: Iterable[Sentence], inputs: Sequence[Text]) -> list[Rank]:
    """Return each input that shares a word with the statements, best first."""
    best: dict[int, Rank] = {}
    speakers, inputs = _speakers(inputs), [text.as_input for text in inputs]
    for sentence in sentences:
        for each in _rank_for(sentence, inputs, speakers):
            if each.position not in best or each.score > best[each.position].score:
                best[each.position] = each
    return sorted(best.values(), key=lambda each: (-each.score, each.position))


def _speakers(inputs: Sequence[Text]) -> dict[int, str]:
    """Map each input's position to its speaker's first name, as in "Ana Ruiz: I have moved".

    The result is empty unless the inputs are the messages of a dialogue.
    """
    if len(inputs) < 3:
        return {}
    found = {
        at: name[0]
        for at, text in enumerate(inputs)
        if text.statements and (label := _SPEAKER(text.statements[0].sentence.text))
        if (name := tokens_of(label[1]))
    }
    # Labels such as "Subject:" and "Note:" are no dialogue. In one, the speakers take turns.
    is_dialogue = any(
        found.get(at + 2) == name != found.get(at + 1, name) for at, name in found.items()
    )
    return found if is_dialogue else {}


def _rank_for(sentence: Sentence, inputs: Sequence[Text], speakers: dict[int, str]) -> list[Rank]:
    shared = {at: held for at, text in enumerate(inputs) if (held := sentence.words & text.words)}
    if not shared:
        return []
    weights = dict.fromkeys(sentence.words, log(1 + len(inputs)))
    if len(shared) > 1:
        holders = Counter(chain.from_iterable(shared.values()))
        weights |= {word: log(1 + len(inputs) / n) for word, n in holders.items() if n > 1}

    def weigh(words: frozenset[str]) -> float:
        return fsum(map(weights.__getitem__, words))

    whole = weigh(sentence.words)
    names, ranks = set(speakers.values()), []
    subject = next(filter(names.__contains__, sentence.tokens), None)
    for at, held in shared.items():
        weight = weigh(held & inputs[at].passages[inputs[at].best_passages(held, weigh)[0]])
        if at in speakers:
            for neighbour, share in (at - 1, _BEFORE), (at + 1, _AFTER):
                if neighbour in speakers and neighbour in shared:
                    weight += share * weigh(shared[neighbour] - held)
            weight *= 1.0 if subject in (None, speakers[at]) else _OTHER_SPEAKER
        ranks.append(Rank(at, min(weight / whole, 1.0), sentence))
    return ranks


def passage_for(sentence: Sentence, text: Text) -> list[Sentence]:
    """Return the fewest neighbouring sentences of a text that hold most of a statement's words."""
    text = text.as_input
    sentences, words = text.sentences, sentence.words
    if len(sentences) == 1:
        return [] if words.isdisjoint(text.words) else sentences[:]
    starts: Sequence[int] = range(len(sentences))
    if len(text.passages) > 1:
        best = text.best_passages(words)
        starts = sorted({at + offset for at in best for offset in range(PASSAGE_SENTENCES)})
    starts = [at for at in starts[: len(sentences)] if not words.isdisjoint(sentences[at].words)]
    spans = (
        sentences[start : start + size]
        for size in range(1, PASSAGE_SENTENCES + 1)
        for start in starts
    )

    def words_held(span: list[Sentence]) -> int:
        return len(frozenset().union(*(words & each.words for each in span)))

    return max(spans, key=words_held, default=[])


def supplied(words: frozenset[str], texts: Iterable[Text]) -> frozenset[str]:
    """Return the most of these words that any one passage of the texts holds."""
    parts = (
        words & text.passages[text.best_passages(words)[0]]
        for text in (each.as_input for each in texts)
        if not words.isdisjoint(text.words)
    )
    return max(parts, key=len, default=frozenset())
