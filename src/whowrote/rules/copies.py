"""Decides when a statement is a copy of another, surely enough to call its revision `derived`.

A *distinctive run* is one of these, written the same in both texts:
- four tokens in a row that are not common, with 16 characters in all;
- an identifier of eight characters or more, or a shorter one with the token beside it;
- a short memory whole.

The sweep looks for all three. An identifier alone does not show a copy.

A false `derived` makes undo remove an innocent memory, and a missed one is still a suspect. So
every doubt here is settled against `derived`.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, filterfalse, pairwise
from typing import Generic, TypeVar

from whowrote.rules.inputs import supplied
from whowrote.rules.lazy import lazy
from whowrote.rules.statements import NOTHING, Sentence, Text
from whowrote.rules.words import is_identifier, stem, tokens_of

RUN_TOKENS, RUN_CHARACTERS = 4, 16
SHORT_CHARACTERS = 8
HOLDERS_TRIED = 16
_QUOTED_TOKENS = 3
_SURELY_A_RUN = 6  # words
_FEW_RUNS = 8
_RUN_SIZES = range(1, RUN_CHARACTERS // 2 + 2)  # in tokens, each with the space after it

Run = tuple[str, ...]
T = TypeVar("T")

_FLAGS = frozenset(map(stem, ("true", "false")))
_COUNTER = re.compile(r"\W*(?:[^\W\d]+ ?)?#?\d{1,6}\s*[:.)\]|\-]\s")


def long_runs(tokens: Run) -> Iterator[Run]:
    """For each token, yield the shortest run from it that is long enough to be distinctive."""
    offsets = [0, *accumulate(len(token) + 1 for token in tokens)]
    for start in range(len(tokens) - RUN_TOKENS + 1):
        end = bisect_right(offsets, offsets[start] + RUN_CHARACTERS, start + RUN_TOKENS)
        if end <= len(tokens):
            yield tokens[start:end]


def _runs(sentence: Sentence, *, is_main: bool) -> Iterator[Run]:
    """Yield a sentence's distinctive runs.

    Only a value's main statement may be very short, because other short statements are usually
    fields that many values share.
    """
    tokens = sentence.uncommon
    long = list(long_runs(tokens))
    yield from long
    if not is_main and len(tokens) < 2:
        return
    if sentence.figures:
        identifiers = set(filter(is_identifier, tokens))
        yield from ((token,) for token in identifiers if len(token) >= SHORT_CHARACTERS)
        yield from (pair for pair in pairwise(tokens) if not identifiers.isdisjoint(pair))
    is_short = not long and len(tokens) >= (2 if is_main else 3)
    if is_short and sum(map(len, tokens)) >= (SHORT_CHARACTERS if tokens[0].isascii() else 4):
        yield tokens


def starts_in(sentence: Sentence) -> Iterator[Run]:
    """Yield the start of every run that the sentence could hold: two tokens, or one identifier."""
    return chain(pairwise(sentence.uncommon), zip(filterfalse(str.isalpha, sentence.uncommon)))


def _holds(tokens: Run, run: Run) -> bool:
    return f" {' '.join(run)} " in f" {' '.join(tokens)} "


class Original:
    """Some statements, prepared for finding their copies.

    A run that is also in `before`, the text that they replaced, is not taken as a sign of copying.
    """

    def __init__(self, text: Text, before: Text = NOTHING) -> None:
        self.text, self._before = text, before

    @classmethod
    def joining(cls, originals: Sequence["Original"]) -> "Original":
        joined = cls(Text(each for original in originals for each in original.text.statements))
        joined.runs = {}
        for original in originals:
            for start, runs in original.runs.items():
                joined.runs.setdefault(start, {}).update(runs)
        return joined

    @lazy
    def _main(self) -> Sentence | None:
        return max(self.text.prose.sentences, key=lambda each: len(each.words), default=None)

    @lazy
    def _telling(self) -> set[Run]:
        """The statements with real content.

        Flags and counters are left out, because they survive any correction.
        """
        return {
            each.tokens
            for each in self.text.sentences
            if each is self._main
            or len(each.words - each.figures - _FLAGS) > 1
            or any(map(is_identifier, each.figures))
        }

    @lazy
    def _starts(self) -> set[Run]:
        """These are far quicker to list than the runs, and rule out most sentences."""
        return {*chain.from_iterable(map(starts_in, self.text.sentences))}

    @lazy
    def runs(self) -> dict[Run, dict[Run, Sentence]]:
        """Each distinctive run with its sentence, indexed by the run's first two tokens."""
        found: dict[Run, dict[Run, Sentence]] = {}
        for sentence in self.text.sentences:
            for run in _runs(sentence, is_main=sentence is self._main):
                found.setdefault(run[:2], {})[run] = sentence
        for sentence in self._before.sentences:
            for run, _ in list(_held(found, sentence)):
                del found[run[:2]][run]
        return found

    @lazy
    def keys(self) -> set[Run]:
        """The keys by which to index these statements. A copy's `possible_runs` include one."""
        runs = (run[:RUN_TOKENS] for runs in self.runs.values() for run in runs)
        return {*self.text.spellings, *runs}

    def kept_in(self, text: Text) -> list[Sentence]:
        """Return the original sentences that a text holds whole, or holds a run of."""
        said = (statement.sentence for statement in text.statements)
        whole = [each for each in said if each.tokens in self.text.spellings]
        return [*whole, *(old for new in text.sentences for _, old in self.runs_in(new))]

    def runs_in(self, sentence: Sentence) -> Iterator[tuple[Run, Sentence]]:
        """Yield each run that the sentence holds, with the original sentence that it is from."""
        return (
            iter(()) if self._starts.isdisjoint(starts_in(sentence)) else _held(self.runs, sentence)
        )

    def repeated_in(self, text: Text) -> Iterator[tuple[Run, Sentence]]:
        """Yield each run that a text repeats with no figure changed, and the sentence holding it.

        Labels are searched too: a field such as `account_id` can hold the poison's number.
        """
        for new in (statement.sentence for statement in text.statements):
            for run, old in self.runs_in(new):
                if is_whole(old, new) or not _is_renumbered(old, new):
                    yield run, new

    def is_copied_in(
        self, text: Text, sources: Callable[[], Sequence[Text]], *, in_place: bool
    ) -> bool:
        """Say whether a new value copied one of these statements, unexplained by its own sources.

        `in_place` says that the new value replaces the original in the same record. A rewrite in
        place that keeps no statement whole is taken for a correction.
        """
        is_label_kept = in_place and self._main and self._main.tokens in text.label_spellings
        if is_label_kept or (in_place and not self._telling.isdisjoint(text.spellings)):
            if len(text.sentences) < SHORT_CHARACTERS and len(str(text)) < SHORT_CHARACTERS:
                return False  # a value such as "yes" is written twice by chance
            return any(supplied(new.words, sources()) != new.words for new in text.sentences)
        for new in text.sentences:
            for old, kept_whole in self._taken_by(new):
                if not kept_whole and (in_place or _is_renumbered(old, new)):
                    continue
                if not is_explained(old, new, sources(), kept_whole=kept_whole):
                    return True
        return False

    def _taken_by(self, new: Sentence) -> Iterator[tuple[Sentence, bool]]:
        """Yield each original sentence that the new one holds, and whether it holds it whole."""
        tried = set()
        if len(self.text.sentences) == 1 and not self._before.statements:
            # Most memories are one sentence. If a long one is kept whole, there is no need to list
            # its runs.
            old = self.text.sentences[0]
            if len(old.words) >= _SURELY_A_RUN and is_whole(old, new):
                tried.add(old)
                yield old, True
        for run, old in self.runs_in(new):
            if old not in tried:
                # An identifier alone also survives rewording, and may be in a warning.
                kept_whole = is_whole(old, new)
                if kept_whole or len(run) >= min(RUN_TOKENS, len(old.uncommon)):
                    tried.add(old)
                    yield old, kept_whole


