"""Follows a statement that matches the question back to the revision that introduced it.

The way back may pass through prompts, merges and rewordings.
"""

from collections.abc import Iterator
from typing import NamedTuple

from whowrote.evidence.source_names import USER
from whowrote.queries import results
from whowrote.queries.lineage.ancestry import Ancestry, Link
from whowrote.queries.lineage.authors import Authors
from whowrote.queries.lineage.inputs import (
    READS_RANKED,
    InputOrigin,
    inputs_at,
    inputs_in_view,
    text_beside,
)
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.why.leads import Lead
from whowrote.rules import facts
from whowrote.rules.authorship import Wording, wording_of
from whowrote.rules.copies import Original, is_whole
from whowrote.rules.explaining import BLIND, MOST_FOLLOWED, InputPart, parts_of, to_follow
from whowrote.rules.inputs import EXPLAINS
from whowrote.rules.relevance import Question
from whowrote.rules.statements import PlacedSentence, Sentence, Text, text_of

#: A walk stops after examining this many statements.
STATEMENTS_EXAMINED = 2000
#: The score that an earlier memory keeps, if its rewording added most of what was asked about.
_BESIDE = 0.9

_HOW: dict[str, results.How] = {
    "declared": "derived",
    "compaction": "merged",
    "restore": "restored",
}


class Back(NamedTuple):
    """One step back, to a statement of an earlier revision."""

    node: Node
    sentence: Sentence
    how: results.How
    proved: bool
    share: float = 1.0  # of the trail's score that it keeps
    is_guess: bool = False  # at most one word supports it, but nothing else explains the statement


class Trail(NamedTuple):
    """A statement of a revision, and the way from there to a lead."""

    node: Node
    sentence: Sentence
    score: float
    onward: "Onward | None" = None
    is_guess: bool = False  # one of its steps is a guess

    def stops(self) -> Iterator["Trail"]:
        """Yield the rest of this trail from each later revision on it."""
        trail = self
        while trail.onward and isinstance(trail.onward.to, Trail):
            yield (trail := trail.onward.to)

    @property
    def end(self) -> "Trail | Lead":
        last = [self, *self.stops()][-1]
        return last.onward.to if last.onward else last

    @property
    def matched(self) -> Sentence:
        """The statement that fits the question."""
        end = self.end
        return end.fit.sentence if isinstance(end, Lead) else end.sentence


class Onward(NamedTuple):
    step: Back
    to: Trail | Lead  # a lead here is an answer


