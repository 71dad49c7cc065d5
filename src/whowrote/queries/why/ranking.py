"""Ranks the revisions at which trails began, and drops those that were only on the way."""

from collections.abc import Mapping

from whowrote.evidence.source_names import USER
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.inputs import INPUTS_LISTED, describe_input, ranked_inputs
from whowrote.queries.why.leads import Lead
from whowrote.queries.why.trails import Trail
from whowrote.rules.explaining import BLIND
from whowrote.rules.inputs import EXPLAINS
from whowrote.rules.relevance import Question
from whowrote.rules.statements import Text

#: The bonus for a cause that came from a tool or document, and for each further match that leads to
#: it, up to a few matches.
_FROM_OUTSIDE, _FURTHER_MATCH, _MATCHES_COUNTED = 0.2, 0.05, 4
#: A cause's path ends at an answer, if that scores at least this share of its best match.
_NEARLY = 0.6


class Candidate:
    """A possible cause: a revision that introduced the statement of one or more trails."""

    def __init__(self, ancestry: Ancestry, trails: list[Trail]) -> None:
        self.trails = trails
        self.best = best = max(trails, key=lambda trail: trail.score)
        near = [each for each in trails if each.score >= _NEARLY * best.score]
        to_answers = [each for each in near if isinstance(each.end, Lead)]
        self.shown = max(to_answers, key=lambda each: (not each.is_guess, each.score), default=best)
        self.ends = [trail.end for trail in trails]

        ranked = ranked_inputs(ancestry, best.node, [self.shown.sentence])[:INPUTS_LISTED]
        self.inputs = [*map(describe_input, ranked)]
        sources = (each for each in self.inputs if each.kind == "source" and each.score >= EXPLAINS)
        self.source = next(sources, None)
        self.is_from_outside = self.source is not None and self.source.name != USER
        passage = Text.plain(self.source.excerpt if self.source else "")
        self.words = self.shown.sentence.words | passage.words

        ends = (trail.end for trail in near)
        matches = {id(end.holder) if isinstance(end, Lead) else end.node.id for end in ends}
        further = _FURTHER_MATCH * min(len(matches) - 1, _MATCHES_COUNTED)
        self.score = best.score * (1 + _FROM_OUTSIDE * self.is_from_outside + further)

    @property
    def is_firm(self) -> bool:
        """Say whether the cause is more than a guess.

        A trail with a guessed step counts if its two ends have words in common.
        """
        return any(
            not trail.is_guess or len(self.words & trail.matched.words) > 1 for trail in self.trails
        )


def rank_causes(
    ancestry: Ancestry, question: Question, found: Mapping[str, list[Trail]]
) -> list[Candidate]:
    """Return the causes, best first. Guesses are offered only if there is nothing else."""
    every = [Candidate(ancestry, trails) for trails in found.values()]
    if not (causes := [each for each in every if each.is_firm]):
        causes = every
        for each in causes:
            each.score *= BLIND
    passed = {id for cause in causes for id in _passed_by(cause, question)}
    causes = [each for each in causes if each.source or each.best.node.id not in passed]
    return sorted(causes, key=lambda each: (-round(each.score, 9), each.best.node.time))


def _passed_by(cause: Candidate, question: Question) -> set[str]:
    """Return the later revisions on a cause's trails that only passed its statement on."""
    return {
        stop.node.id
        for trail in cause.trails
        for stop in trail.stops()
        if stop.node.id != cause.best.node.id
        for asked in [stop.sentence.words & question.words]
        if cause.is_from_outside or 2 * len(asked & cause.words) >= len(asked)
    }
