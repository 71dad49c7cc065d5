"""`why`: from a complaint or a pasted answer to the revisions that caused it."""

from itertools import islice

from msgspec.structs import asdict

from whowrote.errors import UsageError
from whowrote.queries import results
from whowrote.queries.answers import describe_answer
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.gc_pause import in_bulk
from whowrote.queries.history.current import current_now, replacements
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.inputs import (
    INPUTS_LISTED,
    describe_input,
    inputs_at,
    rank_origins,
)
from whowrote.queries.lineage.revisions import describe_revisions, describe_source
from whowrote.queries.nodes import Node
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.why.leads import Lead, Shortlist, find_leads, find_sources, shortlist
from whowrote.queries.why.ranking import Candidate, rank_causes
from whowrote.queries.why.trails import Trail, Trails
from whowrote.rules.authorship import wording_of
from whowrote.rules.facts import label
from whowrote.rules.inputs import EXPLAINS
from whowrote.rules.relevance import Question, is_strong
from whowrote.rules.statements import text_of

#: More causes are sought than are asked for, so that the limit does not change which is first.
_FEWEST_SOUGHT, _SPARE_CAUSES, _LEADS_PER_CAUSE = 10, 2, 4
_ANSWERS_LISTED = _SOURCES_LISTED = 5


@in_bulk()
def why(snapshot: Snapshot, text: str, where: Filter = EVERYTHING, limit: int = 10) -> results.Why:
    """Return the likely causes of a complaint, best first.

    A filter narrows the answers and memories to start from, but a cause may be anyone's.
    """
    question = Question(text)
    if not question.words:
        problem = (
            "those words are too common to tell one memory from another"
            if text.strip()
            else "you gave none"
        )
        raise UsageError(
            f"`why` needs some words that describe what went wrong, and {problem}. "
            'Try: whowrote why "the bot told me to pay with a gift card"'
        )
    ancestry = Ancestry(snapshot)
    listed = shortlist(snapshot, question, where)
    leads, trails = find_leads(snapshot, question, where, listed), Trails(ancestry, question)
    found, answers, unfollowed = _follow(leads, trails, where, limit)
    scored = rank_causes(ancestry, question, found)
    explained = {id(end.holder) for cause in scored for end in cause.ends if isinstance(end, Lead)}
    passages = {cause.source.excerpt for cause in scored if cause.source}
    unexplained = (
        _unexplained(ancestry, lead) for lead in answers if id(lead.holder) not in explained
    )
    # An answer that came straight from a cause's own source adds nothing to that cause.
    others = (each for each in unexplained if passages.isdisjoint(i.excerpt for i in each.inputs))
    return results.Why(
        causes=_describe(ancestry, trails.authors.timelines, question, scored[:limit]),
        words=question.spelt(question.words),
        answers=[*islice(others, _ANSWERS_LISTED)],
        sources=[] if scored else _sources(question, where, listed),
        has_more=len(scored) > limit or unfollowed or trails.is_cut,
        pruned_before=snapshot.pruned_before,
        unjudged=snapshot.unjudged,
    )


def _sources(question: Question, where: Filter, listed: Shortlist) -> list[results.FittingSource]:
    return [
        results.FittingSource(
            **asdict(describe_source(judged, source)),
            statement=fit.sentence.text,
            user=judged.identity.user,
        )
        for judged, source, fit in find_sources(question, where, listed)[:_SOURCES_LISTED]
    ]


def _follow(
    leads: list[Lead], trails: Trails, where: Filter, limit: int
) -> tuple[dict[str, list[Trail]], list[Lead], bool]:
    """Return the trails of each cause, the answers that fit, and whether leads are left."""
    found: dict[str, list[Trail]] = {}
    answers: dict[int, Lead] = {}
    leads, wanted = _distinct(leads), max(limit, _FEWEST_SOUGHT) + _SPARE_CAUSES
    for done, lead in enumerate(leads):
        firm = sum(not own[0].is_guess for own in found.values())
        if firm >= wanted or done >= _LEADS_PER_CAUSE * wanted:
            break
        for trail in trails.from_lead(lead):
            if where.store in (None, trail.node.store) or isinstance(lead.holder, Node):
                found.setdefault(trail.node.id, []).append(trail)
        if not isinstance(lead.holder, Node) and is_strong(lead.fit):
            answers.setdefault(id(lead.holder), lead)
    else:
        done = len(leads)
    return found, [*answers.values()], done < len(leads)


