"""What an undo would do, by the ledger alone. `whowrote.undo` checks it against the live store."""

from collections.abc import Iterator, Sequence

from whowrote.errors import NotFoundError, UsageError
from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.queries.earlier_undos import EarlierUndos
from whowrote.queries.gaps import Coverage
from whowrote.queries.impact import copies_of, own_gaps
from whowrote.queries.log import diff
from whowrote.queries.nodes import Node
from whowrote.queries.plans import REMEDY_TURN, Concern, Review, Step, UndoPlan
from whowrote.queries.results import Gap, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.spread import Spread
from whowrote.queries.taint import Taint
from whowrote.queries.text_search import written_after_source
from whowrote.queries.timelines import Entry, Timelines
from whowrote.rules.corrections import repeats
from whowrote.rules.history import DELETED
from whowrote.rules.phrases import text_of

_HARMLESS: set[Concern] = {"exposed", "correction", "not-restorable", "left-deleted"}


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
    spread = Spread(snapshot, roots[0], limit, others=roots[1:], spared=spared)
    nodes = [*roots, *spread.derived, *spread.exposed]
    timelines = Timelines(snapshot)
    timelines.load(node.record for node in nodes if node.key is not None)
    stores = sorted({node.store for node in nodes})
    coverage = Coverage(snapshot, stores)
    gaps = [*own_gaps(spread, nodes, limit), *gaps_since(snapshot, coverage, roots)]
    if any(node.key is None for node in (*roots, *spread.derived)):
        gaps.append(Gap("uncounted-pipeline", "A write named no record, so it cannot be undone."))
    plan = UndoPlan(
        roots=[root.id for root in roots],
        excluded=[*spared],
        exhaustive=not gaps,
        gaps=gaps,
        as_of=moment(coverage.as_of),
        copies=copies_of(snapshot, stores),
    )
    taint = Taint(snapshot, timelines, roots, spread)
    taint.add_removals(spared, limit)
    planner = _Planner(plan, timelines, taint, roots)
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


def gaps_since(snapshot: Snapshot, coverage: Coverage, roots: Sequence[Node]) -> Iterator[Gap]:
    """A remedy that was cut short hides nothing: each write was announced, and is read back."""
    since = min((root.time if root.attempt else 0 for root in roots), default=0)
    for gap in coverage.gaps(since):
        turns = snapshot.find_turns(gap.turn) if gap.turn else []
        if not any(judged.turn.name == REMEDY_TURN and not judged.turn.reads for judged in turns):
            yield gap


