"""Describes a revision, with its origins and the sources before it."""

from collections.abc import Callable, Iterable

from whowrote.ledger.guard.suspensions import revisions_among
from whowrote.queries import results
from whowrote.queries.lineage.ancestors import Ancestors
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.families import Deed
from whowrote.queries.lineage.inputs import (
    INPUTS_LISTED,
    describe_input,
    inputs_in_view,
    new_statements,
    ranked_inputs,
)
from whowrote.queries.lineage.trust import Trusts
from whowrote.queries.nodes import ORDER, Judged, Node
from whowrote.queries.presenting.display import shown
from whowrote.queries.results import moment
from whowrote.rules import facts
from whowrote.rules.inputs import EXPLAINS
from whowrote.rules.lineage import TIME
from whowrote.rules.trust import Trust

SOURCES_SHOWN = 5

#: A way to describe revisions, which it gets oldest first. A page that shows no lineage saves time
#: by giving a query one that finds none.
Describe = Callable[[Ancestry, list[Node]], list[results.Revision]]


def describe_source(judged: Judged, source: facts.SourceFact) -> results.Source:
    value, time = shown(source.content), moment(source.time)
    return results.Source(source.name, value, judged.turn.id, time, source.branch)


def describe_revisions(
    ancestry: Ancestry,
    nodes: Iterable[Node],
    *,
    ranked: bool = True,
    ancestors: Ancestors | None = None,
) -> list[results.Revision]:
    """Describe revisions with their lineage and trust. With `ranked`, also rank their inputs.

    The result is oldest first, which lets each revision reuse the origins of those before it.
    """
    ordered, ancestors = sorted(nodes, key=ORDER), ancestors or Ancestors(ancestry)
    ancestors.explore(ordered)
    described = [_describe(ancestry, node, ancestors.origins(node), ranked) for node in ordered]
    trusts = Trusts(ancestry).of_many(ordered, weigh_all=ranked)
    return _with_standing(ancestry, ordered, described, trusts)


def describe_with_trust(ancestry: Ancestry, nodes: list[Node]) -> list[results.Revision]:
    """Describe revisions with their trust, but without their lineage."""
    trusts = Trusts(ancestry).of_many(nodes, weigh_all=True)
    return _with_standing(ancestry, nodes, [*map(describe_value, nodes)], trusts)


def describe_briefly(ancestry: Ancestry, nodes: list[Node]) -> list[results.Revision]:
    """Describe revisions without their lineage, and with no trust unless they are untrusted."""
    untrusted = Trusts(ancestry).untrusted_among(nodes)
    trusts: list[Trust | None] = ["untrusted" if node.id in untrusted else None for node in nodes]
    return _with_standing(ancestry, nodes, [*map(describe_value, nodes)], trusts)


def _with_standing(
    ancestry: Ancestry,
    nodes: list[Node],
    described: list[results.Revision],
    trusts: Iterable[Trust | None],
) -> list[results.Revision]:
    """Add each revision's trust, and whether it is suspended."""
    suspended = revisions_among(ancestry.snapshot.session, {node.record for node in nodes})
    for revision, trust in zip(described, trusts, strict=True):
        revision.trust, revision.suspended = trust, revision.revision in suspended
    return described


def describe_value(node: Node) -> results.Revision:
    """Describe a revision without its lineage, which can take long to find."""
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
        origins=[judged.turn.id] if attempt and judged.author else [],
        time=moment(node.time),
    )
    if attempt is not None:
        turn, who, intent = judged.turn, judged.identity, attempt.intent
        revision.state = "refused" if intent and intent.refused else attempt.state
        if node.is_held:
            revision.state = "held"
        revision.outside = judged.is_outside
        if judged.author:
            revision.turn, revision.trace_id = turn.id, turn.trace
        revision.tenant, revision.user, revision.session = who.tenant, who.user, who.session
        revision.operation, revision.version = attempt.operation, attempt.version
        revision.attempts = judged.attempts_at[attempt.write]
        if intent is not None:
            revision.undoes, revision.adopted = intent.undoes, intent.adopted
            revision.lead = intent.closed_turn
    if (content is None or content.json is None) and revision.operation != "delete":
        revision.absent = (content and content.absent) or "not-captured"
    return revision


def _describe(ancestry: Ancestry, node: Node, origins: list[str], ranked: bool) -> results.Revision:
    attempt, content, judged = node.attempt, node.content, node.judged
    revision, turn = describe_value(node), judged.turn
    revision.origins = origins
    if attempt is not None:
        for link in ancestry.links(node):
            revision.parents.append(results.Parent(link.parent.id, link.basis, link.proved))
        explaining = _add_inputs(ancestry, node, revision) if ranked and content else []
        if explaining or turn.sources or turn.outer or ranked:
            in_view = ancestry.in_view.sources(judged, attempt.branch, attempt.time)
            _add_sources(revision, in_view, explaining)
    return revision


def _add_inputs(
    ancestry: Ancestry, node: Node, revision: results.Revision
) -> list[Deed[facts.SourceFact]]:
    """Set a revision's best inputs, and return the sources among them that explain it."""
    if not inputs_in_view(ancestry, node):
        return []
    best = ranked_inputs(ancestry, node, new_statements(ancestry, node))[:INPUTS_LISTED]
    revision.inputs = [*map(describe_input, best)]
    return [e.origin for e in best if isinstance(e.origin, Deed) and e.rank.score >= EXPLAINS]


def _add_sources(
    revision: results.Revision,
    in_view: list[Deed[facts.SourceFact]],
    explaining: list[Deed[facts.SourceFact]],
) -> None:
    listed = {id(each.item): each for each in (*explaining, *in_view[-SOURCES_SHOWN:])}
    ordered = sorted(listed.values(), key=TIME)
    revision.sources = [describe_source(each.judged, each.item) for each in ordered]
    revision.more_sources = sum(id(each.item) not in listed for each in in_view)