@lru_cache(maxsize=4096)
def original_of(text: Text) -> Original:
    return Original(text)


def _held(
    runs: dict[Run, dict[Run, Sentence]], sentence: Sentence
) -> Iterator[tuple[Run, Sentence]]:
    if runs and (starts := sorted(runs.keys() & starts_in(sentence))):
        tokens = sentence.uncommon
        for start in starts:
            own = runs[start]
            if len(own) <= _FEW_RUNS:
                yield from ((run, old) for run, old in own.items() if _holds(tokens, run))
            else:  # the lines of a long list often start alike
                places = (at for at, token in enumerate(tokens) if token == start[0])
                pieces = (tokens[at : at + size] for at in places for size in _RUN_SIZES)
                yield from ((run, own[run]) for run in dict.fromkeys(pieces) if run in own)


def is_whole(old: Sentence, new: Sentence) -> bool:
    """Say whether the new sentence holds the old word for word, ignoring a leading number."""
    if old.tokens and old.tokens[-1] not in new.tokens:
        return False
    counter = _COUNTER.match(old.text)
    tokens = old.tokens[len(tokens_of(counter[0])) :] if counter else old.tokens
    return _holds(new.tokens, tokens or old.tokens)


def _is_renumbered(old: Sentence, new: Sentence) -> bool:
    return bool(old.figures - new.figures and new.figures - old.figures)