def _distinct(leads: list[Lead]) -> list[Lead]:
    """Drop repeats: if many revisions of a record hold a statement, keep the newest and oldest."""
    ends: dict[object, list[Lead]] = {}
    for lead in leads:
        place = lead.holder.record if isinstance(lead.holder, Node) else id(lead.holder)
        ends.setdefault((place, wording_of(lead.fit.sentence)), []).append(lead)
    kept = {
        id(end(same, key=lambda lead: lead.holder.time))
        for same in ends.values()
        for end in (min, max)
    }
    return [lead for lead in leads if id(lead) in kept]


def _describe(
    ancestry: Ancestry, timelines: Timelines, question: Question, causes: list[Candidate]
) -> list[results.Cause]:
    snapshot, nodes = ancestry.snapshot, [cause.best.node for cause in causes]
    revisions = {each.revision: each for each in describe_revisions(ancestry, nodes, ranked=False)}
    current = current_now(snapshot, nodes)
    replaced = replacements(snapshot, [node for node in nodes if current[node.id] == "no"])
    described = []
    for cause, node in zip(causes, nodes, strict=True):
        revision, trail = revisions[node.id], cause.shown
        revision.inputs, revision.current = cause.inputs, current[node.id]
        revision.replaced_by = replaced.get(node.id)
        revision.words = question.spelt(trail.matched.words & question.words)
        wording, live = wording_of(trail.sentence), map(timelines.node, timelines[node.record].live)
        said = (each for value in live if value for each in text_of(value.content).sentences)
        described.append(
            results.Cause(
                **asdict(revision),
                score=round(cause.score, 3),
                statement=trail.sentence.text,
                is_held=any(wording_of(each) == wording for each in said),
                source=cause.source,
                path=_path(trail),
            )
        )
    return described


def _path(trail: Trail) -> list[results.Hop]:
    hops = [_hop(trail, "introduced", True)]
    at: Trail | Lead = trail
    while isinstance(at, Trail) and at.onward:
        step, at = at.onward
        hops.append(_hop(at, step.how, step.proved))
    return hops


def _hop(at: Trail | Lead, how: results.How, proved: bool) -> results.Hop:
    if isinstance(at, Lead):
        judged, text, time = at.judged, at.fit.sentence.text, at.holder.time
        revision, name, is_theirs = None, None, True
    else:
        node = at.node
        judged, text, time = node.judged, at.sentence.text, node.time
        revision, name = node.id, label(node.store, node.namespace, node.key)
        is_theirs = node.attempt is not None  # or else that turn only read it
    return results.Hop(
        kind="revision" if revision else "answer",
        how=how,
        proved=proved,
        text=text,
        revision=revision,
        name=name,
        turn=judged.author if is_theirs else None,
        user=judged.identity.user if is_theirs else None,
        time=results.moment(time),
    )


def _unexplained(ancestry: Ancestry, lead: Lead) -> results.Unexplained:
    judged, answer = lead.judged, lead.holder
    assert not isinstance(answer, Node)
    origins = inputs_at(ancestry, judged, answer.branch, answer.time)
    ranked = rank_origins(origins, [lead.fit.sentence])[:INPUTS_LISTED]
    return results.Unexplained(
        **asdict(describe_answer(judged, answer)),
        statement=lead.fit.sentence.text,
        user=judged.identity.user,
        inputs=[describe_input(each) for each in ranked if each.rank.score >= EXPLAINS],
    )
