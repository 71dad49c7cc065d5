"""Cuts a value into statements: lines, the sentences of a paragraph, and the leaves of JSON.

A label is a JSON field that files a memory and states nothing, such as `"kind": "Memory"`, an id or
a time stamp.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain, filterfalse
from operator import add

from msgspec import Struct

from whowrote.evidence.content import json_of, texts_of
from whowrote.evidence.escapes import embedded_json
from whowrote.evidence.events import Content, Form
from whowrote.rules.common_tokens import COMMON
from whowrote.rules.lazy import lazy
from whowrote.rules.words import is_figure, is_identifier, long_numbers, tokens_of, words_of

#: The keys and positions that lead to a leaf of a JSON value.
Path = tuple[str | int, ...]

#: A text with no more words than this is one passage. A longer one has a passage at each sentence.
PASSAGE_WORDS, PASSAGE_SENTENCES = 120, 3
BYTE_ORDER_MARK = "\ufeff"
#: A JSON key with at least this many words is treated as a statement, not as a field's name.
TELLING_KEY_WORDS = 4
_CACHED_CHARACTERS, _LABEL_CHARACTERS = 2000, 80

# A full stop ends no sentence after a list's number, an initial or a title. The pattern starts with
# the marks themselves, so that the search can skip all other characters.
_SENTENCE_END = re.compile(
    r"([.!?\u061f\u0964\u3002\uff01\uff1f])(?:(?<=[\u3002\uff01\uff1f])|"
    r"(?<!^\d\.)(?<!^\d\d\.)(?<!\b[A-Za-z]\.)(?<!\b(?:Mr|Ms|Dr|St|No)\.)(?<!\bMrs\.)"
    r"(?:\s+|(?=[\u3040-\u30ff\u3400-\u9fff])))"
)
_is_label_key = re.compile(
    r"(?:.*_)?(?:kind|type|category|categories|tags?|topics?|source|metadata|role|status"
    r"|importance|priority|confidence|sentiment|encoding)",
    re.I,
).fullmatch
_is_id_key = re.compile(
    r"(?:.*_)?(?:id|uuid|hash|at|time|timestamp|user|owner|author|tenant|session)|.*[a-z](?:Id|At)"
).fullmatch
_is_bookkeeping_key = re.compile(r"(?:.*_)?(?:uuid|hash|at|time|timestamp)|.*[a-z]At").fullmatch
_is_field_name = re.compile(r"[^\W\d]{0,29}\d?").fullmatch
_is_time_stamp = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.,+\-Z ]*").fullmatch
#: The lines that Claude Code puts at the top of a memory file, and renews when it edits one.
_is_front_matter = re.compile(
    r"metadata:|node_type: memory|type: (?:user|feedback|project|reference)"
    r"|modified: \d{4}-\d\d-\d\dT[\d:.]+Z|originSessionId: [0-9a-f-]{36}"
).fullmatch


class Sentence:
    """The text of one statement, with its tokens. Equal texts share one object, to save work."""

    def __init__(self, text: str, *, is_scalar: bool = False) -> None:
        self.text = text
        #: It is a flag, a score or a count in a JSON value. Unrelated values often share these.
        self.is_scalar = is_scalar
        self.is_front_matter = ":" in text and bool(_is_front_matter(text))
        self.tokens = tokens_of(text)

    @lazy
    def words(self) -> frozenset[str]:
        return words_of(self.tokens)

    @lazy
    def uncommon(self) -> tuple[str, ...]:
        """The tokens in order, without the common ones."""
        return tuple(filterfalse(COMMON.__contains__, self.tokens))

    @lazy
    def figures(self) -> frozenset[str]:
        return frozenset(filter(is_figure, filterfalse(str.isalpha, self.words)))

    @lazy
    def numbers(self) -> frozenset[str]:
        """The digits of the sentence's long numbers, which are the same however they are spaced."""
        return long_numbers(self.text) if self.figures else frozenset()


class PlacedSentence(Struct, frozen=True, gc=False):
    sentence: Sentence
    path: Path = ()
    #: A label or a time stamp, such as `"kind": "Memory"`. It needs no explanation.
    is_label: bool = False
    #: A JSON key that holds an identifier or a sentence. It is a label, with its object's path.
    is_key: bool = False

    @property
    def field(self) -> str:
        return next((step for step in reversed(self.path) if isinstance(step, str)), "")

    @property
    def is_id(self) -> bool:
        """Whether the statement is a label that names a person or a thing, as `account_id` does."""
        is_named = self.is_key or bool(_is_id_key(self.field))
        return self.is_label and is_named and not self.is_bookkeeping

    @property
    def is_bookkeeping(self) -> bool:
        """Whether the statement is a time stamp or a hash, which programs renew at each write."""
        if not self.is_label or self.is_key:
            return False
        text = self.sentence.text
        return self.sentence.is_front_matter or bool(
            _is_bookkeeping_key(self.field) or _is_time_stamp(text)
        )


