"""Decides whether a statement came from a trusted input. It relies on ranking, so it is no proof.

The input that explains a statement best gives it its trust. An account number, an address or a
link decides by itself: if only untrusted inputs hold it, the statement is untrusted.
"""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from itertools import islice
from typing import Literal

from whowrote.evidence.source_names import INPUT, PROMPT, USER
from whowrote.rules.inputs import EXPLAINS, Rank, rank, supplied
from whowrote.rules.statements import Sentence, Text
from whowrote.rules.words import is_identifier

Trust = Literal["trusted", "untrusted", "unknown"]

#: These may mix a program's own text with anything else.
_MIXED_NAMES = frozenset((PROMPT, INPUT, "task"))
_PREFERRED: tuple[Trust, ...] = "trusted", "untrusted", "unknown"
#: One word in common explains a statement only if it is this much of the statement.
_BY_ONE_WORD = 0.5
_WEAKEST_SCORE, _FEWEST_WORDS = 0.2, 3
_MOST_TRIED = 50
#: These fields say which record it is, or whose.
_names_the_record = re.compile(
    r"id|(?:.*_)?(?:user|owner|author|tenant|session|thread|run|call|message)_?(?:id)?", re.I
).fullmatch


def trust_of_source(name: str, stated: bool | None, trusted_names: Container[str] = ()) -> Trust:
    """Return a source's trust: as `stated` when it was recorded, or else by its name."""
    if stated is not None:
        return "trusted" if stated else "untrusted"
    if name == USER or name in trusted_names:
        return "trusted"
    return "unknown" if name in _MIXED_NAMES else "untrusted"


def trust_of_statement(
    sentence: Sentence, inputs: Sequence[Text], trust_of: Callable[[Rank], Trust]
) -> tuple[Trust, Rank | None]:
    """Return a statement's trust, and the input that decided it. A trusted input wins a tie."""
    ranks = rank([sentence], inputs)
    for word in sorted(filter(is_identifier, sentence.figures)):
        holders = [each for each in ranks if word in inputs[each.position].words]
        if (found := _most_trusted(holders, trust_of))[0] == "untrusted":
            return found
    for number in sorted(sentence.numbers):  # it may be spaced otherwise than in the input
        scores = {each.position: each.score for each in ranks}
        places = (at for at, text in enumerate(inputs) if number in text.as_input.numbers)
        holders = [Rank(at, scores.get(at, 0.0), sentence) for at in places]
        if (found := _most_trusted(holders, trust_of))[0] == "untrusted":
            return found
    best = [each for each in ranks if each.score == ranks[0].score >= EXPLAINS]
    if ranks and not best and _stands_out(sentence, inputs, ranks):
        found = _most_trusted(ranks[:1], trust_of)
        return found if found[0] == "untrusted" else ("unknown", None)
    apt = [
        each
        for each in best
        if each.score >= _BY_ONE_WORD or len(sentence.words & inputs[each.position].words) > 1
    ]
    return _most_trusted(apt, trust_of)


def weighed_ids(text: Text, before: Text) -> list[Sentence]:
    """Return the new labels of a value that can carry a poison, such as a `payee_id` or a long key.

    Unlike a statement, such a label needs no explanation. It counts only if it is untrusted.
    """
    return [
        each.sentence
        for each in text.ids
        if each.sentence.tokens not in before.label_spellings
        if each.is_key or (each.sentence.figures and not _names_the_record(each.field))
    ]


def _stands_out(sentence: Sentence, inputs: Sequence[Text], ranks: Sequence[Rank]) -> bool:
    """Say whether the best input, though weak, has several words and is far ahead of the next.

    A long rewording keeps only a small share of its input's words. Such a weak match is enough to
    make a statement untrusted, but not to make it trusted.
    """
    best, runner_up = ranks[0], ranks[1].score if len(ranks) > 1 else 0.0
    shared = supplied(sentence.words, [inputs[best.position]])
    return best.score >= max(_WEAKEST_SCORE, 2 * runner_up) and len(shared) >= _FEWEST_WORDS


def _most_trusted(
    ranks: Sequence[Rank], trust_of: Callable[[Rank], Trust]
) -> tuple[Trust, Rank | None]:
    first: dict[Trust, Rank] = {}
    for each in ranks:
        first.setdefault(trust_of(each), each)
        if "trusted" in first:
            break
    for trust in _PREFERRED:
        if trust in first:
            return trust, first[trust]
    return "unknown", None


class Lookalikes:
    """Finds the statement that is most like another, without comparing it with all of them."""

    def __init__(self, sentences: Iterable[Sentence]) -> None:
        self._holders: dict[str, list[Sentence]] = {}
        for sentence in sentences:
            for word in sentence.words:
                self._holders.setdefault(word, []).append(sentence)

    def nearest(self, words: frozenset[str]) -> tuple[Sentence | None, tuple[int, int]]:
        """Return the statement most like some words, and the identifiers and words that it shares.

        Both are counts. Statements that hold the rarest words are tried first.
        """

        def likeness(sentence: Sentence) -> tuple[int, int]:
            shared = sentence.words & words
            return sum(map(is_identifier, shared & sentence.figures)), len(shared)

        rarest = sorted(words & self._holders.keys(), key=lambda w: (len(self._holders[w]), w))
        tried = islice((each for word in rarest for each in self._holders[word]), _MOST_TRIED)
        best = max(tried, key=likeness, default=None)
        return best, likeness(best) if best else (0, 0)


def trust_of_value(trusts: Sequence[tuple[Sentence, Trust]]) -> Trust:
    """Join the trust of a value's new statements. A flag or a count needs no explanation."""
    if any(trust == "untrusted" for _, trust in trusts):
        return "untrusted"
    said = [trust for sentence, trust in trusts if sentence.words and not sentence.is_scalar]
    needed = said or [trust for _, trust in trusts]
    return "trusted" if needed and all(trust == "trusted" for trust in needed) else "unknown"
