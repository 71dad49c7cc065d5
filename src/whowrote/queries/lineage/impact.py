"""Lists all that came from a revision, and says whether that list is complete."""

from collections.abc import Sequence
from functools import partial

from whowrote.queries import results
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.gc_pause import in_bulk
from whowrote.queries.history.current import current_now
from whowrote.queries.lineage.affected import readers_of
from whowrote.queries.lineage.decisions import Decisions
from whowrote.queries.lineage.limits import limits_of
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.revisions import Describe, describe_revisions
from whowrote.queries.lineage.spread import Reached, Spread
from whowrote.queries.nodes import ORDER, Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.suspicion import SEVERITY


@in_bulk()
def impact(
    snapshot: Snapshot,
    revision: str,
    where: Filter = EVERYTHING,
    limit: int = 100_000,
    judged: Sequence[str] = (),
    *,
    describe: Describe | None = None,
) -> results.Impact:
    """Return what was derived from a revision or exposed to it, and the turns that read it.

    `where` narrows only what is listed: the walk always follows everything. `judged` holds a
    judge's scores for some suspects, each as `ID=SCORE`.
    """
    decisions = Decisions(snapshot)
    spread = walk_from(snapshot, snapshot.revision(revision), decisions, limit, judged)
    return describe_impact(spread, decisions, where, describe)


def walk_from(
    snapshot: Snapshot, root: Node, decisions: Decisions, limit: int, judged: Sequence[str] = ()
) -> Spread:
    spread = Spread(Poisoning(snapshot, [root]), limit, decisions.rulings([root.id], judged=judged))
    spread.follow_suspects()
    return spread


def describe_impact(
    spread: Spread,
    decisions: Decisions,
    where: Filter = EVERYTHING,
    describe: Describe | None = None,
) -> results.Impact:
    poisoning = spread.poisoning
    snapshot, root = poisoning.snapshot, poisoning.roots[0]
    derived = [node for node in sorted(spread.derived, key=ORDER) if node.is_admitted_by(where)]
    exposed = [
        each for each in sorted(spread.exposed, key=worst_first) if each.node.is_admitted_by(where)
    ]
    (subject,) = describe_revisions(poisoning.ancestry, [root])
    subject.current = current_now(snapshot, [root])[root.id]
    nodes = sorted([*derived, *(each.node for each in exposed)], key=ORDER)
    describe = describe or partial(describe_revisions, ranked=False)
    described = {each.revision: each for each in describe(poisoning.ancestry, nodes)}
    for each in exposed:
        listed = described[each.node.id]
        if each.assessment and each.edge:
            listed.suspicion, listed.because = each.assessment.suspicion, each.assessment.because
            listed.words, listed.through = each.assessment.words, each.edge.through
    readers = sorted(readers_of(spread, where), key=lambda reader: reader.time)
    limits, undo = limits_of(spread), decisions.undo_of.get(root.id)
    return results.Impact(
        revision=subject,
        derived=[described[node.id] for node in derived if described[node.id].operation == "put"],
        exposed=[described[each.node.id] for each in exposed],
        turns=list(dict.fromkeys(reader.turn for reader in readers if reader.turn)),
        exhaustive=not limits.gaps,
        gaps=limits.gaps,
        as_of=limits.as_of,
        removed=[described[node.id] for node in derived if described[node.id].operation != "put"],
        readers=readers,
        edges=[each.edge for each in spread.reached.values() if each.edge],
        copies=limits.copies,
        undone_by=undo.turn.id if undo else None,
        sessions=[each for each in limits.sessions if where.session in (None, each.session)],
        accepted=limits.accepted,
        introduced=[each.text for each in poisoning.news(root).sentences],
    )


def worst_first(reached: Reached) -> tuple[int, float, int, str]:
    score = reached.assessment.score if reached.assessment else 0
    return -SEVERITY[reached.grade], -score, *reached.node.order