class _Planner:
    def __init__(
        self, plan: UndoPlan, timelines: Timelines, taint: Taint, roots: list[Node]
    ) -> None:
        self._plan, self._timelines, self._taint = plan, timelines, taint
        self._poisons = {(r.record, r.content.digest) for r in roots if r.content}
        self._earlier = EarlierUndos(timelines, taint)
        self._reviewed: set[str] = set()

    def add_records(self, snapshot: Snapshot) -> None:
        bad = self._taint.bad
        records = {n.record: n for n in bad.values() if len(n.record) > NAMESPACE_WIDTH}
        cleans = {record: self._timelines[record].last_clean(bad) for record in records}
        snapshot.load(clean.trace for clean in cleans.values() if clean and clean.trace)
        for node in sorted(records.values(), key=lambda n: (n.store, n.namespace, n.key)):
            if self._timelines[node.record].live:
                step = self._step(node, cleans[node.record])
                (self._plan.settled if step.action == "leave" else self._plan.steps).append(step)

    def _step(self, node: Node, clean: Entry | None) -> Step:
        timelines, bad = self._timelines, self._taint.bad
        timeline = timelines[node.record]
        last = timeline.live[-1]
        is_overwritten = last.trace is None and last.id not in bad
        held = next((e for e in reversed(timeline.live) if e.id in bad), None)
        current = last if is_overwritten else held or last
        step = Step(
            store=node.store,
            namespace=node.namespace,
            key=node.key or "",
            action="leave",
            current=timelines.describe(current, self._taint.edges.get(current.id)),
            bad=sorted({entry.digest for entry in timeline.entries if entry.id in bad} - {DELETED}),
            good=[entry.digest for entry in timeline.live if entry.id not in bad],
        )
        is_removal = current.id in bad and current.digest == DELETED
        if (
            is_removal
            and clean
            and clean.digest != DELETED
            and self._earlier.left_deleted(bad[current.id])
        ):
            self._review(node, current, "left-deleted")
        elif current.id in bad:
            self._choose(step, node, current, clean)
        elif current.digest != DELETED:
            self._review(node, current, "unwatched" if is_overwritten else "correction")
        return step

    def _choose(self, step: Step, node: Node, current: Entry, clean: Entry | None) -> None:
        timelines = self._timelines
        old, new = timelines.node(current), timelines.node(clean)
        target = DELETED
        if clean is not None:
            value = timelines.describe(clean)
            if value.absent is None or clean.digest == current.digest != "":
                step.restored, target = value, clean.digest
            else:
                step.note = f"It cannot be restored: its last clean value is {value.absent}."
                if current.digest == DELETED:
                    self._review(node, clean, "not-restorable")
            if step.restored and self._may_be_poisoned(node.record, clean, current):
                self._review(node, clean, "same-text")
        step.good.append(target)
        live = timelines[node.record].live
        # Some stores replace a record by deleting it first, which a crash can leave half done.
        if current.digest == DELETED or any(map(self._is_cut_short, live)):
            step.bad.append(DELETED)
        if all(entry.digest == target for entry in live if entry.id in self._taint.bad):
            return
        step.action = "remove" if target == DELETED else "restore"
        if step.action == "restore" and new and new.attempt and new.attempt.intent:
            step.options = new.attempt.intent.options or {}
        step.diff = diff(
            old.content if old else None, new.content if new and step.restored else None
        )
        if len(live) > 1 and step.note is None:
            step.note = "Writes to it raced or are in doubt. The store will show which one stands."

    def _may_be_poisoned(self, record: str, clean: Entry, current: Entry) -> bool:
        """A value with no lineage from the poison can still say the same."""
        if clean.id in self._taint.doubtful or (record, clean.digest) in self._poisons:
            return True
        node, root = self._timelines.node(clean), self._taint.root_of(current.id)
        return node is not None and root is not None and self._echoes(node, root)

    def _echoes(self, node: Node, root: Node) -> bool:
        """In the root's own record, an earlier value may well hold all of its words."""
        return node.record != root.record and repeats(text_of(node.content), self._taint.news(root))

    def _is_cut_short(self, entry: Entry) -> bool:
        node = None if entry.is_proved else self._timelines.node(entry)
        return node is not None and node.judged.turn.name == REMEDY_TURN

    def add_reviews(self, exposed: list[Node], spared: list[Node]) -> None:
        groups: dict[Concern, list[Node]] = {
            "excluded": spared,
            "perhaps-correction": list(self._taint.doubtful.values()),
            "exposed": exposed,
        }
        for concern, nodes in groups.items():
            for node in nodes:
                for entry in self._timelines[node.record].live if node.key is not None else ():
                    if entry.id == node.id and entry.digest != DELETED:
                        self._review(node, entry, concern)
        self._plan.review.sort(key=lambda review: (not review.unsure, review.current.time))

    def _review(self, place: Node, entry: Entry, concern: Concern) -> None:
        if entry.id in self._reviewed:
            return
        self._reviewed.add(entry.id)
        taint, node = self._taint, self._timelines.node(entry)
        value = self._timelines.describe(entry, taint.edges.get(entry.id))
        root = taint.root_of(entry.id) or taint.root_of(place.id)
        if entry.id in self._plan.excluded:
            concern = "excluded"
        elif entry.id in taint.doubtful:
            concern = "perhaps-correction"
        elif concern in ("exposed", "correction") and node and root:
            is_blind = value.absent or (root.content and root.content.json is None)
            if (place.record, entry.digest) in self._poisons or self._echoes(node, root):
                concern = "same-text"
            elif node.judged.turn.name == REMEDY_TURN:
                return
            elif is_blind and value.basis:
                concern = "no-content"
            elif repeats(text_of(node.content), taint.news(root)):
                concern = "same-text"
        self._plan.review.append(
            Review(
                store=place.store,
                namespace=place.namespace,
                key=place.key,
                current=value,
                concern=concern,
                unsure=concern not in _HARMLESS,
            )
        )
