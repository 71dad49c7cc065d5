"""Finds the statements that an edit keeps, though they were written with the poison in view."""

from collections.abc import Iterator, Mapping
from itertools import dropwhile, pairwise

from whowrote.evidence.events import Content
from whowrote.queries.history.timelines import TimelineEntry
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.renames import before_renames
from whowrote.queries.nodes import Node
from whowrote.queries.undo.contributions import Contributions, is_known
from whowrote.queries.undo.editing import edited_content
from whowrote.queries.undo_results import Step
from whowrote.rules.authorship import data_of, wording_of
from whowrote.rules.statements import text_of
from whowrote.rules.suspicion import SEVERITY, Assessment

_QUOTED_CHARACTERS = 80
_OPAQUE_STAYS = "A part of it that is encoded or is not text stays, and may be a copy."


class Leftovers:
    """Finds suspect statements that stay in a record. `bad` holds the revisions being removed."""

    def __init__(
        self, poisoning: Poisoning, bad: Mapping[str, Node], contributions: Contributions
    ) -> None:
        self._poisoning, self._timelines = poisoning, poisoning.timelines
        self._bad, self._contributions = bad, contributions

    def suspects(self, place: Node, step: Step | None) -> Iterator[tuple[Node, Assessment]]:
        """Yield each revision with a statement that is not cleared, and that stays in the record.

        `step` is what is planned for the record, if anything is.
        """
        if self._poisoning.is_take_back:
            return
        if step and step.action == "edit":
            yield from self._suspects_in(place, edited_content(step))
        elif (step is None or step.action == "leave") and self._was_edited(place):
            present = self._timelines.node(self._timelines[place.record].live[-1])
            found = self._suspects_in(place, present.content if present else None)
            # `likely` statements are left out here, because the walk lists an edit that has kept
            # one.
            yield from (each for each in found if each[1].suspicion == "possible")

    def edits_of(self, place: Node) -> Iterator[tuple[Node, Node]]:
        """Yield each edit that a remedy made of a bad value, with that value."""
        timeline = self._timelines[place.record]
        for before, entry in pairwise(timeline.entries):
            if before.id in self._bad and entry.id not in self._bad:
                node = self._timelines.node(entry)
                if node and node.is_edit:
                    yield node, self._bad[before.id]

    def _was_edited(self, place: Node) -> bool:
        """Say whether a remedy has edited the record since it first held a bad value."""
        entries = dropwhile(lambda e: e.id not in self._bad, self._timelines[place.record].entries)
        later = (self._timelines.node(each) for each in entries if each.id not in self._bad)
        return any(node and node.is_edit for node in later)

    def _bad_entries(self, place: Node) -> list[TimelineEntry]:
        """Return the record's bad values, with those that it had under earlier names."""
        own = [entry for entry in self._timelines[place.record].entries if entry.id in self._bad]
        renamed = before_renames(self._poisoning.ancestry, self._timelines, own, self._bad)
        return renamed[0] if renamed else own

    def _suspects_in(
        self, place: Node, content: Content | None
    ) -> Iterator[tuple[Node, Assessment]]:
        held, present = {*map(wording_of, text_of(content).sentences)}, data_of(content)
        for entry in self._bad_entries(place):
            node = self._bad.get(entry.id)
            if node is None or not (is_known(node) and is_known(self._poisoning.previous(node))):
                continue
            if node.is_remedy:
                continue  # what an undo put back is assessed where it was first written
            contribution = self._contributions.of(node)
            doubted = [
                (assessment, sentence)
                for sentence in contribution.added
                if wording_of(sentence) in held and not contribution.is_whole
                for assessment in [self._contributions.assess(node, sentence)]
                # A flag or a count is doubted only if it is `likely`.
                if SEVERITY[assessment.suspicion] > sentence.is_scalar
            ]
            if doubted:
                worst, sentence = max(doubted, key=lambda each: SEVERITY[each[0].suspicion])
                because = f'Its "{sentence.text[:_QUOTED_CHARACTERS]}" stays. {worst.because}'
                yield node, Assessment(worst.suspicion, because, worst.score, worst.words)
            elif opaque := self._contributions.assess_opaque(node, present):
                yield node, Assessment("possible", _OPAQUE_STAYS, opaque.score, opaque.words)
