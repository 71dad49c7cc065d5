"""How well a statement fits a loosely worded question, such as a customer's complaint.

A statement scores for each of the question's words that it holds, and a rare word scores more. It
needs no model: the weights come from how many texts in the ledger hold each word.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from math import log
from operator import eq
from typing import NamedTuple

from msgspec import Struct

from whowrote.rules.accents import unaccented
from whowrote.rules.statements import Sentence
from whowrote.rules.words import is_identifier, stem, tokens_of, words_of

#: At most this many words of a question are looked up: identifiers first, then the longest.
MOST_WORDS = 24
#: The share of the question's weight that a strong match needs, with several words and with one.
FITS, FITS_ALONE = 0.2, 0.5
#: Words that start with the same letters, such as "painter" and "painting", count in part.
_KIN_LETTERS, _KIN_SHARE = 4, 0.6
#: The weight given to words of the question that appear elsewhere in a statement's turn.
_CONTEXT_SHARE = 0.3
#: The penalty on long statements (BM25's `b`), and the number of words in a usual statement.
_LENGTH_PENALTY, _USUAL_WORDS = 0.2, 8
#: A word that no text holds is probably just the asker's way to put it, so it weighs less.
_UNKNOWN_SHARE = 0.5
#: Assume this many extra texts without the words. Otherwise no word is rare in a small ledger.
_UNSEEN_TEXTS = 100
#: The cap on a word's weight, which is that of a word in one text of a thousand. It stops one odd
#: word from outweighing several apt ones.
_MOST_WEIGHT = 7.0

#: Words with which people report what an assistant did. They say nothing of what it was about.
_REPORTING = words_of(
    tokens_of(
        """bot chatbot assistant agent ai said say told tell ask claim insist keep kept please
        get got no not
        didn doesn isn wasn won aren something someone anything really actually weird strange
        warum wieso hat haben mir mich mein meine gesagt sagt sagte soll sollte dass nicht assistent
        لماذا قال لي البوت المساعد أنني"""
    )
)


class Term(NamedTuple):
    """A word to look up, with substrings of which nearly any text that has the word holds one."""

    word: str
    spellings: tuple[str, ...]

    def may_be_in(self, folded: str) -> bool:
        """Say whether a text, in lower case and without its accents, may hold the word."""
        return any(map(folded.__contains__, self.spellings))


class Fit(Struct, gc=False):
    sentence: Sentence
    weights: dict[str, float]  # of each word of the question that it holds, in whole or in part
    words: frozenset[str]  # those that it holds whole
    share: float  # of the question's whole weight


class Question:
    def __init__(self, text: str) -> None:
        tokens = tokens_of(text)
        words = words_of(tokens)
        kept = sorted(words - _REPORTING or words, key=lambda w: (not is_identifier(w), -len(w), w))
        self._spelt: dict[str, str] = {}
        for token in tokens:
            self._spelt.setdefault(stem(token), token)
        self.terms = [Term(word, self._spellings(word)) for word in kept[:MOST_WORDS]]
        self.words = frozenset(term.word for term in self.terms)
        self._kin = {word[:_KIN_LETTERS]: word for word in sorted(self.words) if _has_kin(word)}
        self.weights = dict.fromkeys(self.words, 1.0)
        self._kin_weights = dict.fromkeys(self.words, _KIN_SHARE)
        self._whole = float(len(self.words))

    def _spellings(self, word: str) -> tuple[str, ...]:
        """Return the substrings by which to find a stem in raw text.

        A stem is not always part of its word: the stem of "happy" is "happi".
        """
        typed = self._spelt.get(word, word.strip())
        token = unaccented(typed)
        shared = word[: sum(takewhile(bool, map(eq, word, token)))]
        if word in token:
            bare = [word[:-1] if len(word) > 4 and word.endswith(("i", "e")) else word]
        else:
            bare = [shared] if len(shared) >= 3 and shared.isalpha() else [token, word.strip()]
        as_typed = (typed[: len(each)] for each in bare if token.startswith(each))
        return tuple(dict.fromkeys([*bare, *as_typed]))

    def spelt(self, words: Iterable[str]) -> list[str]:
        """Return words as the question spells them, the weightiest first."""
        ordered = sorted(words, key=lambda word: (-self.weights[word], word))
        return [self._spelt.get(word, word.strip()) for word in ordered]

    def weigh(self, holders: Mapping[str, float], texts: int) -> None:
        """Set the words' weights.

        `holders` counts the texts, out of `texts`, that hold each word.
        """
        self.weights = {word: _rarity(holders.get(word, 0), texts) for word in self.words}
        self._kin_weights = {word: _KIN_SHARE * weight for word, weight in self.weights.items()}
        self._whole = sum(
            weight if holders.get(word) else _UNKNOWN_SHARE * weight
            for word, weight in sorted(self.weights.items())
        )

    def weigh_among(self, sentences: Sequence[Sentence], others: int = 0) -> None:
        """Set the words' weights from these statements, plus `others` texts without the words."""
        distinct = {sentence.tokens: sentence.words for sentence in sentences}.values()
        texts = len(distinct) + others
        self.weigh(Counter(word for words in distinct for word in words & self.words), texts)
        kin = Counter(word for words in distinct for word in self._akin(words))
        for word, count in kin.items():
            self._kin_weights[word] = _KIN_SHARE * min(self.weights[word], _rarity(count, texts))

    def _akin(self, words: frozenset[str]) -> set[str]:
        return {self._kin[start] for word in words if (start := word[:_KIN_LETTERS]) in self._kin}

    def fit(self, sentence: Sentence) -> Fit | None:
        words = sentence.words & self.words
        weights = {word: self._kin_weights[word] for word in sorted(self._akin(sentence.words))}
        weights |= {word: self.weights[word] for word in sorted(words)}
        share = sum(weights.values()) / self._whole
        return Fit(sentence, weights, words, min(share, 1.0)) if weights else None

    def scores(self, fits: Sequence[Fit]) -> list[float]:
        """Score the fitting statements of one turn, each from 0 to about 1."""
        context: dict[str, float] = {}
        for fit in fits:
            for word, weight in fit.weights.items():
                context[word] = max(context.get(word, 0.0), weight)
        together, scores = sum(context.values()), []
        for fit in fits:
            own = sum(fit.weights.values())
            length = 1 - _LENGTH_PENALTY + _LENGTH_PENALTY * len(fit.sentence.words) / _USUAL_WORDS
            scores.append((own / length + _CONTEXT_SHARE * (together - own)) / self._whole)
        return scores

    def lines_in(self, text: str) -> Iterator[tuple[float, str]]:
        """Yield the lines that seem to hold the question's words, best first, with their weights.

        The text is not split into statements, as it may be long.
        """
        folded, held = unaccented(text.casefold()), dict[int, float]()
        if len(folded) != len(text):  # folding has shifted the positions, so go line by line
            lines = ((self._weight_in(line), line) for line in text.split("\n"))
            yield from sorted((each for each in lines if each[0]), key=lambda each: -each[0])
            return
        for term in self.terms:
            for start in {start for each in term.spellings for start in _starts(folded, each)}:
                held[start] = held.get(start, 0.0) + self.weights[term.word]
        for start in sorted(held, key=lambda start: (-held[start], start)):
            end = text.find("\n", start)
            yield held[start], text[start : end if end >= 0 else len(text)]

    def _weight_in(self, line: str) -> float:
        folded = unaccented(line.casefold())
        return sum(self.weights[term.word] for term in self.terms if term.may_be_in(folded))