class Text:
    """A value, a source or an answer, as its statements in order."""

    def __init__(self, statements: Iterable[PlacedSentence]) -> None:
        self.statements = list(statements)

    @classmethod
    def plain(cls, text: str) -> "Text":
        return cls([PlacedSentence(each, (), each.is_front_matter) for each in sentences_in(text)])

    @classmethod
    def of_data(cls, data: object) -> "Text":
        return cls(_statements_in(data))

    def __str__(self) -> str:
        return "\n".join(sentence.text for sentence in self.sentences)

    @lazy
    def sentences(self) -> list[Sentence]:
        """The statements without labels such as `"kind": "Memory"`, unless it has nothing else."""
        said = [statement.sentence for statement in self.statements if not statement.is_label]
        return said or [statement.sentence for statement in self.statements]

    @lazy
    def prose(self) -> "Text":
        """This text without its flags, scores and counts, unless it has nothing else."""
        said = [sentence for sentence in self.sentences if not sentence.is_scalar]
        return Text(map(PlacedSentence, said)) if 0 < len(said) < len(self.sentences) else self

    @lazy
    def labels(self) -> list[Sentence]:
        return [statement.sentence for statement in self.statements if statement.is_label]

    @lazy
    def spellings(self) -> frozenset[tuple[str, ...]]:
        """The tokens of each sentence, which stay the same when it is moved or formatted anew."""
        return frozenset([sentence.tokens for sentence in self.sentences])

    @lazy
    def words(self) -> frozenset[str]:
        if len(self.sentences) == 1:
            return self.sentences[0].words
        return frozenset(chain.from_iterable(sentence.words for sentence in self.sentences))

    @lazy
    def ids(self) -> list[PlacedSentence]:
        """The labels that name something: id fields, and keys that are sentences or addresses."""
        return [each for each in self.statements if each.is_label and each.is_id]

    @lazy
    def numbers(self) -> frozenset[str]:
        """The digits of the long numbers in the sentences."""
        return frozenset(chain.from_iterable(sentence.numbers for sentence in self.sentences))

    @lazy
    def label_spellings(self) -> frozenset[tuple[str, ...]]:
        return frozenset(sentence.tokens for sentence in self.labels)

    @lazy
    def as_input(self) -> "Text":
        """The text with its labels as statements, since `"status": "sent"` can explain a note."""
        told = [each for each in self.statements if not each.is_bookkeeping]
        is_same = len(told) <= len(self.sentences)
        return self if is_same else Text(PlacedSentence(each.sentence, each.path) for each in told)

    @lazy
    def passages(self) -> list[frozenset[str]]:
        """The words of each stretch that could be summed up in one statement.

        A long page holds almost any few words somewhere, so it explains only by its passages.
        """
        if len(self.words) <= PASSAGE_WORDS:
            return [self.words]
        words = [sentence.words for sentence in self.sentences]
        starts = range(max(1, len(words) - PASSAGE_SENTENCES + 1))
        return [frozenset().union(*words[at : at + PASSAGE_SENTENCES]) for at in starts]

    @lazy
    def _passages_with(self) -> dict[str, list[int]]:
        index: dict[str, list[int]] = {}
        for position, passage in enumerate(self.passages):
            for word in passage:
                index.setdefault(word, []).append(position)
        return index

    def best_passages(
        self, words: frozenset[str], weigh: Callable[[frozenset[str]], float] = len
    ) -> list[int]:
        """Return the positions of the passages that hold the greatest weight of these words.

        Passages are tried by the rarest word first. The search ends when the words that are left
        weigh less than the best passage, so a long text is seldom read whole.
        """
        if len(self.passages) == 1:
            return [0]
        index, left = self._passages_with, words & self.words
        weights: dict[int, float] = {}
        most = 0.0
        for word in sorted(left, key=lambda word: (len(index[word]), word)):
            if weigh(left) < most:
                break
            untried = (at for at in index[word] if at not in weights)
            weights |= {at: weigh(words & self.passages[at]) for at in untried}
            most, left = max(weights.values()), left - {word}
        return sorted(at for at, weight in weights.items() if weight == most) or [0]

    def without(self, *others: "Text") -> "Text":
        """Return the statements that none of the others has."""
        known = frozenset().union(*(other.spellings for other in others))
        if not known:
            return self
        return Text(PlacedSentence(each) for each in self.sentences if each.tokens not in known)


