"""Describes a revision, with its origins and the sources before it."""

from bisect import bisect_right
from collections.abc import Iterable

from whowrote.queries import results
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.nodes import ORDER, Judged, Node
from whowrote.queries.presenting.display import shown
from whowrote.queries.results import moment
from whowrote.rules import facts
from whowrote.rules.lineage import TIME, visible

SOURCES_SHOWN = 5


def describe_source(judged: Judged, source: facts.Source) -> results.Source:
    value, time = shown(source.content), moment(source.time)
    return results.Source(source.name, value, judged.turn.id, time, source.branch)


def describe_revisions(ancestry: Ancestry, nodes: Iterable[Node]) -> list[results.Revision]:
    """Oldest first, which also lets each reuse the origins of those before it."""
    ordered = sorted(nodes, key=ORDER)
    ancestry.explore(ordered)
    return [_describe(ancestry, node) for node in ordered]


def _describe(ancestry: Ancestry, node: Node) -> results.Revision:
    attempt, content, judged = node.attempt, node.content, node.judged
    revision = results.Revision(
        revision=node.id,
        store=node.store,
        namespace=node.namespace,
        key=node.key,
        value=shown(content),
        state="older-than-install" if node.is_older else "unrecorded",
        turn=None,
        trace_id=None,
        tenant=None,
        user=None,
        origins=ancestry.origins(node),
        time=moment(node.time),
    )
    if attempt is not None:
        turn, who, intent = judged.turn, judged.identity, attempt.intent
        revision.state = "refused" if intent and intent.refused else attempt.state
        if turn.id:
            revision.turn, revision.trace_id = turn.id, turn.trace
        revision.tenant, revision.user, revision.session = who.tenant, who.user, who.session
        revision.operation, revision.version = attempt.operation, attempt.version
        revision.attempts = judged.attempts_at[attempt.write]
        revision.undoes = intent.undoes if intent else None
        for link in ancestry.links(node):
            revision.parents.append(results.Parent(link.parent.id, link.basis, link.proved))
        if turn.sources:
            revision.sources = _sources_before(judged, attempt)
    if (content is None or content.json is None) and revision.operation != "delete":
        revision.absent = (content and content.absent) or "not-captured"
    return revision


def _sources_before(judged: Judged, attempt: facts.Attempt) -> list[results.Source]:
    sources, until = judged.turn.sources, visible(judged.turn, attempt.branch, attempt.time)
    end = bisect_right(sources, max(until.values()), key=TIME)
    recent = sources[max(0, end - 10 * SOURCES_SHOWN) : end]
    known = [source for source in recent if source.time <= until.get(source.branch, -1)]
    return [describe_source(judged, source) for source in known[-SOURCES_SHOWN:]]