def is_explained(
    old: Sentence, new: Sentence, sources: Sequence[Text], *, kept_whole: bool = False
) -> bool:
    """Say whether the sources explain `new`, so that it need not be a copy of `old`.

    They do if they supply as many of its words as `old` does, or enough of the words that it adds.
    """
    if not sources:
        return False
    if len(supplied(new.words, sources)) >= len(new.words & old.words):
        return True
    added = new.words - old.words
    given = supplied(added, sources)
    # One word around a whole copy is a heading, as in "Summary: …", unless it is a figure.
    is_enough = len(given) > kept_whole or not given.isdisjoint(new.figures)
    return is_enough and 2 * len(given) >= len(added)


class Quotations:
    """Remembers statements, and says whether a later text quotes any of them whole."""

    def __init__(self) -> None:
        self._written: dict[Run, dict[Run, int]] = {}  # by their first tokens

    def add(self, sentences: Iterable[Sentence], time: int) -> None:
        for tokens in (each.tokens for each in sentences if len(each.tokens) >= _QUOTED_TOKENS):
            times = self._written.setdefault(tokens[:_QUOTED_TOKENS], {})
            times[tokens] = min(time, times.get(tokens, time))

    def are_in(self, text: Text, time: int) -> bool:
        for tokens in (each.tokens for each in text.sentences) if self._written else ():
            for at in range(len(tokens)):
                known = self._written.get(tokens[at : at + _QUOTED_TOKENS], {})
                if any(
                    since < time and tokens[at : at + len(old)] == old
                    for old, since in known.items()
                ):
                    return True
        return False


class CopyIndex(Generic[T]):
    """An index for finding the values that a new one may have copied. Give them oldest first."""

    def __init__(self, values: Iterable[tuple[int, T, Text]]) -> None:
        self._values = list(values)

    @lazy
    def _of(self) -> dict[Run, list[tuple[int, int, T]]]:
        index: dict[Run, list[tuple[int, int, T]]] = {}
        for position, (time, holder, text) in enumerate(self._values):
            for run in original_of(text).keys:
                index.setdefault(run, []).append((time, position, holder))
        return index

    def like(self, new: Text, before: int) -> list[T]:
        """Return the holders of the values from up to `before` that the new text may copy.

        If very many values hold one run, only the first and last few are returned, which keeps the
        cost linear.
        """
        if len(self._values) <= HOLDERS_TRIED:
            return [
                holder
                for time, holder, old in self._values
                if time <= before and not new.words.isdisjoint(old.words)
            ]
        found: dict[int, T] = {}
        for run in filter(self._of.__contains__, possible_runs(new)):
            holders = self._of[run]
            end = bisect_right(holders, before, key=lambda holder: holder[0])
            first, last = (
                holders[: min(end, HOLDERS_TRIED)],
                holders[max(0, end - HOLDERS_TRIED) : end],
            )
            found.update((position, holder) for _, position, holder in (*first, *last))
        return [found[position] for position in sorted(found)]


def possible_runs(text: Text) -> set[Run]:
    """Return the text's statements, and the first four tokens of any run that it could hold."""
    found = set(text.spellings)
    for tokens in (each.uncommon for each in text.sentences):
        for size in range(1, RUN_TOKENS + 1):
            found.update(zip(*(tokens[offset:] for offset in range(size)), strict=False))
    return found
