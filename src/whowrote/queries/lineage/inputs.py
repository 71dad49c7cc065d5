"""Ranks the sources and reads that a writer had in view, by how well they explain what it wrote."""

from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec import Struct

from whowrote.evidence.content import texts_of
from whowrote.ledger.indexes.traces import Join
from whowrote.queries import results
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.families import Deed
from whowrote.queries.nodes import Judged, Node
from whowrote.rules import facts
from whowrote.rules.authorship import is_long, small_edit
from whowrote.rules.facts import label
from whowrote.rules.inputs import Rank, passage_for, rank
from whowrote.rules.relevance import Question
from whowrote.rules.statements import NOTHING, Sentence, Text, text_of

INPUTS_LISTED = 5
READS_RANKED = 100
#: Of a value with more new statements than this, the longest are ranked.
STATEMENTS_RANKED = 50
_EXCERPT_CHARACTERS = 600
_FEW_STATEMENTS, _LINES_TRIED = 5, 10

#: A source, or a revision that was read.
InputOrigin = Deed[facts.SourceFact] | Node


class Ranked(Struct, gc=False):
    """An input, with how well it explains some statements.

    An input is a source, or a revision that was read.
    """

    origin: InputOrigin
    text: Text
    rank: Rank


def inputs_in_view(ancestry: Ancestry, node: Node) -> list[InputOrigin]:
    """Return the sources from outside, and then the revisions that were read, each oldest first."""
    if (attempt := node.attempt) is None:
        return []
    found = inputs_at(ancestry, node.judged, attempt.branch, attempt.time)
    return [each for each in found if not (isinstance(each, Node) and each.id == node.id)]


def inputs_at(ancestry: Ancestry, judged: Judged, branch: str, time: int) -> list[InputOrigin]:
    """As `inputs_in_view`, for any moment of a turn, such as that of an answer."""
    if not judged.turn.id:
        return []
    in_view, place = ancestry.in_view, (judged, branch, time)
    joins = _without_older_ranges(in_view.all_reads(*place, READS_RANKED))
    ancestry.snapshot.load(trace for _, join in joins for _, trace in join.candidates)
    seen = {each.id: each for pair in joins for each, _ in ancestry.seen_by(*pair, READS_RANKED)}
    return [*in_view.outside_sources(*place), *[*seen.values()][-READS_RANKED:]]


def _without_older_ranges(
    joins: list[tuple[facts.ReadFact, Join]],
) -> list[tuple[facts.ReadFact, Join]]:
    """Keep only the latest read of each chat history from each starting key.

    A history is read again in every turn, and the latest read covers the earlier ones.
    """
    latest = {
        (read.store, read.seen.namespace, read.seen.since): read
        for read, _ in joins
        if read.seen.since is not None
    }
    kept = set(map(id, latest.values()))
    return [(read, join) for read, join in joins if read.seen.since is None or id(read) in kept]


def ranked_inputs(ancestry: Ancestry, node: Node, sentences: Iterable[Sentence]) -> list[Ranked]:
    """Rank a revision's inputs for some of its statements, best first."""
    longest = sorted(sentences, key=lambda each: -len(each.tokens))[:STATEMENTS_RANKED]
    return rank_origins(inputs_in_view(ancestry, node) if longest else [], longest)


def rank_origins(origins: Sequence[InputOrigin], sentences: Sequence[Sentence]) -> list[Ranked]:
    texts = [text_beside(origin, sentences) for origin in origins]
    return [Ranked(origins[r.position], texts[r.position], r) for r in rank(sentences, texts)]


def text_beside(origin: InputOrigin, sentences: Sequence[Sentence]) -> Text:
    """Return an input's statements.

    For a long memory, return only the lines that resemble `sentences`.
    """
    if not isinstance(origin, Node):
        return text_of(origin.item.content)
    if not is_long(origin.content) or len(sentences) > _FEW_STATEMENTS:
        return text_of(origin.content)
    wanted = [each.text for each in sentences]
    if origin.excerpt is None or origin.excerpt[0] != wanted:
        whole = "\n".join(texts_of(origin.content))
        alike = (islice(Question(each).lines_in(whole), _LINES_TRIED) for each in wanted)
        lines = dict.fromkeys(line for own in alike for _, line in own)
        origin.excerpt = wanted, Text.plain("\n".join(lines))
    return origin.excerpt[1]


def new_statements(ancestry: Ancestry, node: Node) -> list[Sentence]:
    """Return the statements of a revision that its record's previous value did not have."""
    before = ancestry.snapshot.previous(node)
    if before and (added := small_edit(before.content, node.content)):
        return added.sentences
    return text_of(node.content).without(text_of(before.content) if before else NOTHING).sentences


def describe_input(ranked: Ranked) -> results.Input:
    origin, score = ranked.origin, round(ranked.rank.score, 3)
    passage = " ".join(each.text for each in passage_for(ranked.rank.sentence, ranked.text))
    if len(passage) > _EXCERPT_CHARACTERS:
        passage = f"{passage[: _EXCERPT_CHARACTERS - 1]}…"
    if isinstance(origin, Node):
        name = label(origin.store, origin.namespace, origin.key)
        turn = origin.judged.author if origin.attempt else None
        return results.Input("revision", name, origin.id, passage, score, turn)
    return results.Input("source", origin.item.name, None, passage, score, origin.judged.turn.id)
