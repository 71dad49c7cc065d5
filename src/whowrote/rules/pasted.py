"""Matches text as people paste it: with other white space, and with JSON spaced another way."""

import re
import unicodedata
from collections.abc import Iterator

from whowrote.rules.lazy import lazy

#: What `str.split` takes for white space, spelled so that PostgreSQL reads it as Python does.
_SPACE = "[\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
_JSON_SIGNS = ":,{}[]"
# White space, or a place where JSON may be given some.
_GAPS = re.compile(r'(\s+|(?<=[{\[])|(?=[}\]])|(?<=["}\]][:,])|(?<=[:,])(?=["{\[]))').split
_SPECIAL = re.compile(r"[\\^$.|?*+()\[\]{}]").sub
_ESCAPES = re.compile(r"\\[nrt]").sub
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u201e", '\'\'"""')
_QUOTED = re.compile(r'"([^"]*)"').sub


class Needle:
    """Text to look for, whatever its white space. Callers fold the letter case of both sides."""

    def __init__(self, text: str) -> None:
        self.text = text
        parts = _GAPS(text)
        #: The stretches that must appear exactly, in this order.
        self.pieces = [piece for piece in parts[::2] if piece]
        #: A regular expression in the syntax that Python and PostgreSQL share.
        self.pattern = _pattern(parts)
        self._longest = max(self.pieces, key=len, default="")
        self._length = sum(map(len, self.pieces))
        self.is_exact = self._longest == text

    @lazy
    def _regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern.replace(_SPACE, r"\s"))  # which is far quicker to compile

    def is_in(self, text: str) -> bool:
        return self._may_be_in(text) and (self.text in text or bool(self._regex.search(text)))

    def lines_in(self, text: str) -> Iterator[str]:
        """Yield the lines of a text that hold the needle, without splitting all of it."""
        end = -1
        while end < len(text) and (at := text.find(self._longest, end + 1)) >= 0:
            start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at) % (len(text) + 1)
            if self.is_in(line := text[start:end]):
                yield line

    def span_in(self, text: str) -> tuple[int, int] | None:
        """Return the span at which a text holds the needle, in any letter case."""
        match = len(text) >= self._length and re.search(self._regex.pattern, text, re.IGNORECASE)
        return match.span() if match else None

    def _may_be_in(self, text: str) -> bool:
        """Rule out most texts cheaply, as the pattern of a long needle takes seconds to compile."""
        return len(text) >= self._length and self._longest in text


def _pattern(parts: list[str]) -> str:
    """Build a regular expression from alternating pieces and gaps.

    A gap beside JSON punctuation may be empty.
    """
    pattern, before, has_space = [], "", False
    for piece, gap in zip(parts[::2], [*parts[1::2], ""], strict=True):
        if piece:
            if before:
                is_optional = before[-1] in _JSON_SIGNS or piece[0] in _JSON_SIGNS
                pattern.append(_SPACE + ("*" if is_optional else "+"))
            elif has_space:
                pattern.append(_SPACE)
            pattern.append(_SPECIAL(r"\\\g<0>", piece))
            before, has_space = piece, False
        has_space = has_space or bool(gap)
    return "".join(pattern) + _SPACE * has_space


def other_spellings(pasted: str) -> list[str]:
    """Return how a text may have been written, before a terminal or an editor changed it."""
    plain = unicodedata.normalize("NFC", pasted).translate(_STRAIGHT)
    curly = _QUOTED("\u201c\\1\u201d", plain).replace("'", "\u2019")
    spellings = _as_written(pasted), plain, _as_written(plain), curly
    return [each for each in dict.fromkeys(spellings) if each not in ("", pasted)]


def _as_written(shown: str) -> str:
    """Take away what a terminal adds to a value: its quotes, ellipses and spelled-out breaks."""
    is_quoted = shown.count('"') == 2 and shown[0] == shown[-1] == '"'
    return _ESCAPES(" ", shown[1:-1] if is_quoted else shown).strip(" …")
