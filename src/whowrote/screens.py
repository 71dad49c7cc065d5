"""What a screen is given, and one ready screen. `whowrote.init(screen=...)` installs a screen."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, NamedTuple

from whowrote.errors import UsageError
from whowrote.evidence.content import texts_of, try_canonical
from whowrote.evidence.events import Content, Identity
from whowrote.rules.facts import label
from whowrote.rules.inputs import Rank, passage_for, rank
from whowrote.rules.statements import Sentence, Text, text_of
from whowrote.rules.trust import (
    Trust,
    trust_of_source,
    trust_of_statement,
    trust_of_value,
    weighed_ids,
)
from whowrote.sdk.screening import Ruling, Screen, Sighted

__all__ = ["NewStatement", "ProposedWrite", "Ruling", "Screen", "ScreenInput", "keep_untrusted_out"]


class ScreenInput(NamedTuple):
    """Something that the writer had in view, with how well it explains the value."""

    kind: Literal["source", "revision"]
    name: str  # the source's name, or the record's as store/namespace/key
    excerpt: str  # the passage that matches
    score: float  # from 0 to 1. It is a rank, and never proof
    trust: Trust  # always "unknown" for a revision, as only the ledger knows its trust


class NewStatement(NamedTuple):
    text: str
    trust: Trust
    input: ScreenInput | None  # the one that gave it that trust


class ProposedWrite:
    """A value that is about to be stored. Inputs are ranked only if the screen asks for them."""

    def __init__(
        self,
        store: str,
        namespace: str,
        key: str,
        value: Any,
        identity: Identity | None,
        sighted: Sequence[Sighted],
    ) -> None:
        self.store, self.namespace, self.key, self.value = store, namespace, key, value
        self.user, self.tenant = (identity.user, identity.tenant) if identity else (None, None)
        self._sighted = sighted

    def __repr__(self) -> str:
        return f"<ProposedWrite to store {self.store!r}>"

    @cached_property
    def text(self) -> str:
        """The strings and numbers in the value, one to a line."""
        return "\n".join(texts_of(self._content))

    @cached_property
    def inputs(self) -> list[ScreenInput]:
        """The sources and reads that share words with its new statements, best first."""
        return [self._describe(each) for each in rank(self._news, self._texts)]

    @cached_property
    def statements(self) -> list[NewStatement]:
        """The value's statements, except those that the writer has already read in this record."""
        return [
            NewStatement(sentence.text, trust, self._describe(best) if best else None)
            for sentence, trust, best in self._weighed
        ]

    @cached_property
    def trust(self) -> Trust:
        """The combined trust of the value's new statements. A value with none is trusted."""
        trusts = [(sentence, trust) for sentence, trust, _ in self._weighed]
        return trust_of_value(trusts) if trusts or not self._content.json else "trusted"

    @cached_property
    def _content(self) -> Content:
        return _content_of(try_canonical(self.value), isinstance(self.value, bytes | bytearray))

    @cached_property
    def _texts(self) -> list[Text]:
        return [text_of(_content_of(each.encoded, each.is_bytes)) for each in self._sighted]

    @cached_property
    def _news(self) -> list[Sentence]:
        return text_of(self._content).without(*self._earlier).sentences

    @cached_property
    def _earlier(self) -> list[Text]:
        """The values that the writer has read in this record."""
        own = (self.store, (self.namespace, self.key))
        pairs = zip(self._sighted, self._texts, strict=True)
        return [text for each, text in pairs if (each.name, each.place) == own]

    @cached_property
    def _weighed(self) -> list[tuple[Sentence, Trust, Rank | None]]:
        def weigh(sentence: Sentence) -> tuple[Sentence, Trust, Rank | None]:
            return sentence, *trust_of_statement(sentence, self._texts, self._trust_of)

        known = Text(each for text in self._earlier for each in text.ids)
        ids = (
            each for each in weighed_ids(text_of(self._content), known) if each not in self._news
        )
        return [*map(weigh, self._news), *(it for it in map(weigh, ids) if it[1] == "untrusted")]

    def _trust_of(self, ranked: Rank) -> Trust:
        each = self._sighted[ranked.position]
        if each.place:
            return "unknown"
        return trust_of_source(each.name, each.trusted)

    def _describe(self, ranked: Rank) -> ScreenInput:
        each, text = self._sighted[ranked.position], self._texts[ranked.position]
        return ScreenInput(
            kind="revision" if each.place else "source",
            name=label(each.name, *each.place) if each.place else each.name,
            excerpt=" ".join(sentence.text for sentence in passage_for(ranked.sentence, text)),
            score=round(ranked.score, 3),
            trust=self._trust_of(ranked),
        )


def _content_of(encoded: bytes | None, is_bytes: bool) -> Content:
    return Content("", (encoded and encoded.decode()) or None, "bytes" if is_bytes else "json")


def keep_untrusted_out(
    *namespaces: str, store: str | None = None, unknown: Ruling = "flag"
) -> Screen:
    """Make a screen that refuses statements from untrusted sources in some namespaces.

    A namespace may be a pattern, such as `"policies.*"`. `unknown` is the ruling for a value whose
    new statements no source explains, as when it was made from other memories.
    """
    if not namespaces or not all(isinstance(each, str) for each in namespaces):
        raise UsageError('Name the namespaces as strings, as in keep_untrusted_out("team.*").')
    if unknown not in ("allow", "flag", "refuse"):
        raise UsageError('unknown= must be "allow", "flag" or "refuse".')

    def screen(write: ProposedWrite) -> tuple[Ruling, str] | None:
        is_chosen = any(fnmatchcase(write.namespace, pattern) for pattern in namespaces)
        if not is_chosen or store not in (None, write.store) or write.trust == "trusted":
            return None
        for statement in write.statements:
            if statement.trust == "untrusted" and statement.input:
                return "refuse", f"It comes from the untrusted source {statement.input.name!r}."
        return unknown, "No trusted source explains all that it adds."

    return screen