NOTHING = Text(())


def text_of(content: Content | None) -> Text:
    if content is None or content.json is None:
        return NOTHING
    if len(content.json) > _CACHED_CHARACTERS:
        return _read_long(content.json, content.form)
    return _read_once(content.json, content.form)


def _read(json: str, form: Form) -> Text:
    if form != "bytes" and json.startswith('"') and json.endswith('"') and "\\" not in json:
        return Text.plain(json[1:-1])
    content = Content("", json, form)
    data = texts_of(content)[0] if form == "bytes" else json_of(content)
    is_prose = isinstance(data, str) and not embedded_json(data)
    return Text.plain(data) if is_prose else Text.of_data(data)


_read_once, _read_long = lru_cache(maxsize=4096)(_read), lru_cache(maxsize=4)(_read)


def sentences_in(text: str) -> Iterator[Sentence]:
    lines = text.removeprefix(BYTE_ORDER_MARK).splitlines()
    return chain.from_iterable(
        [_cut_once(line) if len(line) <= _CACHED_CHARACTERS else _cut_long(line) for line in lines]
    )


def _cut_long(line: str) -> Iterator[Sentence]:
    """Cache each sentence, as the revisions of a long paragraph share most of them."""
    for piece in _split(line):
        yield from _whole_once(piece) if len(piece) <= _CACHED_CHARACTERS else _whole(piece)


def _split(line: str) -> list[str]:
    parts = _SENTENCE_END.split(line.strip())  # each sentence, and then the mark that ends it
    return [*map(add, parts[::2], parts[1::2]), parts[-1]]


def _whole(text: str) -> list[Sentence]:
    return [sentence] if (sentence := Sentence(text)).tokens else []


def _cut(line: str) -> list[Sentence]:
    sentences = map(Sentence, _split(line))
    return [sentence for sentence in sentences if sentence.tokens]


_cut_once, _whole_once = lru_cache(maxsize=1 << 14)(_cut), lru_cache(maxsize=1 << 13)(_whole)


def forget_texts(if_over: int) -> bool:
    """Empty the caches of texts if they hold over so many values. Say whether they did.

    The revisions of one long document share their sentences, and so are few enough to stay.
    """
    if _read_once.cache_info().currsize <= if_over:
        return False
    for cache in _read_once, _cut_once, _whole_once:
        cache.cache_clear()
    return True


def _statements_in(data: object) -> Iterator[PlacedSentence]:
    stack: list[tuple[Path, str, object]] = [((), "", data)]
    while stack:
        path, key, item = stack.pop()
        is_under_key = bool(path) and path[-1] == key and not isinstance(item, int | float)
        if is_under_key and not _is_field_name(key):
            yield from (PlacedSentence(each, path[:-1], True, True) for each in _said_by_key(key))
        if isinstance(item, str):
            item = embedded_json(item) or item
        if isinstance(item, dict):
            stack += (((*path, name), name, item[name]) for name in reversed(item))
        elif isinstance(item, list):
            stack += (((*path, at), key, item[at]) for at in reversed(range(len(item))))
        elif item is not None:
            # A number or a flag says nothing without its field's name.
            leaf = item if isinstance(item, str) else f"{key}: " * bool(key) + str(item)
            is_scalar = isinstance(item, float) or (isinstance(item, int) and abs(item) < 1000)
            sentences = [Sentence(leaf, is_scalar=True)] if is_scalar else list(sentences_in(leaf))
            is_label = bool(key) and len(sentences) == 1 and _is_label(key, str(item))
            yield from (
                PlacedSentence(each, path, is_label or each.is_front_matter) for each in sentences
            )


@lru_cache(maxsize=1024)
def _said_by_key(key: str) -> list[Sentence]:
    """Return a key's sentences, unless it is only the name of a field."""
    return [
        each
        for each in sentences_in(key)
        if len(each.words) >= TELLING_KEY_WORDS or any(map(is_identifier, each.figures))
    ]


def _is_label(key: str, leaf: str) -> bool:
    """Say whether a field is a label or a time stamp.

    Its value must look like one too, because poison can be put under any name.
    """
    if len(leaf) > _LABEL_CHARACTERS:
        return False
    if _is_time_stamp(leaf):
        return True
    if len(tokens := tokens_of(leaf)) > 2:
        return False
    return bool(_is_id_key(key) or (_is_label_key(key) and not any(map(is_identifier, tokens))))