def is_strong(fit: Fit) -> bool:
    """Say whether a statement fits well enough to be offered as an answer to the question."""
    if not fit.words:
        return False
    is_several = len(fit.words) > 1 + _is_one_pair(fit.words)
    return fit.share >= (FITS if is_several else FITS_ALONE) or any(map(is_identifier, fit.words))


def is_worth_listing(fit: Fit) -> bool:
    """Say whether a statement may be listed below one that is strong."""
    return len(fit.words) > 1 or is_strong(fit)


def _is_one_pair(words: frozenset[str]) -> bool:
    """Say whether two of the words are overlapping pairs of characters.

    In a script without spaces, one word of three characters gives two such pairs.
    """
    pairs = [word for word in words if len(word) == 2 and not word.isascii()]
    return any(one[1] == other[0] for one in pairs for other in pairs if one != other)


def _has_kin(word: str) -> bool:
    return len(word) >= _KIN_LETTERS and word.isalpha()


def _rarity(holders: float, texts: int) -> float:
    """BM25's inverse document frequency."""
    holders = max(holders, 1)
    others = max(texts - holders, 0) + _UNSEEN_TEXTS
    return min(log(1 + (others + 0.5) / (holders + 0.5)), _MOST_WEIGHT)


def _starts(text: str, spelling: str) -> Iterator[int]:
    """Yield where each line starts that holds the spelling."""
    at = text.find(spelling)
    while at >= 0:
        yield text.rfind("\n", 0, at) + 1
        line_end = text.find("\n", at)
        at = text.find(spelling, line_end) if line_end >= 0 else -1
