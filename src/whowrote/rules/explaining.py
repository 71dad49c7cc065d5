"""Chooses which inputs to follow back, from a statement that fits a question.

A statement may be made of several inputs, as a merge is. The ones to follow are those that gave
the words which were asked about, unless a source from outside gave them just as well.
"""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from whowrote.rules.inputs import EXPLAINS, passage_for, rank
from whowrote.rules.statements import Sentence, Text

MOST_FOLLOWED = 3
#: The weight of a step whose only evidence is that the input was in view.
BLIND = 0.5


class InputPart(Struct, gc=False):
    """The words that one input contributed to a statement."""

    position: int  # of the input
    sentence: Sentence  # the statement of the input that is most like it
    words: frozenset[str]
    score: float  # how much of the statement it explains
    weight: float  # the score, averaged with its share of the words that were asked about


def parts_of(
    sentence: Sentence, inputs: Sequence[Text], asked: Mapping[str, float]
) -> list[InputPart]:
    """Return each input's part in a statement, by falling weight.

    `asked` maps each word of the question to its weight.
    """
    focus = {word: asked[word] for word in sorted(sentence.words & asked.keys())}

    def focus_in(words: frozenset[str]) -> float:
        return sum(weight for word, weight in focus.items() if word in words)

    parts = []
    for each in rank([sentence], inputs):
        text = inputs[each.position]
        closest = max(
            text.sentences, key=lambda s: (focus_in(s.words), len(s.words & sentence.words))
        )
        passage = [closest, *passage_for(sentence, text)]
        words = sentence.words & frozenset().union(*(part.words for part in passage))
        weight = (
            (each.score + focus_in(words) / focus_in(words | sentence.words)) / 2
            if focus
            else each.score
        )
        parts.append(InputPart(each.position, closest, words, each.score, weight))
    return sorted(parts, key=lambda part: -part.weight)


def to_follow(
    sentence: Sentence,
    parts: Sequence[InputPart],
    memories: Collection[int],
    declared: Collection[int],
    asked: Collection[str],
) -> list[InputPart]:
    """Return the memories that explain a statement better than any source does.

    Each must supply a word that the ones before it did not.

    `memories` are the positions of the inputs that are revisions, and `declared` those that the
    writer said that it used. All the other parts are sources.
    """
    by_source = max((part.weight for part in parts if part.position not in memories), default=0.0)
    chosen: list[InputPart] = []
    for part in parts:
        is_apt = part.score >= EXPLAINS or sum(word in asked for word in part.words) > 1
        is_new = not any(part.words <= other.words for other in chosen)
        if part.weight > by_source and is_new and (is_apt or part.position in declared):
            chosen.append(part)
    # Once every word that was asked about has an origin, drop the parts that supply none of them.
    given = frozenset().union(*(part.words for part in chosen))
    if (focus := sentence.words.intersection(asked)) and focus <= given:
        chosen = [part for part in chosen if part.words & focus]
    return chosen[:MOST_FOLLOWED]
