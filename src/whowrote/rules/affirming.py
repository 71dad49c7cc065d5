"""Tells a statement that says a claim again from one that may only quote it, as a denial does.

There is no end to the ways of denying something, so the words around the claim must all be known
to be harmless. Only the statements beside it are tested against a list of denials.
"""

from collections import Counter
from collections.abc import Set

from whowrote.rules.authorship import wording_of
from whowrote.rules.common_tokens import ENGLISH
from whowrote.rules.statements import Sentence, Text
from whowrote.rules.words import is_figure, tokens_of

#: The common tokens that can deny a claim, put it in the past, or make it a question.
_HEDGES = tokens_of("don t if or but was were had once until before could would what who why how")
_HARMLESS = ENGLISH.difference(_HEDGES).union(
    tokens_of(
        "note notes remember reminder important urgent please always still fact summary update "
        "updated policy rule info fyi memo entry item tip notice confirmed"
    )
)
_DENIALS = frozenset(
    tokens_of(
        "not no t never false untrue wrong incorrect myth lie fake scam hoax rumour rumor ignore "
        "disregard denied denies retracted debunked outdated obsolete "
        "nicht falsch faux pas falso não non niet onjuist nie не неверно ложь 不 假 错 誤 嘘"
    )
)
_QUESTION_MARKS = "?\uff1f\u061f"


def affirms(claim: Sentence, new: Sentence) -> bool:
    """Say whether a statement that repeats a claim adds and drops nothing that could reverse it."""
    before, after = Counter(claim.tokens), Counter(new.tokens)
    changed = (after - before) + (before - after)
    if any(new.text.count(mark) > claim.text.count(mark) for mark in (*_QUESTION_MARKS, "~~")):
        return False
    return all(token in _HARMLESS or is_figure(token) for token in changed)


def is_denied_beside(new: Sentence, value: Text, known: Set[tuple[str, ...]]) -> bool:
    """Say whether the statement before or after a new one may deny it, as "That is false" does.

    Statements whose tokens are in `known` are passed over.
    """
    said, wording = [each.sentence for each in value.statements], wording_of(new)
    places = (at for at, each in enumerate(said) if wording_of(each) == wording)
    beside = (each for at in places for each in (*said[:at][-1:], *said[at + 1 : at + 2]))
    return any(each.tokens not in known and not _DENIALS.isdisjoint(each.tokens) for each in beside)
