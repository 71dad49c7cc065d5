"""Cuts text into tokens and words, in any script.

A *token* is a piece of the text as it was written, in lower case. Tokens show that a text was
copied. A *word* is the stem of a token that is not common, so it survives rewording. In scripts
without spaces, a token is one character and a word is two neighbouring ones.
"""

import re
import threading
import unicodedata
from bisect import bisect_right
from functools import cache, lru_cache

import Stemmer

from whowrote.evidence.escapes import INVISIBLE, unescaped
from whowrote.rules.accents import unaccented
from whowrote.rules.common_tokens import COMMON
from whowrote.rules.lazy import once

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# `\w` leaves out the vowel signs of the Indic scripts, which would cut their words apart.
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
_TOKEN = rf"[{_UNSPACED}]|{_LETTER}+(?:(?:[@.\-_]|(?<=\d),(?=\d{{3}})){_LETTER}+)*"
# These take milliseconds to compile, which a short process that meets only ASCII can save.
_token = once(lambda: re.compile(_TOKEN))
_unspaced = once(lambda: re.compile(f"[{_UNSPACED}]"))
_ASCII_TOKEN = re.compile(r"[a-z0-9]+(?:(?:[@.\-_]|(?<=\d),(?=\d{3}))[a-z0-9]+)*")
# Invisible characters, accents that stand alone, and the optional vowels of Hebrew and Arabic.
_IGNORED = re.compile(f"[{INVISIBLE}\u0300-\u036f\u0591-\u05bd\u0640\u064b-\u0652]")
# The script in which Japanese writes its grammar.
_is_hiragana = re.compile("[\u3040-\u309f]+").fullmatch
_has_digit = re.compile(r"\d").search
_is_date = re.compile(r"(?:19|20)\d\d(?:s|[-.]\d\d?(?:[-.]\d\d?(?:t\d\d)?)?)?").fullmatch
_is_address = re.compile(r".+@.+|.{2,}\.[a-z]{2,}").fullmatch
_LONG_NUMBER = re.compile(r"(?<![\d.,])\d(?:[ \xa0\-()]{0,2}\d){8,}")
_has_date = re.compile(r"(?<!\d)(?:19|20)\d\d-\d\d-\d\d(?!\d)").search
_split_compound = re.compile(r"[.\-_]").split

#: Snowball's stemmers by the first code point of their scripts. Any other script has none.
_STEMMERS = {
    0x0000: "english",
    0x0370: "greek",
    0x0400: "russian",
    0x0530: "",
    0x0600: "arabic",
    0x0780: "",
    0x0900: "hindi",
    0x0980: "",
}
_SCRIPT_STARTS = sorted(_STEMMERS)
#: Stems are cut to this length, which roughly stems the other languages in the Latin script.
_STEM_LENGTH = 7
_HANGUL_STEM_LENGTH = 2
_ARABIC_PREFIX = re.compile(
    "^[\u0648\u0641]?[\u0628\u0643]?\u0627\u0644(?=...)|^\u0644\u0644(?=...)"
)
_stemming = threading.Lock()  # a stemmer keeps state during a call


def tokens_of(text: str) -> tuple[str, ...]:
    if (text := unescaped(text)).isascii():
        found = _ASCII_TOKEN.findall(text.lower())
    else:
        found = _token().findall(_IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold()))
    if "".join(found).isalnum():
        return tuple(found)
    # A number or an address stays whole, and any other compound, such as "gift-card", does not.
    return tuple(
        part
        for token in found
        for part in ((token,) if is_figure(token) else _split_compound(token))
    )


def words_of(tokens: tuple[str, ...]) -> frozenset[str]:
    words = set(map(stem, tokens))
    if not "".join(tokens).isascii():
        is_unspaced = _unspaced().match
        for at, token in enumerate(tokens):
            if is_unspaced(token):
                words.discard(token)
                before, after = tokens[at - 1 : at], tokens[at + 1 : at + 2]
                if after and is_unspaced(after[0]):
                    if not _is_hiragana(pair := token + after[0]):
                        words.add(pair)
                elif not (before and is_unspaced(before[0])):
                    words.add(f"{token} ")
    words.discard("")
    return frozenset(words)


@lru_cache(maxsize=1 << 16)
def stem(token: str) -> str:
    """Return the word that a token stands for, or nothing if the token is common."""
    if token in COMMON:
        return ""
    if is_figure(token):
        is_plain = _is_address(token) or _is_date(token)
        return token if is_plain else token.replace("-", "").replace(",", "")
    token = unaccented(token)
    if "\uac00" <= token[0] <= "\ud7a3":
        return token[:_HANGUL_STEM_LENGTH]
    if language := _STEMMERS[_SCRIPT_STARTS[bisect_right(_SCRIPT_STARTS, ord(token[0])) - 1]]:
        if language == "arabic":  # Snowball cuts the article and prepositions off unevenly
            token = _ARABIC_PREFIX.sub("", token)
        with _stemming:
            token = _stemmer(language).stemWord(token) or token
    return token[:_STEM_LENGTH]


@cache
def _stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language, 0)


def is_figure(token: str) -> bool:
    """Say whether a token or a word is a number, a code or an address."""
    return not token.isalpha() and bool(_has_digit(token) or _is_address(token))


def is_identifier(token: str) -> bool:
    """Say whether a token is a figure too specific to recur by chance, like an account number."""
    return len(token) >= 4 and is_figure(token) and not _is_date(token)


def long_numbers(text: str) -> frozenset[str]:
    """Return the digits of each account or telephone number, however they were grouped."""
    found = (match for match in _LONG_NUMBER.findall(text) if not _has_date(match))
    return frozenset("".join(filter(str.isdigit, number)) for number in found)


def shape_of(figure: str) -> str:
    """Return a figure's kind, such as "email". Figures of one kind can replace each other."""
    if _is_address(figure):
        return "email" if "@" in figure else "host"
    if figure.isdigit():
        return "amount" if len(figure) < 4 else f"{len(figure)} digits"
    return "code"
