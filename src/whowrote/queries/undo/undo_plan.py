"""Plans an undo from the ledger alone. `whowrote.undo` checks the plan against the live store."""

from collections.abc import Sequence

from whowrote.errors import UsageError
from whowrote.queries.acceptance import gap_id
from whowrote.queries.gc_pause import in_bulk
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.decisions import Decisions
from whowrote.queries.lineage.limits import limits_of
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.results import Gap
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo.contributions import Contributions
from whowrote.queries.undo.earlier_undos import EarlierUndos
from whowrote.queries.undo.including import first_written, included_before, with_included
from whowrote.queries.undo.objections import Objections, inputs_of_merges
from whowrote.queries.undo.planner import Planner
from whowrote.queries.undo.reviews import Reviews
from whowrote.queries.undo.roots import ids_named, nodes_named, written_from_source
from whowrote.queries.undo.sweep import Sweep
from whowrote.queries.undo.taint import Taint
from whowrote.queries.undo_results import UndoPlan
from whowrote.rules.suspicion import Poison


@in_bulk()
def undo_plan(
    snapshot: Snapshot,
    revision: str | None = None,
    source: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    likely: bool = False,
    dismiss_possible: bool = False,
    roots: Sequence[str] = (),
    judged: Sequence[str] = (),
    limit: int = 100_000,
    *,
    walked: Spread | None = None,
) -> UndoPlan:
    """Return the plan for undoing a revision, or all that was written from a source.

    `revision`, and each of `include` and `exclude`, may also be the id of a turn. To make an
    earlier plan again, pass its `roots`. `judged` is as for `impact`. If the walk of an
    impact is given as `walked`, the plan uses it where it would make the same one.
    """
    excluded = ids_named(snapshot, exclude)
    starts = [node for id in filter(None, [revision, *roots]) for node in nodes_named(snapshot, id)]
    starts += written_from_source(snapshot, source, limit) if source else []
    included = [node for id in include for node in nodes_named(snapshot, id)]
    if any(not node.is_remedy for node in starts):
        included = [first_written(snapshot, node) for node in included]
        included += [] if roots else included_before(snapshot, starts)
    if again := {node.id for node in included}.intersection(roots):
        starts = [node for node in starts if node.id not in again] or starts
    # Including an input of a merge that is being undone means that the user wants that input back.
    merged = inputs_of_merges(Ancestry(snapshot), starts) if included else {}
    wanted = [node.id for node in included if node.id in merged]
    found = [*starts, *(node for node in included if node.id not in merged)]
    if not (found or revision):
        raise UsageError("Name a revision or a turn to undo, or some text of a source.")
    if not (nodes := list({node.id: node for node in found if node.id not in excluded}.values())):
        raise UsageError(
            "There is nothing to undo: the turn wrote nothing, or every revision that you named "
            "is excluded."
        )

    ids, first = [node.id for node in nodes], {node.id for node in starts}
    poisoning = Poisoning(snapshot, [node for node in nodes if node.id in first])
    poisoning = with_included(poisoning, nodes, limit)
    decisions = Decisions(snapshot, ids)
    rulings = decisions.rulings(ids, exclude=excluded, judged=judged)
    if walked and not poisoning.is_take_back and walked.is_walk_of(poisoning, limit, rulings):
        spread, poisoning = walked, walked.poisoning
    else:
        spread = Spread(poisoning, limit, rulings)
        if not poisoning.is_take_back:
            spread.follow_suspects()
    taint = Taint(spread, likely=likely)
    taint.add_removals(excluded, limit)
    reviews = Reviews(spread, dict(rulings.dismissed))
    earlier = EarlierUndos(poisoning.ancestry, decisions, limit)
    objections = Objections(poisoning, earlier, {*excluded, *wanted})
    steps = Planner(
        spread, taint, objections, reviews, Contributions(spread, likely=likely)
    ).steps()
    reviews.add_suspects(taint.bad)
    for node in (node for node in found if node.id in excluded):
        if entry := reviews.live_entry(node):
            reviews.add(node, entry, "excluded")
    gaps = [] if poisoning.is_take_back else _sweep(spread, taint, reviews, limit)
    if any(node.key is None for node in taint.bad.values()):
        message = "A write named no record, so it cannot be undone."
        gaps.append(Gap("uncounted-pipeline", message, gap=gap_id("unnamed", *ids)))
    dismissing = reviews.dismiss_possible() if dismiss_possible else []
    limits = limits_of(spread, bad=taint.bad.values(), more=gaps)
    return UndoPlan(
        roots=ids,
        excluded=[*excluded],
        wanted=[node.id for node in included],
        likely=likely,
        included=[each.node.id for each in spread.graded("likely")] if likely else [],
        dismissing=dismissing,
        dismissed_ids=[*rulings.dismissed, *dismissing],
        steps=[step for step in steps if step.action != "leave"],
        settled=[step for step in steps if step.action == "leave"],
        review=reviews.open,
        dismissed=reviews.dismissed,
        cleared=reviews.cleared,
        poison=Poison() if poisoning.is_take_back else poisoning.weighed.poison,
        tainted=[id for id, each in spread.reached.items() if each.grade != "cleared"],
        sessions=[] if poisoning.is_take_back else limits.sessions,
        exhaustive=not limits.gaps,
        gaps=limits.gaps,
        accepted=limits.accepted,
        as_of=limits.as_of,
        copies=limits.copies,
        is_repeat=all(id in decisions.undo_of for id in ids),
    )


def _sweep(spread: Spread, taint: Taint, reviews: Reviews, limit: int) -> list[Gap]:
    poisoning = spread.poisoning
    sweep = Sweep(poisoning, limit)
    spread.hold_sessions_of(sweep.turns)
    hits = list(sweep.hits(taint.bad))
    poisoning.timelines.load(hit.node.record for hit in hits)
    for hit in hits:
        if entry := reviews.live_entry(hit.node):
            reviews.add_hit(hit, entry)
    is_cut = sweep.is_truncated and not spread.is_truncated
    return [Gap("truncated", "The sweep stopped at its limit of traces. Raise the limit.")] * is_cut
