"""Gathers a poison's cause, its spread, whom it reached, what was done, and what is left."""

from collections.abc import Sequence

from whowrote.errors import UsageError
from whowrote.ledger.guard import suspensions
from whowrote.queries.acting.reach import unfiltered_stores
from whowrote.queries.gc_pause import in_bulk
from whowrote.queries.history.current import current_now
from whowrote.queries.incident.audience import replies_of, users_of
from whowrote.queries.incident.measures import actions_about
from whowrote.queries.incident.results import Incident, Remaining
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.decisions import Decisions
from whowrote.queries.lineage.impact import describe_impact, walk_from
from whowrote.queries.lineage.inputs import describe_input, ranked_inputs
from whowrote.queries.lineage.revisions import Describe
from whowrote.queries.lineage.trust import Trusts
from whowrote.queries.nodes import Node
from whowrote.queries.results import Input, Revision, Source
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo.undo_plan import undo_plan
from whowrote.queries.undo_results import UndoPlan
from whowrote.rules.inputs import EXPLAINS


@in_bulk()
def incident(
    snapshot: Snapshot, revision: str, limit: int = 100_000, *, describe: Describe | None = None
) -> Incident:
    root = snapshot.revision(revision)
    if root.attempt is not None and not root.attempt.is_revision:
        raise UsageError(
            f"The write {root.id} left nothing in its record, so it caused no incident. "
            "`whowrote log` lists the record's revisions."
        )
    decisions = Decisions(snapshot)
    spread = walk_from(snapshot, root, decisions, limit)
    found = describe_impact(spread, decisions, describe=describe)
    plan = undo_plan(snapshot, root.id, limit=limit, walked=spread)
    tainted = [*found.derived, *(each for each in found.exposed if each.suspicion != "cleared")]
    mark_current(snapshot, tainted)
    live = [snapshot.node(each.revision) for each in tainted if each.current != "no"]
    replies = replies_of(found.readers, plan.poison)
    passage = _passage_of(snapshot, root, found.revision)
    return Incident(
        impact=found,
        plan=plan,
        passage=passage,
        source=_source_of(found.revision, passage),
        users=users_of(found.readers, replies),
        replies=replies,
        suspended=[each.revision for each in (found.revision, *tainted) if each.suspended],
        is_suspended=any(row.root == root.id for row in suspensions_of(snapshot, root)),
        actions=actions_about(snapshot, root.id, plan.accepted),
        remaining=remaining_of(plan),
        unfiltered=unfiltered_stores(snapshot, [root, *filter(None, live)]),
    )


def mark_current(snapshot: Snapshot, revisions: Sequence[Revision]) -> None:
    """Set `current` on each revision, to say whether its record still holds it."""
    nodes = [node for each in revisions if (node := snapshot.node(each.revision))]
    current = current_now(snapshot, nodes) if nodes else {}
    for revision in revisions:
        revision.current = current.get(revision.revision)


def remaining_of(plan: UndoPlan) -> Remaining:
    """Count what a plan has left to do.

    A session with no known transcript cannot be mended, and is not counted.
    """
    return Remaining(
        records=len(plan.steps),
        suspects=sum(each.unsure for each in plan.review),
        sessions=sum(bool(each.transcript) and not each.mended for each in plan.sessions),
        gaps=len(plan.gaps),
    )


def _passage_of(snapshot: Snapshot, root: Node, revision: Revision) -> Input | None:
    """Return the input that most likely gave the poison.

    One write may add the user's words beside a page's. Then it is the page that counts, even if the
    user's words are matched better.
    """
    inputs = revision.inputs
    if revision.trust == "untrusted":
        leads = Trusts(ancestry := Ancestry(snapshot)).of(root).leads
        if added := [sentence for sentence, lead in leads.items() if lead.author == root.id]:
            inputs = [*map(describe_input, ranked_inputs(ancestry, root, added)[:1])]
    return next((each for each in inputs if each.score >= EXPLAINS), None)


def _source_of(root: Revision, passage: Input | None) -> Source | None:
    """Return the source that a passage is from, among the results of calls to the same tool."""
    named = [each for each in root.sources if passage and each.name == passage.name]
    start = passage.excerpt.strip("… ")[:40] if passage else ""
    return next((each for each in named if start in str(each.value)), named[-1] if named else None)


def suspensions_of(snapshot: Snapshot, node: Node) -> list[suspensions.SuspensionRow]:
    """Return the suspensions that stand, and that name this revision."""
    rows = suspensions.standing_in(snapshot.session, [node.record])
    return [row for row in rows if row.revision == node.id]
