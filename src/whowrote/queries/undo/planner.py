"""Decides what becomes of each record that an undo reaches, and what is left for review."""

from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.queries.history.timelines import Entry, Timelines
from whowrote.queries.nodes import Node
from whowrote.queries.plans import Concern, Review, Step, UndoPlan
from whowrote.queries.presenting.diffs import diff
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo.suspects import Suspects
from whowrote.queries.undo.taint import Taint
from whowrote.rules.corrections import repeats
from whowrote.rules.history import DELETED
from whowrote.rules.phrases import text_of

_HARMLESS: set[Concern] = {
    "exposed",
    "correction",
    "not-restorable",
    "left-deleted",
    "undone-before",
    "same-input",
}


class Planner:
    def __init__(
        self, plan: UndoPlan, timelines: Timelines, taint: Taint, suspects: Suspects
    ) -> None:
        self._plan, self._timelines, self._taint = plan, timelines, taint
        self._poisons = {(r.record, r.content.digest) for r in suspects.roots if r.content}
        self._suspects, self._root_ids = suspects, set(plan.roots)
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
        if current.id in bad:
            self._choose(step, node, current, self._past_suspects(node, current, clean))
        elif current.digest != DELETED:
            self._review(node, current, "unwatched" if is_overwritten else "correction")
        return step

    def _past_suspects(self, node: Node, current: Entry, clean: Entry | None) -> Entry | None:
        """Go further back from a value that is clean to this undo, and bad on other evidence."""
        is_removal = current.digest == DELETED
        if current.id in self._root_ids and (is_removal or self._taint.bad[current.id].is_remedy):
            return clean  # to bring it back is the very thing that was asked for
        while clean and (concern := self._suspects.concern(node.record, clean)):
            if is_removal and concern == "undone-before":
                self._review(node, current, "left-deleted")
            elif clean.digest != DELETED:
                self._review(node, clean, concern)
            clean = self._timelines[node.record].last_clean(self._taint.bad, before=clean.id)
        return clean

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
        return node is not None and node.is_remedy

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
            elif node.is_remedy:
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
