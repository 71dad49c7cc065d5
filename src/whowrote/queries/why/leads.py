"""Finds the statements, in memories and in answers, that best fit a question."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from whowrote.evidence.content import texts_of
from whowrote.evidence.events import Content
from whowrote.ledger.text import retrieval
from whowrote.queries.filters import Filter
from whowrote.queries.nodes import Judged, Node, unrecorded_id
from whowrote.queries.snapshot import Snapshot
from whowrote.rules import facts
from whowrote.rules.authorship import is_long
from whowrote.rules.relevance import Fit, Question, is_strong, is_worth_listing
from whowrote.rules.statements import Sentence, sentences_in, text_of

#: A match that scores less than this share of the best is left out.
NEAR_THE_BEST = 0.4
#: At most this many of a long value's matching lines are split into statements.
_LINES_READ = 40
#: A leaf of so few words, as in `"diet": "vegan"`, takes its meaning from its field's name.
_NEEDS_ITS_FIELD = 2


class Lead(Struct, gc=False):
    """A statement that fits the question, and the memory or answer that holds it."""

    judged: Judged
    holder: Node | facts.AnswerFact
    fit: Fit
    score: float


class _Searched(NamedTuple):
    """A statement as written, and as it is compared, which may add its field's name."""

    written: Sentence
    compared: Sentence


class Shortlist(NamedTuple):
    """The turns that are compared with a question."""

    turns: list[Judged]
    is_searched: bool  # the index chose them, and so has weighed the question's words


def shortlist(snapshot: Snapshot, question: Question, where: Filter) -> Shortlist:
    session, of_turns = snapshot.session, replace(where, store=None)
    if of_turns == Filter():
        traces = retrieval.few_traces(session)
    else:
        traces = retrieval.traces_of_turns(session, of_turns.criteria)
    is_searched = traces is None or len(traces) > retrieval.TRACES
    if traces is None or is_searched:
        traces = retrieval.best_traces(session, question, traces)
    snapshot.load(traces)
    return Shortlist([judged for trace in traces for judged in snapshot.turns(trace)], is_searched)


def find_leads(
    snapshot: Snapshot, question: Question, where: Filter, listed: Shortlist
) -> list[Lead]:
    """Return the leads, best first, or none if even the best is weak."""
    turns = {
        judged: [
            (holder, statement)
            for holder in _holders(snapshot, judged, where)
            for statement in _searched(judged, holder.content, question)
        ]
        for judged in listed.turns
    }
    if not listed.is_searched:
        question.weigh_among([each.compared for said in turns.values() for _, each in said])
    leads: list[Lead] = []
    for judged, said in turns.items():
        fits = [
            (holder, replace(fit, sentence=each.written))
            for holder, each in said
            if (fit := question.fit(each.compared))
        ]
        scores = question.scores([fit for _, fit in fits])
        leads += (Lead(judged, *pair, score) for pair, score in zip(fits, scores, strict=True))
    if not any(is_strong(lead.fit) for lead in leads):
        return []
    leads = [lead for lead in leads if is_worth_listing(lead.fit)]
    leads.sort(key=lambda lead: (-round(lead.score, 9), -lead.holder.time))
    return [lead for lead in leads if lead.score >= NEAR_THE_BEST * leads[0].score]


def find_sources(
    question: Question, where: Filter, listed: Shortlist
) -> list[tuple[Judged, facts.SourceFact, Fit]]:
    """Return the questions, tool results and documents that fit well, best first."""
    sources = [
        (judged, source, _sentences(source.content, question))
        for judged in listed.turns
        for source in judged.turn.sources
        if where.admits(judged.identity, None, source.time)
    ]
    if not listed.is_searched:
        question.weigh_among([sentence for _, _, said in sources for sentence in said])
    found = []
    for judged, source, said in sources:
        fits = [fit for fit in map(question.fit, said) if fit and is_strong(fit)]
        if fits:
            found.append((judged, source, max(fits, key=lambda fit: fit.share)))
    found.sort(key=lambda each: (-round(each[2].share, 9), -each[1].time))
    return [each for each in found if each[2].share >= NEAR_THE_BEST * found[0][2].share]


def _holders(
    snapshot: Snapshot, judged: Judged, where: Filter
) -> Iterator[Node | facts.AnswerFact]:
    """Yield a turn's answers, what it wrote, and what it read that no recorded write left."""
    turn, who = judged.turn, judged.identity
    for attempt in turn.attempts:
        if attempt.is_revision and where.admits(who, attempt.store, attempt.began):
            yield Node.of(judged, attempt)
    for read, join in zip(turn.reads, judged.joins, strict=True):
        id = unrecorded_id(read, join) if where.admits(who, read.store, read.time) else ""
        if id and (node := snapshot.unrecorded(read.record, id)):
            yield node
    yield from (answer for answer in turn.answers if where.admits(who, None, answer.time))


def _searched(judged: Judged, content: Content | None, question: Question) -> Iterator[_Searched]:
    """Yield the statements of a value that the question is compared with.

    Fields such as `kind` count, except for time stamps, hashes and the turn's own identity.
    """
    if is_long(content):
        yield from (_Searched(each, each) for each in _sentences(content, question))
        return
    who = judged.identity
    for statement in text_of(content).statements:
        sentence = compared = statement.sentence
        if statement.is_label and (
            statement.is_bookkeeping or sentence.text in (who.user, who.tenant, who.session)
        ):
            continue
        field = "" if statement.is_key else statement.field
        if field and len(sentence.words) <= _NEEDS_ITS_FIELD and field not in sentence.text:
            compared = Sentence(f"{field}: {sentence.text}")
        yield _Searched(sentence, compared)


def _sentences(content: Content | None, question: Question) -> list[Sentence]:
    if not is_long(content):
        return text_of(content).sentences
    lines = islice(question.lines_in("\n".join(texts_of(content))), _LINES_READ)
    return [sentence for _, line in lines for sentence in sentences_in(line)]
