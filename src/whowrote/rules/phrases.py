"""When one value's text reappears in another, distinctively enough to call it a copy.

A false `derived` makes undo remove an innocent memory, and a missed one is still listed as
`exposed`. So every doubt here is settled against `derived`.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, chain, filterfalse, pairwise
from typing import Generic, TypeVar

from whowrote.evidence.content import json_of, leaves, texts_of
from whowrote.evidence.events import Content, Form
from whowrote.rules.lazy import lazy

RUN_WORDS, RUN_CHARACTERS = 4, 16
HOLDERS_TRIED = 16
_CACHED_CHARACTERS = 2000
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # scripts with no spaces between words
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:[@.\-][^\W{_UNSPACED}]+)*")
_SENTENCE_END = re.compile(r"[.!?;\n\u3002](?:(?<=[\n\u3002])|\s+|$)")
_PLAIN = b"abcdefghijklmnopqrstuvwxyz0123456789 "
_DATE = re.compile(r"(?:19|20)\d\d(?:-.*)?").fullmatch
_IS_LABEL = re.compile(
    r"(?:.*_)?(?:at|time|timestamp|kind|type|category|categories|tags?|topics?|source|metadata)"
).fullmatch
_COMMON = frozenset(
    re.findall(
        r"\w+",
        """a about an and are as at be been but by did do does for from had has have he her his i
        if in into is it its me my of on or our s she so that the their them they this to user
        was we were will with you your""",
    )
)

Words = tuple[str, ...]
T = TypeVar("T")


def _is_number(word: str) -> bool:
    return not word.isalpha() and any(map(str.isdigit, word))


def _is_identifier(word: str) -> bool:
    """An address, account or code: it is not said twice by chance."""
    return len(word) >= 8 and not _DATE(word) and ("@" in word or _is_number(word))


def _words(sentence: str) -> list[str]:
    is_plain = sentence.isascii() and not sentence.encode().translate(None, _PLAIN)
    return sentence.split() if is_plain else _WORD.findall(sentence)


class Text:
    """A value's sentences, without their common words."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.sentences: list[Words] = []
        # Short phrases count only in the main field: the others hold labels that values share.
        self._main, most = slice(0), 0
        for text in texts:
            first, size = len(self.sentences), 0
            for sentence in _SENTENCE_END.split(text.casefold()):
                if words := tuple(filterfalse(_COMMON.__contains__, _words(sentence))):
                    self.sentences.append(words)
                    size += len(words)
            if size > most:
                self._main, most = slice(first, len(self.sentences)), size

    @lazy
    def words(self) -> frozenset[str]:
        return frozenset(chain.from_iterable(self.sentences))

    @lazy
    def _pairs(self) -> frozenset[Words]:
        return frozenset(chain.from_iterable(map(pairwise, self.sentences)))

    @lazy
    def _identifiers(self) -> frozenset[str]:
        return frozenset(filter(_is_identifier, filterfalse(str.isalpha, self.words)))

    def touches(self, other: "Text") -> bool:
        """A quick test, which any two values that share a distinctive phrase pass."""
        for sentence in other.sentences:
            if not self._pairs.isdisjoint(pairwise(sentence)):
                return True
            if self._identifiers and not self._identifiers.isdisjoint(sentence):
                return True
        return False

    @lazy
    def distinctive(self) -> frozenset[Words]:
        """The phrases whose reappearance shows a copy."""
        found = {run for sentence in self.sentences for run in _runs(sentence)}
        main = self.sentences[self._main]
        for sentence in main:
            found.update((word,) for word in sentence if _is_identifier(word))
            found.update(
                pair
                for pair in pairwise(sentence)
                if any(len(word) >= 4 and _is_number(word) and not _DATE(word) for word in pair)
            )
        longest = max(main, key=len, default=())
        if 2 <= len(longest) <= RUN_WORDS and sum(map(len, longest)) >= 8:
            found.add(longest)
        return frozenset(found)

    @lazy
    def phrases(self) -> frozenset[Words]:
        """Every phrase that could be another value's distinctive one."""
        return frozenset(phrase for sentence in self.sentences for phrase in _phrases(sentence))

    @lazy
    def numbers(self) -> frozenset[str]:
        return frozenset(filter(_is_number, self.words))


def _statements(content: Content) -> list[str]:
    """Return a value's text without its labels and time stamps, which unrelated values share."""
    is_record = content.form != "bytes" and (content.json or "").startswith("{")
    if is_record and isinstance(data := json_of(content), dict):
        return list(leaves([data[key] for key in data if not _IS_LABEL(key)] or data))
    return texts_of(content)


def text_of(content: Content | None) -> Text:
    if content is None or content.json is None:
        return _NOTHING
    if len(content.json) > _CACHED_CHARACTERS:
        return Text(_statements(content))
    return _cached(content.json, content.form)


@lru_cache(maxsize=256)
def _cached(json: str, form: Form) -> Text:
    return Text(_statements(Content("", json, form)))


_NOTHING = Text(())


def _runs(sentence: Words) -> Iterator[Words]:
    """Yield the shortest run from each word that has enough words and enough characters."""
    offsets = [0, *accumulate(len(word) + 1 for word in sentence)]
    for start in range(len(sentence) - RUN_WORDS + 1):
        end = bisect_right(offsets, offsets[start] + RUN_CHARACTERS, start + RUN_WORDS)
        if end <= len(sentence):
            yield sentence[start:end]


def _phrases(sentence: Words) -> Iterator[Words]:
    yield from _runs(sentence)
    for size in range(1, RUN_WORDS + 1):
        yield from zip(*(sentence[offset:] for offset in range(size)), strict=False)


def is_copy(old: Text, new: Text, sources: Text, *, same_record: bool) -> bool:
    """Say whether `new` took text from `old` that the turn's own sources did not supply."""
    shared = old.distinctive & new.phrases
    if not shared or not (shared := shared - sources.phrases):
        return False
    kept = [sentence for sentence in old.sentences if new.words.issuperset(sentence)]
    if any(not shared.isdisjoint(_phrases(sentence)) for sentence in kept):
        return True
    # No sentence came over whole. In place, or with other numbers, that is a correction.
    is_renumbered = bool(old.numbers - new.numbers and new.numbers - old.numbers)
    return not same_record and not is_renumbered


class Holders(Generic[T]):
    """Finds the values that a new one may have copied. They are given oldest first."""

    def __init__(self, values: Iterable[tuple[int, T, Content | None]]) -> None:
        self._values = list(values)

    @lazy
    def _of(self) -> dict[Words, list[tuple[int, int, T]]]:
        index: dict[Words, list[tuple[int, int, T]]] = {}
        for position, (time, holder, content) in enumerate(self._values):
            for phrase in text_of(content).distinctive:
                index.setdefault(phrase, []).append((time, position, holder))
        return index

    def like(self, content: Content | None, before: int) -> list[T]:
        """Of a phrase that very many hold, give only the first and last few: the cost is linear."""
        if len(self._values) <= HOLDERS_TRIED:
            new = text_of(content)
            return [
                it for time, it, old in self._values if time <= before and new.touches(text_of(old))
            ]
        found: dict[int, T] = {}
        for phrase in filter(self._of.__contains__, text_of(content).phrases):
            holders = self._of[phrase]
            end = bisect_right(holders, before, key=lambda holder: holder[0])
            ends = (
                *holders[: min(end, HOLDERS_TRIED)],
                *holders[max(0, end - HOLDERS_TRIED) : end],
            )
            found.update((position, holder) for _, position, holder in ends)
        return [found[position] for position in sorted(found)]
