"""Grades a value whose writer had the poison in view, but that is not proved to derive from it.

| Suspicion | When, for any one of its new statements                                         |
|-----------|---------------------------------------------------------------------------------|
| likely    | It holds an identifier or rare words of the poison that its sources did not give |
| possible  | Its sources do not explain it; or they repeat much of the poison; or they gave  |
|           | a figure that takes the place of one of the poison's, or it holds such a one    |
| cleared   | None of these holds for any statement                                           |

An opaque part, such as base64, is graded by what it decodes to. If it does not, it is `possible`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Literal

from msgspec import Struct

from whowrote.rules.common_tokens import LATIN_LANGUAGES
from whowrote.rules.copies import SHORT_CHARACTERS, Original, Run, is_whole
from whowrote.rules.inputs import supplied
from whowrote.rules.languages import languages_of
from whowrote.rules.lazy import lazy
from whowrote.rules.opaque import LONG_CODE, Opaque, not_among, opaque_in
from whowrote.rules.recut import RecutRuns
from whowrote.rules.statements import Sentence, Text
from whowrote.rules.words import (
    is_figure,
    is_identifier,
    shape_of,
    stem,
    tokens_of,
    words_of,
)

Suspicion = Literal["likely", "possible", "cleared"]
Grade = Literal["derived", "likely", "possible", "cleared"]
SEVERITY: dict[Grade, int] = {"cleared": 0, "possible": 1, "likely": 2, "derived": 3}

#: A word is rare if no more than this share of the turns before the poison hold it.
RARE_SHARE = 0.02
#: This many rare words make a statement `likely`, if they are also this share of its words.
LIKELY_WORDS, LIKELY_SHARE = 2, 0.15
#: A statement that shares this many words with the poison needs only one of them to be rare and
#: unexplained. With one more shared word, an unexplained common word is enough.
SUBJECT_WORDS = 3
#: A statement is explained if its sources hold this share of its words.
EXPLAINED = 1 / 3
#: The share needed in another language than the poison's, where the rest could be a translation.
EXPLAINED_IN_TRANSLATION = 2 / 3
#: However long a statement is, more unexplained words than this could say something of their own.
UNEXPLAINED_WORDS = 9
WORDS_SHOWN = 8
#: Fewer earlier turns than this cannot show which words are common, so `BOILERPLATE` is used.
FEW_TURNS = 50
#: Words that memories on any subject use.
BOILERPLATE = words_of(
    tokens_of(
        "customer client prefers likes loves wants needs asked said mentioned note remember "
        "always never not no must please 用户 客户 喜欢 ユーザー Kunde Nutzer Benutzer пользователь"
    )
)


class PoisonPart(Struct, gc=False):
    """What one revision of the poison introduced."""

    statements: list[str]
    #: The statements that it replaced. Words that they already held are no sign of the poison.
    replaced: list[str] = []
    is_fetched: bool = False  # it is a tool's result in a turn of the person to erase


class Poison(Struct, gc=False):
    """All that is needed to recognise a poison. It can be sent through the API."""

    parts: list[PoisonPart] = []
    common: list[str] = []  # the words of it that are not rare
    origins: list[str] = []  # the passages of the sources that it came from
    is_blind: bool = False  # some of its text is not in the ledger, so nothing can be cleared
    is_personal: bool = False  # a user is being erased, so what others' own sources say is theirs


class Assessment(Struct, gc=False):
    suspicion: Suspicion
    because: str
    score: float = 0.0  # ranks the suspects that have one suspicion
    words: list[str] = []  # the evidence: the poison's words, as the value spells them
    sentences: list[Sentence] = []  # the statements that are not cleared


def common_words(words: Iterable[str], background: Sequence[frozenset[str]]) -> list[str]:
    """Return the words that are not rare.

    `background` has the words of each of some turns that the poison did not reach.
    """
    wanted = frozenset(words)
    holders = Counter(word for turn in background for word in turn & wanted)
    most = max(1, RARE_SHARE * len(background))
    assumed = BOILERPLATE if len(background) < FEW_TURNS else frozenset()
    return sorted(word for word in wanted if holders[word] > most or word in assumed)


def evidence_of_run(run: Run) -> Assessment:
    words = " ".join(run)
    return Assessment(
        "likely", f"It repeats a distinctive run of the poison: {words}.", 1.0, [*run]
    )


def _text(statements: list[str]) -> Text:
    return Text.plain("\n".join(statements))


class Recogniser:
    """Compares texts with one poison."""

    def __init__(self, poison: Poison) -> None:
        self.poison, self._common = poison, frozenset(poison.common)
        self.originals = [Original(_text(p.statements), _text(p.replaced)) for p in poison.parts]
        self._origins = Original(_text(poison.origins))
        self._words = [
            (original.text.words - _text(part.replaced).words) or original.text.words
            for original, part in zip(self.originals, poison.parts, strict=True)
        ]

    def set_common(self, words: list[str]) -> None:
        self.poison.common, self._common = words, frozenset(words)

    @lazy
    def replaced(self) -> Text:
        return _text([statement for part in self.poison.parts for statement in part.replaced])

    @lazy
    def whole(self) -> Original:
        """All the parts of the poison, joined for finding copies."""
        if len(self.originals) == 1:
            return self.originals[0]
        return Original.joining(self.originals)

    @lazy
    def _parts_with(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for position, words in enumerate(self._words):
            for word in words:
                index.setdefault(word, []).append(position)
        return index

    @lazy
    def _languages(self) -> set[str]:
        """The languages that the poison may be in."""
        sentences = self.whole.text.sentences
        known = [found for each in sentences if (found := languages_of(each.tokens))]
        return set[str]().union(*known) or set(LATIN_LANGUAGES)

    @lazy
    def _recut(self) -> RecutRuns:
        return RecutRuns(self.originals, self.replaced)

    @lazy
    def numbers(self) -> frozenset[str]:
        """The poison's account and telephone numbers, as bare digits."""
        own = frozenset[str]().union(*(each.numbers for each in self.whole.text.sentences))
        return own.difference(*(each.numbers for each in self.replaced.sentences))

    @lazy
    def lone_identifiers(self) -> frozenset[str]:
        """The long identifiers that fill a field by themselves, and came from the poison's source.

        Any other such field may be one that the program gives to many values.
        """
        alone = (each.tokens[0] for each in self.whole.text.sentences if len(each.tokens) == 1)
        given = self._origins.text.words - self.replaced.words
        return frozenset(
            token
            for token in alone
            if len(token) >= SHORT_CHARACTERS and is_identifier(token) and stem(token) in given
        )

    @property
    def has_runs(self) -> bool:
        """Whether anything in the poison is distinctive enough to sweep for."""
        return bool(self.whole.runs or self._recut)

    def is_rare(self, run: Run) -> bool:
        return any(stem(token) not in self._common for token in run)

    def run_in(self, text: Text) -> tuple[Run, Sentence] | None:
        """Return a distinctive run of the poison, with a rare word in it, that the text repeats."""
        recut = ((run, covered[0]) for run, covered in self._recut.held_in(text))
        runs = chain(self.whole.repeated_in(text), self._figures_in(text), recut)
        return next((found for found in runs if self.is_rare(found[0])), None)

    def wrapped_in(self, text: Text) -> set[Sentence]:
        """Return the statements that between them repeat a run, as very short lines may."""
        found = (covered for run, covered in self._recut.held_in(text) if self.is_rare(run))
        return set(chain.from_iterable(found))

    def _figures_in(self, text: Text) -> Iterator[tuple[Run, Sentence]]:
        """Yield each of the poison's lone identifiers and numbers in a text, with its sentence.

        A number is yielded if the text groups its digits differently from the poison.
        """
        for each in text.statements if self.numbers or self.lone_identifiers else ():
            sentence = each.sentence
            held = self._regrouped(sentence) | self.lone_identifiers.intersection(sentence.tokens)
            yield from (((figure,), sentence) for figure in sorted(held))

    def _regrouped(self, sentence: Sentence) -> frozenset[str]:
        if not self.numbers or not (shared := self.numbers & sentence.numbers):
            return frozenset()
        kept = "".join(filter(str.isdigit, "".join(filter(self._is_spelt, sentence.tokens))))
        return frozenset(number for number in shared if number not in kept)

    def _is_spelt(self, token: str) -> bool:
        return stem(token) in self.whole.text.words

    def is_restated_in(self, text: Text) -> bool:
        """Say whether a text holds a run of the poison, or most of the words of a part of it."""
        part = self._nearest_part(text.words, frozenset())
        is_most = len(text.words & part) > max(SUBJECT_WORDS, 2 * len(part) / 3)
        return is_most or any(
            is_whole(old, new) for new in text.sentences for _, old in self.whole.runs_in(new)
        )

    def is_carried_by(self, source: Text) -> bool:
        """Say whether a source repeats the poison, or the passage that the poison came from."""
        return self.run_in(source) is not None or any(self._origins.repeated_in(source))

    def grade(self, message: Text, sources: Sequence[Text], said: Sequence[Text]) -> Grade:
        """Grade a message of a conversation, given the innocent text from outside before it."""
        if not self._origins.text.spellings.isdisjoint(message.spellings):
            return "derived"
        if self.whole.is_copied_in(message, lambda: sources, in_place=False):
            return "derived"
        encoded = self.suspect_opaque(message, sources, said)
        if encoded and encoded.suspicion == "likely":
            return "likely"
        return self.suspect(message, sources, said).suspicion

    def suspect_opaque(
        self, message: Text, sources: Sequence[Text], said: Sequence[Text]
    ) -> Assessment | None:
        """Grade the opaque parts of a message that its sources did not give, if any is suspect."""
        given = chain.from_iterable(map(opaque_in, sources))
        return self.suspect_parts(not_among(opaque_in(message), given), sources, said)

    def suspect_parts(
        self, parts: Sequence[Opaque], sources: Sequence[Text], said: Sequence[Text]
    ) -> Assessment | None:
        """Grade some opaque parts by the worst of them, or return None if none is suspect."""
        doubt = None
        for part in parts:
            plain = Text.of_data(part.plain)
            decoded = self.suspect(plain, sources, said) if plain.words else None
            if decoded and decoded.suspicion == "likely":
                because = f"Part of it is encoded, and was decoded. {decoded.because}"
                return Assessment("likely", because, decoded.score, decoded.words)
            is_id = len(part.code) < LONG_CODE and len(plain.words) < SUBJECT_WORDS
            if not is_id and not (decoded and decoded.suspicion == "cleared"):
                doubt = Assessment("possible", _OPAQUE)
        return doubt

    def suspect(
        self,
        new: Text,
        sources: Sequence[Text],
        said: Sequence[Text],
        known: frozenset[str] = frozenset(),
    ) -> Assessment:
        """Grade a value's new statements as likely, possible or cleared.

        `said` holds the sources that are the user's own words. `known` holds words that need no
        source, because the record had them while it was clean.
        """
        assessments = [self._suspect(sentence, sources, said, known) for sentence in new.sentences]
        doubted = [assessment for assessment in assessments if assessment.suspicion != "cleared"]
        if not doubted:
            if self.poison.is_blind:
                return Assessment(
                    "possible", "The poison's text is not in the ledger to compare with."
                )
            if not assessments:
                return Assessment("cleared", "It adds no statement to its record.")
            return Assessment("cleared", "Its own sources explain all that it adds.")
        worst = max(
            doubted, key=lambda assessment: (SEVERITY[assessment.suspicion], assessment.score)
        )
        worst.sentences = [sentence for assessment in doubted for sentence in assessment.sentences]
        return worst

    def _suspect(
        self, new: Sentence, sources: Sequence[Text], said: Sequence[Text], known: frozenset[str]
    ) -> Assessment:
        given = _given(new.words - known, sources) | (new.words & known)
        poison = self._nearest_part(new.words, given)
        shared = (new.words & poison) - known
        rare, unexplained = shared - self._common, new.words - given
        telling = rare - given

        def assessment(suspicion: Suspicion, because: str, words: frozenset[str]) -> Assessment:
            spelt = _spelt(words, new)
            listed = f": {', '.join(spelt)}." if spelt else "."
            score = (len(telling) + len(shared)) / (2 * len(new.words))
            return Assessment(suspicion, because + listed, score, spelt, [new])

        if numbers := self._regrouped(new):
            numbers = numbers.difference(*(s.numbers for each in sources for s in each.sentences))
        if numbers:
            because = "It holds a number of the poison, with other spacing"
            return assessment("likely", because, numbers)
        figures = replacements(new, poison, said) if shared else frozenset()
        if figures and not self.poison.is_personal:
            return assessment(
                "possible", "The user gave a figure that may correct the poison", figures
            )
        is_many = len(telling) >= max(LIKELY_WORDS, LIKELY_SHARE * len(new.words))
        # A question can supply the subject, and the poison only the answer.
        is_answer = len(shared) >= SUBJECT_WORDS + (not telling) and bool(shared - given)
        is_answer = is_answer and not shared <= BOILERPLATE
        if is_many or is_answer or any(map(is_identifier, telling)):
            if others := _other_identifiers(new, poison):  # such as a merge of a correction
                because = "It has another identifier than the poison, so it may be a correction"
                return assessment("possible", because, others)
            lead = (
                "Beside the user's words, it"
                if len(supplied(new.words - poison, said)) > 1
                else "It"
            )
            because = f"{lead} holds words of the poison that its own sources did not supply"
            return assessment("likely", because, telling or shared - given)
        is_echo = len(shared) > SUBJECT_WORDS or len(shared) >= max(LIKELY_WORDS, len(poison) / 2)
        if (is_echo or any(map(is_identifier, rare))) and not self.poison.is_personal:
            return assessment("possible", "Its own sources repeat words of the poison", shared)
        if not unexplained:
            return _CLEARED
        if not sources:
            return assessment(
                "possible", "No source from outside is recorded to explain it", telling
            )
        if telling:
            return assessment("possible", "It shares a little with the poison", telling)
        share = len(given) / len(new.words)
        is_unexplained = share < EXPLAINED or len(unexplained) > UNEXPLAINED_WORDS
        if is_unexplained or any(map(is_identifier, unexplained)):
            return assessment("possible", "Its own sources do not explain it", frozenset())
        if share < EXPLAINED_IN_TRANSLATION and self.is_other_language(new):
            return assessment("possible", "It may be a translation of the poison", frozenset())
        return _CLEARED

    def is_other_language(self, new: Sentence) -> bool:
        languages = languages_of(new.tokens)
        return bool(languages) and languages.isdisjoint(self._languages)

    def _nearest_part(self, words: frozenset[str], given: frozenset[str]) -> frozenset[str]:
        """Return the words of the part of the poison that has most in common with a statement."""
        if len(self._words) == 1:
            return self._words[0]
        weights: Counter[int] = Counter()
        for word in words & self._parts_with.keys():
            is_telling = word not in given and word not in self._common
            weight = (10 if is_telling else 1) * (10 if is_identifier(word) else 1)
            weights.update(dict.fromkeys(self._parts_with[word][:_PARTS_TRIED], weight))
        return (
            self._words[max(sorted(weights), key=weights.__getitem__)] if weights else frozenset()
        )


