"""Picks out of a turn's inputs only what explains a write. The rest may hold secrets."""

import re
from collections.abc import Iterable, Sequence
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


def explaining(lines: Iterable[str], inputs: Sequence[Text]) -> dict[int, list[str]]:
    """Return, by the position of each input, its sentences that explain some of these lines."""
    kept: dict[int, dict[str, None]] = {}
    for statement in Text.plain("\n".join(lines)).sentences[:_STATEMENTS_EXPLAINED]:
        unexplained = set(statement.words)
        for ranked in rank([statement], inputs):
            if ranked.score < EXPLAINS:
                break
            for sentence in passage_for(statement, inputs[ranked.position]):
                if not unexplained.isdisjoint(sentence.words):
                    unexplained -= sentence.words
                    kept.setdefault(ranked.position, {})[_without_secrets(sentence, statement)] = (
                        None
                    )
    return {position: list(sentences) for position, sentences in sorted(kept.items())}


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
