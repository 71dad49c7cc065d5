"""What an undo would do, by the ledger alone. `whowrote.undo` checks it against the live store."""

from collections.abc import Sequence

from whowrote.errors import NotFoundError, UsageError
from whowrote.queries.gaps import Coverage
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.lineage.impact import copies_of, own_gaps
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.lineage.text_search import written_after_source
from whowrote.queries.nodes import Node
from whowrote.queries.plans import UndoPlan
from whowrote.queries.results import Gap, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo.earlier_undos import EarlierUndos
from whowrote.queries.undo.open_turns import Bystanders
from whowrote.queries.undo.planner import Planner
from whowrote.queries.undo.suspects import Suspects
from whowrote.queries.undo.taint import Taint


def undo_plan(
    snapshot: Snapshot,
    revision: str | None = None,
    source: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    limit: int = 100_000,
) -> UndoPlan:
    """`revision`, and each of `include` and `exclude`, may also be the id of a turn."""
    if revision is None and not source and not include:
        raise UsageError("Name a revision or a turn to undo, or some text of a source.")
    found = [node for id in filter(None, [revision, *include]) for node in _named(snapshot, id)]
    if source:
        if not (written := written_after_source(snapshot, source, limit)):
            raise NotFoundError("Nothing was written after a source that holds that text.")
        found += written
    spared = {node.id: node for id in exclude for node in _named(snapshot, id)}
    roots = list({node.id: node for node in found if node.id not in spared}.values())
    if not roots:
        raise UsageError("There is nothing to undo: it wrote nothing, or all of it is excluded.")
    spread = Spread(snapshot, roots, limit, spared=spared)
    nodes = [*roots, *spread.derived, *spread.exposed]
    timelines = Timelines(snapshot)
    timelines.load(node.record for node in nodes if node.key is not None)
    taint = Taint(snapshot, timelines, roots, spread)
    taint.add_removals(spared, limit)
    earlier = EarlierUndos(snapshot, timelines, roots, limit)
    stores = sorted({node.store for node in nodes})
    coverage = Coverage(snapshot, stores)
    bystanders = Bystanders(snapshot, coverage, stores, spread, [*roots, *spread.derived])
    since = min(root.time if root.attempt else 0 for root in roots)
    gaps = [*own_gaps(spread, nodes, limit), *coverage.gaps(since, bystanders.include)]
    if any(node.key is None for node in (*roots, *spread.derived)):
        gaps.append(Gap("uncounted-pipeline", "A write named no record, so it cannot be undone."))
    plan = UndoPlan(
        roots=[root.id for root in roots],
        excluded=[*spared],
        exhaustive=not gaps,
        gaps=gaps,
        as_of=moment(coverage.as_of),
        copies=copies_of(snapshot, stores),
        is_repeat=all(root.id in earlier.of_root for root in roots),
    )
    planner = Planner(plan, timelines, taint, Suspects(timelines, earlier, roots, spared))
    planner.add_records(snapshot)
    planner.add_reviews(spread.exposed, list(spared.values()))
    return plan


def _named(snapshot: Snapshot, id: str) -> list[Node]:
    """Return a turn's revisions; or a revision, with the other attempts at its write."""
    if not snapshot.find_revisions(id) and (turns := snapshot.find_turns(id)):
        attempts = [(judged, attempt) for judged in turns for attempt in judged.turn.attempts]
    else:
        node = snapshot.revision(id)
        if node.attempt is None:
            return [node]
        judged, write = node.judged, node.attempt.write
        attempts = [(judged, attempt) for attempt in judged.turn.attempts if attempt.write == write]
    return [Node.of(judged, attempt) for judged, attempt in attempts if attempt.is_revision]
