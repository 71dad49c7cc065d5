"""Picks out of a turn's inputs only what explains a write. The rest may hold secrets."""

import re
from collections.abc import Container, Iterable, Sequence
from zlib import crc32

from whowrote.rules.inputs import EXPLAINS, passage_for, rank
from whowrote.rules.statements import BYTE_ORDER_MARK, Sentence, Text

_STATEMENTS_EXPLAINED, _SENTENCE_CHARACTERS = 500, 400
#: What follows an equals sign, a password's label or the user in an address; and any word that has
#: a digit in it, has a capital inside it or is very long.
_MAY_BE_SECRET = re.compile(
    r"(?<==)\S+|(?<=:)[^\s/@:]+(?=@)"
    r"|(?i:(?:(?<=password)|(?<=secret)|(?<=token)|(?<=key))[\"']?(?::|\s+is\b|\s+=)\s*(\S+))"
    r"|\b(?=\w*?(?:\d|[a-z][A-Z])|\w{24})\w+",
    re.ASCII,
)
#: A word in Latin, Greek or Cyrillic letters. Other scripts may have no spaces to cut at.
_WORD = re.compile(r"[0-9A-Za-z\u00c0-\u052f]+")
_LINE_NUMBER = re.compile(r"^(?:\s*\d+[\t:-]|[^\s:]+:(?:\d+:)?)")


def mark_of_line(line: str) -> int:
    return crc32(line.lstrip(BYTE_ORDER_MARK).strip().encode(errors="replace"))


def marks_of(text: object) -> set[int]:
    """Return a checksum of each line, to recognise new lines without keeping the old text."""
    lines = text.splitlines() if isinstance(text, str) else ()
    return {mark_of_line(line) for line in lines if line.strip()}


def spellings_of(line: str) -> set[int]:
    """Return the marks of a line of a tool's result, with and without a file's name and number."""
    return {mark_of_line(line), mark_of_line(_LINE_NUMBER.sub("", line))}


def explaining(
    lines: Iterable[str], inputs: Sequence[Text], pages: Container[int]
) -> dict[int, list[str]]:
    """Return, by the position of each input, its sentences that explain some of these lines.

    `pages` has the positions of the web pages. Any word of another input may be a password, so
    of those only the words that the line holds too are kept.
    """
    kept: dict[int, dict[str, None]] = {}
    for statement in Text.plain("\n".join(lines)).sentences[:_STATEMENTS_EXPLAINED]:
        unexplained = set(statement.words)
        for ranked in rank([statement], inputs):
            if ranked.score < EXPLAINS:
                break
            for sentence in passage_for(statement, inputs[ranked.position]):
                if not unexplained.isdisjoint(sentence.words):
                    unexplained -= sentence.words
                    excerpt = _without_secrets(sentence, statement)
                    if ranked.position not in pages:
                        excerpt = _only_words_of(statement, excerpt)
                    kept.setdefault(ranked.position, {})[excerpt] = None
    return {position: list(sentences) for position, sentences in sorted(kept.items())}


def _only_words_of(statement: Sentence, text: str) -> str:
    """Blank each word of a text, unless it is a common one or the statement has a form of it."""
    written = set(_WORD.findall(statement.text.casefold()))

    def blank(match: re.Match[str]) -> str:
        is_known = match[0].casefold() in written or Sentence(match[0]).words <= statement.words
        return match[0] if is_known else "…"

    # As JSON, two blanked keys would be one, and the first value would be lost.
    return _WORD.sub(blank, text).lstrip("{[")


def _without_secrets(sentence: Sentence, statement: Sentence) -> str:
    """Return a sentence with possible secrets blanked, except those that `statement` holds too.

    A long sentence is cut down to the part that is most like `statement`.
    """
    written, text = statement.text.casefold(), sentence.text
    if len(text) > _SENTENCE_CHARACTERS:
        size = _SENTENCE_CHARACTERS
        windows = (text[at : at + size] for at in range(0, len(text), size // 2))
        text = max(windows, key=lambda window: len(Sentence(window).words & statement.words))

    def blank(match: re.Match[str]) -> str:
        value = match[1] or match[0]
        is_written = value.strip("\"'.,;").casefold() in written
        return match[0] if is_written else match[0].removesuffix(value) + "…"

    return _MAY_BE_SECRET.sub(blank, text)
