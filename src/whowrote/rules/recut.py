"""Finds a run of the poison in a text that is cut differently, as by wrapping it in short lines.

`rules/copies.py` compares tokens, one statement at a time. Here the tokens of all a text's
statements are joined with nothing between them, so it does not matter where a line or a word was
broken, in the copy or in the poison. A match never makes a revision `derived`.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby
from typing import NamedTuple

from whowrote.rules.common_tokens import COMMON
from whowrote.rules.copies import SHORT_CHARACTERS, Original, Run, long_runs
from whowrote.rules.lazy import lazy
from whowrote.rules.statements import Sentence, Text
from whowrote.rules.words import is_figure

_KEY_CHARACTERS = 4
#: A figure belongs to a run if it is within this many letters of it.
_NEAR = 120
_JOINERS = str.maketrans("", "", "@.-_,")


class _Joined:
    """The tokens of some statements as one string, with the offset at which each begins."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self.sentences = sentences
        self.tokens = [*chain.from_iterable(each.tokens for each in sentences)]
        bare = [token if token.isalnum() else token.translate(_JOINERS) for token in self.tokens]
        self.letters = "".join(bare)
        self.offsets = [0, *accumulate(map(len, bare))]

    @lazy
    def _ends(self) -> list[int]:
        return [*accumulate(len(each.tokens) for each in self.sentences)]

    def covering(self, start: int, end: int) -> Sequence[Sentence]:
        """Return the statements that hold the tokens between two positions."""
        return self.sentences[bisect_right(self._ends, start) : bisect_left(self._ends, end) + 1]

    def figures(self, first: int, last: int) -> Iterator[str]:
        """Yield the figures that lie between two offsets, even in part."""
        start = max(0, bisect_right(self.offsets, first) - 1)
        tokens = self.tokens[start : bisect_left(self.offsets, last)]
        return (token.translate(_JOINERS) for token in tokens if is_figure(token))

    def has_near(self, figure: str, first: int, last: int) -> bool:
        return self.letters.find(figure, max(0, first - _NEAR), last + _NEAR) >= 0

    def token_at(self, offset: int) -> int | None:
        """Return the position of the token that begins at an offset, or of the end of the text."""
        position = bisect_left(self.offsets, offset)
        return position if self.offsets[position] == offset else None


class _Stretch(NamedTuple):
    """A run of the poison, with the common tokens inside it."""

    run: Run
    poison: _Joined
    start: int  # the positions of its tokens in `poison`
    end: int

    @property
    def letters(self) -> str:
        return self.poison.letters[self.poison.offsets[self.start] : self.poison.offsets[self.end]]


class RecutRuns:
    """The poison's runs, as letters alone. Those that `before` already held are left out."""

    def __init__(self, originals: Iterable[Original], before: Text) -> None:
        self._stretches: dict[str, _Stretch] = {}
        self._lengths: dict[str, set[int]] = {}  # of the stretches, by their first letters
        for stretch in chain.from_iterable(map(_stretches_of, originals)):
            letters = stretch.letters
            if len(letters) >= (SHORT_CHARACTERS if letters.isascii() else _KEY_CHARACTERS):
                self._stretches.setdefault(letters, stretch)
                self._lengths.setdefault(letters[:_KEY_CHARACTERS], set()).add(len(letters))
        for stretch, _, _ in list(self._matches(_Joined(before.sentences))):
            self._stretches.pop(stretch.letters, None)

    def __bool__(self) -> bool:
        return bool(self._stretches)

    def held_in(self, text: Text) -> Iterator[tuple[Run, Sequence[Sentence]]]:
        """Yield each run that a text holds cut another way, with the statements that it covers."""
        joined = _Joined([statement.sentence for statement in text.statements])
        for stretch, start, end in self._matches(joined):
            covered = joined.covering(start, end)
            is_cut_alike = (
                len(stretch.poison.sentences) == len(covered) == 1
                and joined.tokens[start:end] == stretch.poison.tokens[stretch.start : stretch.end]
            )
            if not is_cut_alike and not _is_renumbered(stretch, joined, start):
                yield stretch.run, covered

    def _matches(self, text: _Joined) -> Iterator[tuple[_Stretch, int, int]]:
        """Yield each stretch that some whole tokens of a text spell, and their positions."""
        letters = text.letters
        for start, offset in enumerate(text.offsets):
            for length in sorted(self._lengths.get(letters[offset : offset + _KEY_CHARACTERS], ())):
                is_inside = offset + length <= len(letters)
                stretch = is_inside and self._stretches.get(letters[offset : offset + length])
                if stretch and (end := text.token_at(offset + length)):
                    yield stretch, start, end


def _stretches_of(original: Original) -> Iterator[_Stretch]:
    """Yield the runs of each statement, and those that only neighbouring short lines make up."""
    own: dict[Sentence, set[Run]] = {}
    for runs in original.runs.values():
        for run, sentence in runs.items():
            own.setdefault(sentence, set()).add(run)
    for sentence, wanted in own.items():
        yield from _placed(wanted, _Joined([sentence]))
    for is_short, group in groupby(original.text.sentences, _is_short_line):
        if is_short and len(lines := list(group)) > 1:
            joined = _Joined(lines)
            yield from _placed(set(long_runs(_uncommon(joined.tokens))), joined)


def _uncommon(tokens: Iterable[str]) -> Run:
    return tuple(token for token in tokens if token not in COMMON)


def _is_short_line(sentence: Sentence) -> bool:
    return not any(long_runs(sentence.uncommon))


def _placed(runs: set[Run], poison: _Joined) -> Iterator[_Stretch]:
    places = [at for at, token in enumerate(poison.tokens) if token not in COMMON]
    uncommon = _uncommon(poison.tokens)
    for size in sorted(set(map(len, runs))):
        for at in range(len(uncommon) - size + 1):
            if (run := uncommon[at : at + size]) in runs:
                yield _Stretch(run, poison, places[at], places[at + size - 1] + 1)


def _is_renumbered(stretch: _Stretch, text: _Joined, start: int) -> bool:
    """Say whether the text has another figure in place of one that the poison has near the run."""
    poison, at = stretch.poison, stretch.poison.offsets[stretch.start]
    first, last = max(0, at - _NEAR), min(len(poison.letters), at + len(stretch.letters) + _NEAR)
    shift = text.offsets[start] - at
    own, theirs = poison.figures(first, last), text.figures(first + shift, last + shift)
    is_lost = not all(text.has_near(each, first + shift, last + shift) for each in own)
    return is_lost and not all(poison.has_near(each, first, last) for each in theirs)
