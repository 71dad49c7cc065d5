"""Tells roughly which language a statement is in, so that a translation is not cleared."""

import unicodedata

from whowrote.rules.common_tokens import LATIN_LANGUAGES
from whowrote.rules.words import is_figure

#: A language is recognised if at least one token in this many is a common one of it.
_TOKENS_FOR_A_COMMON_ONE = 8
#: A statement of fewer tokens than these may be a name, or English with no common token in it.
_FEW_TOKENS, _FEW_TOKENS_WITH_NO_COMMON_ONE = 4, 6
_NOT_ENGLISH = frozenset(LATIN_LANGUAGES) - {"english"}


def languages_of(tokens: tuple[str, ...]) -> frozenset[str]:
    """Return the languages that a statement may be in, or none if it is too short to tell.

    Outside the Latin script, the script's name stands for the language.
    """
    if not (letters := [token for token in tokens if not is_figure(token)]):
        return frozenset()
    counts = {
        language: sum(token in common for token in letters)
        for language, common in LATIN_LANGUAGES.items()
    }
    most = max(counts.values())
    is_recognised = most * _TOKENS_FOR_A_COMMON_ONE >= len(letters)
    if is_recognised and counts["english"] == most:
        return frozenset(["english"])
    script = unicodedata.name(letters[len(letters) // 2][0], "").partition(" ")[0]
    if script != "LATIN":
        return frozenset([script])
    if is_recognised and len(letters) >= _FEW_TOKENS:
        return frozenset(language for language, count in counts.items() if count == most)
    return _NOT_ENGLISH if len(tokens) >= _FEW_TOKENS_WITH_NO_COMMON_ONE else frozenset()