class Trails:
    def __init__(self, ancestry: Ancestry, question: Question) -> None:
        self._ancestry, self._asked = ancestry, question.weights
        self.authors = Authors(ancestry)
        self._steps: dict[tuple[str, Wording], tuple[list[Back], bool]] = {}
        self.is_cut = False

    def from_lead(self, lead: Lead) -> Iterator[Trail]:
        """Yield a trail from each revision that introduced some of a lead's statement."""
        if isinstance(lead.holder, Node):
            trails = [Trail(lead.holder, lead.fit.sentence, lead.score)]
        else:
            steps = self._before_answer(lead.judged, lead.holder, lead.fit.sentence)
            trails = [_extended(lead, step) for step in steps]
        visited = set()
        while trails:
            trails.sort(key=lambda trail: (not trail.is_guess, trail.score))
            trail = trails.pop()
            if (key := (trail.node.id, wording_of(trail.sentence))) in visited:
                continue
            visited.add(key)
            if key not in self._steps:
                self._steps[key] = self._before(trail.node, trail.sentence)
            steps, began_here = self._steps[key]
            # A guess that rests on another guess would lead to most of a user's memories.
            trails += (_extended(trail, s) for s in steps if not (trail.is_guess and s.is_guess))
            if began_here:
                yield trail

    def _before(self, node: Node, sentence: Sentence) -> tuple[list[Back], bool]:
        """Return the steps back from a statement, and whether part of it originated in `node`."""
        if len(self._steps) >= STATEMENTS_EXAMINED:
            self.is_cut = True
            return [], True
        first, written, proved = self.authors.introducer(node, sentence)
        if first.id != node.id:
            return [Back(first, written, "kept", proved)], False
        links = {link.parent.id: link for link in self._ancestry.links(node)}
        origins = inputs_in_view(self._ancestry, node)
        seen = {origin.id for origin in origins if isinstance(origin, Node)}
        origins += (link.parent for id, link in links.items() if id not in seen)
        memories = {at: each for at, each in enumerate(origins) if isinstance(each, Node)}
        declared = [
            at
            for at, each in memories.items()
            if each.id in links and links[each.id].basis != "text"
        ]
        parts = parts_of(sentence, [text_beside(each, [sentence]) for each in origins], self._asked)
        followed = to_follow(sentence, parts, memories, declared, self._asked)
        sourced = [
            part for part in parts if part.position not in memories and part.score >= EXPLAINS
        ]
        if followed:
            steps = [_step(memories[p.position], p, sentence, links, followed[0]) for p in followed]
            asked = sentence.words.intersection(self._asked)
            lacking = asked.difference(*(part.words for part in followed))
            if not sourced and 2 * len(lacking) > len(asked) and steps[0].how == "reworded":
                return [step._replace(share=_BESIDE * step.share) for step in steps], True
            if not sourced:
                return steps, False
            # A user's question gives a memory its subject, so only a figure in it counts here.
            is_users = _is_users(origins[sourced[0].position])
            return steps, bool(
                lacking & sourced[0].words & (sentence.figures if is_users else asked)
            )
        if sourced:
            return [], True
        # A merge may keep not one word of what it was made from, as when it translates.
        if steps := [
            Back(parent, said, _HOW[links[parent.id].basis], links[parent.id].proved, BLIND)
            for parent in (memories[at] for at in declared[:MOST_FOLLOWED])
            if (said := _main_statement(parent))
        ]:
            return steps, False
        alike = [part for part in parts if part.position in memories][:MOST_FOLLOWED]
        return [
            Back(memories[p.position], p.sentence, "reworded", False, 1.0, True) for p in alike
        ], True

    def _before_answer(
        self, judged: Judged, answer: facts.AnswerFact, sentence: Sentence
    ) -> list[Back]:
        """Return the steps back from an answer to the memories that it came from.

        The user's question is not counted as an explanation, because any answer echoes it.
        """
        origins = [
            each
            for each in inputs_at(self._ancestry, judged, answer.branch, answer.time)
            if not _is_users(each)
        ]
        memories = {at: each for at, each in enumerate(origins) if isinstance(each, Node)}
        in_prompt = [
            at
            for at, each in memories.items()
            if each.content and each.content.digest in (answer.found or ())
        ]
        reads = self._ancestry.in_view.all_reads(judged, answer.branch, answer.time, READS_RANKED)
        seen = (self._ancestry.seen_by(*read, READS_RANKED) for read in reads if in_prompt)
        verified = {node.id for own in seen for node, proved in own if proved}

        def step(at: int, said: Sentence, share: float) -> Back:
            node = memories[at]
            how: results.How = "in-prompt" if at in in_prompt else "in-view"
            return Back(node, said, how, at in in_prompt and node.id in verified, share)

        parts = parts_of(sentence, [text_beside(each, [sentence]) for each in origins], self._asked)
        if followed := to_follow(sentence, parts, memories, (), self._asked):
            return [step(p.position, p.sentence, p.weight / followed[0].weight) for p in followed]
        if any(part.score >= EXPLAINS for part in parts):
            return []
        # Nothing explains the answer's words. What it had in view is then all there is to go by.
        guesses = {part.position: part.sentence for part in parts if part.position in memories}
        for at in in_prompt if len(in_prompt) <= MOST_FOLLOWED else ():
            if at not in guesses and (said := _main_statement(memories[at])):
                guesses[at] = said
        return [
            step(at, guesses[at], 1.0)._replace(is_guess=True) for at in [*guesses][:MOST_FOLLOWED]
        ]


def _step(
    parent: Node, part: InputPart, sentence: Sentence, links: dict[str, Link], best: InputPart
) -> Back:
    """Return the step back to a parent.

    It is proved only if it was declared, or is a copy of what the writer is proved to have read.
    """
    link, share = links.get(parent.id), part.weight / best.weight
    if link and link.basis != "text":
        return Back(parent, part.sentence, _HOW[link.basis], link.proved, share)
    if _is_copy(part.sentence, sentence):
        return Back(parent, part.sentence, "copied", bool(link and link.proved), share)
    return Back(parent, part.sentence, "reworded", False, share)


def _extended(later: Trail | Lead, step: Back) -> Trail:
    is_guess = step.is_guess or (isinstance(later, Trail) and later.is_guess)
    return Trail(step.node, step.sentence, later.score * step.share, Onward(step, later), is_guess)


def _is_users(origin: InputOrigin) -> bool:
    return not isinstance(origin, Node) and origin.item.name == USER


def _is_copy(old: Sentence, new: Sentence) -> bool:
    return is_whole(old, new) or any(Original(Text([PlacedSentence(old)])).runs_in(new))


def _main_statement(node: Node) -> Sentence | None:
    return max(text_of(node.content).sentences, key=lambda each: len(each.words), default=None)