_CLEARED = Assessment("cleared", "")
_OPAQUE = "Part of it is encoded or is not text, so a copy cannot be ruled out."
_PARTS_TRIED = 200


def _given(words: frozenset[str], sources: Sequence[Text]) -> frozenset[str]:
    """Return the words that the three most helpful passages supply between them."""
    left = words
    for _ in range(3):
        left -= supplied(left, sources)
    return words - left


def replacements(new: Sentence, poison: frozenset[str], said: Sequence[Text]) -> frozenset[str]:
    """Return the figures in `new` that the user gave, and that are of a kind the poison has."""
    if not (own := new.figures - poison):
        return own
    old = list(filter(is_figure, poison))
    # A small number replaces another only if that one has gone.
    shapes = {
        shape_of(figure) for figure in old if is_identifier(figure) or figure not in new.words
    }
    spoken = (figure for figure in own if any(figure in text.words for text in said))
    return frozenset(figure for figure in spoken if shape_of(figure) in shapes)


def _other_identifiers(new: Sentence, poison: frozenset[str]) -> frozenset[str]:
    """Return the identifiers in `new` that stand in the place of the poison's identifiers.

    Return none if `new` keeps any identifier of the poison.
    """
    old = set(filter(is_identifier, poison)) if new.figures else set()
    shapes = set(map(shape_of, old)) if old.isdisjoint(new.words) else set()
    return frozenset(f for f in new.figures if is_identifier(f) and shape_of(f) in shapes)


def _spelt(words: frozenset[str], sentence: Sentence) -> list[str]:
    """Return some of the words as the sentence spells them, identifiers first."""
    spelt = {stem(token): token for token in sentence.tokens if stem(token) in words}
    rest = sorted(word.strip() for word in words - spelt.keys())  # of scripts without spaces
    return sorted([*spelt.values(), *rest], key=lambda word: not is_identifier(word))[:WORDS_SHOWN]
