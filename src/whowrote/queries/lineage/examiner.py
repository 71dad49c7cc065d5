"""Compares one write with the poison, allowing for the sources that its writer had."""

from collections.abc import Callable, Iterable
from functools import partial

from whowrote.evidence.source_names import USER, without_place
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.tool_results import ToolResults
from whowrote.queries.nodes import Judged, Node
from whowrote.rules import facts
from whowrote.rules.authorship import added_data, changes, data_of
from whowrote.rules.copies import Original, is_whole
from whowrote.rules.inputs import supplied
from whowrote.rules.lazy import lazy, once
from whowrote.rules.opaque import Opaque, not_among, opaque_parts
from whowrote.rules.order import NEVER
from whowrote.rules.statements import TELLING_KEY_WORDS, PlacedSentence, Sentence, Text
from whowrote.rules.suspicion import SEVERITY, Assessment, replacements

_OWN_SHARE = 0.75
_KEPT = "It holds a short statement that came in with the poison."
_REWORDED = "Only the result of {tool!r} explains it, and that tool may have reworded the poison."
_NO_CONTENT = "Its value is not in the ledger, so a copy cannot be ruled out."


class Examiner:
    """Judges whether a revision copies or rewords the poison.

    In every method, `since` is the time at which the poison came into the writer's view.
    """

    def __init__(self, poisoning: Poisoning) -> None:
        self._poisoning, self._text = poisoning, poisoning.snapshot.text

    @lazy
    def _tools(self) -> ToolResults:
        return ToolResults(self._poisoning.weighed, self._poisoning.suspected)

    def _sources(self, node: Node, since: int) -> list[facts.SourceFact]:
        if (attempt := node.attempt) is None:
            return []
        return self._poisoning.innocent_sources(node.judged, attempt.branch, attempt.time, since)

    def copies(self, node: Node, carrier: Original, since: int, *, in_place: bool) -> bool:
        sources = once(lambda: self._texts(self._sources(node, since)))
        return carrier.is_copied_in(self._text(node.content), sources, in_place=in_place)

    def kept_from(self, node: Node, carrier: Original) -> Node | None:
        """Return the value that `node` edited, if `node` only kept `carrier`'s text from it."""
        before = self._poisoning.previous(node)
        if before is None or not carrier.kept_in(old := self._text(before.content)):
            return None
        if carrier.kept_in(self._text(node.content).without(old)):
            return None
        links = self._poisoning.ancestry.links(node)
        return before if any(k.proved and k.parent.id == before.id for k in links) else None

    def is_copy(self, node: Node, sentence: Sentence, carrier: Original) -> bool:
        """Say whether one statement of a revision was copied. `copies` tests the whole value."""
        sources = once(lambda: self._texts(self._sources(node, self._poisoning.since)))
        return carrier.is_copied_in(Text([PlacedSentence(sentence)]), sources, in_place=False)

    def assess_statement(self, node: Node, sentence: Sentence) -> Assessment:
        sources = self._sources(node, self._poisoning.since)
        text = Text([PlacedSentence(sentence)])
        suspect = partial(self._poisoning.weighed.suspect, text, said=self._said(sources))
        opaque = self._if_opaque(node, opaque_parts(sentence.text), self._poisoning.since)
        if (
            assessment := _worse(suspect(sources=self._texts(sources)), opaque)
        ).suspicion != "cleared":
            return assessment
        return self._if_reworded(node, text, sources, self._poisoning.since, suspect) or assessment

    def assess_opaque(self, node: Node, present: object) -> Assessment | None:
        """Assess the opaque parts that a revision added, and that a later value still has."""
        added = self._opaque_added(node, self._poisoning.previous(node))
        gone = not_among(added, opaque_parts(present)) if added else []
        return self._if_opaque(node, not_among(added, gone), self._poisoning.since)

    def assess_kept(self, edit: Node, writers: Iterable[Node]) -> Assessment | None:
        """Assess an edit by the most suspect statements of these writers that it has kept."""
        held, doubted = self._text(edit.content).spellings, list[Assessment]()
        for node in writers:
            before = self._poisoning.previous(node)
            doubted += filter(None, [self.assess_opaque(node, data_of(edit.content))])
            _, added = changes(data_of(before.content if before else None), data_of(node.content))
            for sentence in (each.sentence for each in added if each.sentence.tokens in held):
                assessment = self.assess_statement(node, sentence)
                # A flag or a count is doubted only if it is `likely`.
                doubted += [assessment] * (SEVERITY[assessment.suspicion] > sentence.is_scalar)
        if not doubted:
            return None
        worst = max(doubted, key=lambda each: (SEVERITY[each.suspicion], each.score))
        alike = (each for each in doubted if each.suspicion == worst.suspicion)
        sentences = [sentence for each in alike for sentence in each.sentences]
        return Assessment(worst.suspicion, worst.because, worst.score, worst.words, sentences)

    def may_correct(self, node: Node, parent: Node, since: int) -> bool:
        """Say whether a declared rewrite of a poisoned record may have corrected it.

        That is possible if the rewrite keeps no whole statement of the poison, and its sources
        supplied its new words.
        """
        if (
            not (sources := self._sources(node, since))
            or not (new := self._text(node.content)).words
        ):
            return False
        whole, old = self._poisoning.recogniser.whole, self._text(parent.content).words
        if any(is_whole(kept, each) for each in new.sentences for _, kept in whole.runs_in(each)):
            return False
        if any(replacements(each, old, self._said(sources)) for each in new.sentences):
            return True
        added = new.words - old - self._poisoning.text_before(node).words
        return bool(added) and 2 * len(supplied(added, self._texts(sources))) >= len(added)

    def assess(self, node: Node, since: int, clean_before: Node | None) -> Assessment:
        """Grade a revision whose writer had the poison in view as likely, possible or cleared.

        `clean_before` is the revision that it replaced, or None if that one is suspect too.
        """
        if node.content is None or node.content.json is None:
            return Assessment("possible", _NO_CONTENT)
        poisoning, known = self._poisoning, frozenset[str]()
        if clean_before is not None:
            known = self._text(clean_before.content).words
            if self._may_follow_the_poison(clean_before):
                known -= poisoning.recogniser.whole.text.words
        text, before = self._text(node.content), poisoning.text_before(node)
        new, sources = text.without(before), self._sources(node, since)
        suspect = partial(
            poisoning.weighed.suspect,
            sources=self._texts(sources),
            said=self._said(sources),
            known=known,
        )
        said = (
            Text([*new.prose.statements, *keys]) if (keys := _new_keys(text, before)) else new.prose
        )
        opaque = self._if_opaque(node, self._opaque_added(node, clean_before), since)
        assessment = _worse(suspect(said), opaque)
        if assessment.suspicion != "likely" and (fields := self._fields(text, before, new)):
            in_fields = suspect(Text(map(PlacedSentence, fields)))
            assessment = in_fields if in_fields.suspicion == "likely" else assessment
        if assessment.suspicion != "cleared":
            return assessment
        is_ours = clean_before is None  # then the statements it kept may be the poison's too
        poison = poisoning.recogniser.whole.text.spellings - new.spellings if is_ours else ()
        kept_labels = (each for each in text.labels if each.tokens in before.label_spellings)
        for each in (*text.sentences, *kept_labels) if is_ours else new.sentences:
            if each.tokens in poison or (each.is_scalar and each.tokens in poisoning.scalars):
                return Assessment("possible", _KEPT, words=[*each.tokens], sentences=[each])
        return self._if_reworded(node, said, sources, since, partial(suspect, said)) or assessment

    def _may_follow_the_poison(self, value: Node) -> bool:
        """Say whether a value may have got its words from the poison.

        A value with no recorded write has no sure time, so its text decides.
        """
        if value.attempt is None:
            return self._poisoning.run_in(self._text(value.content)) is not None
        return value.time >= self._poisoning.since

    def _opaque_added(self, node: Node, before: Node | None) -> list[Opaque]:
        old = data_of(before.content) if before else None
        parts = opaque_parts(added_data(old, data_of(node.content)))
        return not_among(parts, opaque_parts(old)) if parts else []

    def _if_opaque(self, node: Node, parts: list[Opaque], since: int) -> Assessment | None:
        """Doubt the opaque parts that neither the user gave, nor a tool before the poison came."""
        if not parts:
            return None
        sources = self._sources(node, since)
        own = (each for each in sources if each.name == USER or each.time < since)
        parts = not_among(parts, (part for s in own for part in opaque_parts(data_of(s.content))))
        found = self._poisoning.weighed.suspect_parts(
            parts, self._texts(sources), self._said(sources)
        )
        if found:
            codes, held = (
                set(parts),
                (each.sentence for each in self._text(node.content).statements),
            )
            found.sentences = [
                each for each in held if not codes.isdisjoint(opaque_parts(each.text))
            ]
        return found

    def _if_reworded(
        self,
        node: Node,
        new: Text,
        sources: list[facts.SourceFact],
        since: int,
        suspect: Callable[..., Assessment],
    ) -> Assessment | None:
        """Doubt statements that only a tool explains, if that tool may have reworded the poison.

        `suspect` assesses them again, given other `sources`.
        """
        if (attempt := node.attempt) is None or all(each.name == USER for each in sources):
            return None
        deeds = self._poisoning.in_view.outside_sources(node.judged, attempt.branch, attempt.time)
        if not (doubted := self._tools.may_have_reworded(deeds, new, since)):
            return None
        ids = set(map(id, doubted))
        alone = suspect(sources=self._texts([each for each in sources if id(each) not in ids]))
        because = _REWORDED.format(tool=without_place(doubted[-1].name))
        is_cleared = alone.suspicion == "cleared"
        return None if is_cleared else Assessment("possible", because, sentences=alone.sentences)

    def _fields(self, text: Text, before: Text, new: Text) -> list[Sentence]:
        """Return the new field names and scalars that share words with the poison.

        These normally need no source to explain them, but the poison can be hidden in any field.
        """
        words = self._poisoning.recogniser.whole.text.words
        fields = (*text.labels, *(each for each in new.sentences if each.is_scalar))
        shared = [each for each in fields if not each.words.isdisjoint(words)]
        old = {each.tokens for each in before.labels} if shared else ()
        return [each for each in shared if each.tokens not in old]

    def repeats(self, judged: Judged, answer: facts.AnswerFact, since: int) -> bool:
        """Say whether an answer is likely to repeat the poison."""
        poisoning, text = self._poisoning, self._text(answer.content)
        if text.words.isdisjoint(poisoning.recogniser.whole.text.words):
            return False
        sources = poisoning.innocent_sources(judged, answer.branch, answer.time, since)
        return (
            poisoning.weighed.suspect(text, self._texts(sources), self._said(sources)).suspicion
            == "likely"
        )

    def has_own(self, judged: Judged, branch: str, time: int, sentence: Sentence) -> bool:
        """Say whether a turn's own sources supplied the words a sentence shares with the poison."""
        shared = sentence.words & self._poisoning.recogniser.whole.text.words
        sources = self._poisoning.innocent_sources(judged, branch, time, NEVER)
        return len(supplied(shared, self._texts(sources))) >= _OWN_SHARE * len(shared) and bool(
            sources
        )

    def _texts(self, sources: list[facts.SourceFact]) -> list[Text]:
        return [self._text(source.content) for source in sources]

    def _said(self, sources: list[facts.SourceFact]) -> list[Text]:
        return [self._text(source.content) for source in sources if source.name == USER]


def _worse(by_words: Assessment, opaque: Assessment | None) -> Assessment:
    """Return the graver assessment, with the statements that either doubts."""
    if opaque is None:
        return by_words
    worse = max(by_words, opaque, key=lambda each: SEVERITY[each.suspicion])
    worse.sentences = [*dict.fromkeys([*by_words.sentences, *opaque.sentences])]
    return worse


def _new_keys(text: Text, before: Text) -> list[PlacedSentence]:
    """Return the new JSON keys that are sentences. Unlike other labels, they need explaining."""
    keys = [each.sentence for each in text.ids if each.is_key and " " in each.sentence.text]
    # The key of a flag or a count is a part of that statement.
    keys += (e.sentence for e in text.statements if e.sentence.is_scalar and " " in e.field)
    return [
        PlacedSentence(each)
        for each in keys
        if len(each.words - each.figures) >= TELLING_KEY_WORDS
        if each.tokens not in before.label_spellings and each.tokens not in before.spellings
    ]
