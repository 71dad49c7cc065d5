"""Decides what becomes of each record that an undo reaches."""

import re

from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.queries.history.timelines import TimelineEntry
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Node
from whowrote.queries.presenting.diffs import diff
from whowrote.queries.undo.contributions import Contributions
from whowrote.queries.undo.editing import Editor
from whowrote.queries.undo.kept_suspects import Leftovers
from whowrote.queries.undo.objections import Objections
from whowrote.queries.undo.reviews import Reviews
from whowrote.queries.undo.taint import Taint
from whowrote.queries.undo_results import Step
from whowrote.rules.history import DELETED
from whowrote.rules.statements import text_of
from whowrote.rules.suspicion import evidence_of_run

_is_uuid = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}").fullmatch
_MAY_BE_LOST = (
    "The ledger knows no earlier value. If one from before the install was overwritten without "
    "being read, it is lost: look in your backups."
)


class Planner:
    def __init__(
        self,
        spread: Spread,
        taint: Taint,
        objections: Objections,
        reviews: Reviews,
        contributions: Contributions,
    ) -> None:
        self._spread, self._poisoning = spread, spread.poisoning
        self._timelines, self._taint = spread.poisoning.timelines, taint
        self._objections, self._reviews = objections, reviews
        self._editor = Editor(spread.poisoning, taint.bad, contributions)
        self._leftovers = Leftovers(spread.poisoning, taint.bad, contributions)
        self._tainted_inputs: set[str] = set()  # earlier values that must not come back either
        roots = spread.poisoning.roots
        self._root_ids = {root.id for root in roots}
        self._poisons = {(root.record, root.content.digest) for root in roots if root.content}

    def steps(self) -> list[Step]:
        """Return a step for each record that has held a bad value. Some need nothing now."""
        bad = self._taint.bad
        records = {n.record: n for n in bad.values() if len(n.record) > NAMESPACE_WIDTH}
        self._timelines.load(records)
        cleans = {record: self._timelines[record].last_clean(bad) for record in records}
        self._poisoning.snapshot.load(each.trace for each in cleans.values() if each and each.trace)
        return [
            self._step(node, cleans[node.record])
            for node in sorted(records.values(), key=lambda n: (n.store, n.namespace, n.key))
            if self._timelines[node.record].live
        ]

    def _step(self, node: Node, clean: TimelineEntry | None) -> Step:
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
            self._choose(step, node, current, self._past_objections(node, current, clean))
        elif current.digest != DELETED:
            self._editor.put_back(step, node)
            if step.action == "leave":
                self._review_successor(node, current, is_overwritten)
        for writer, assessment in self._leftovers.suspects(node, step):
            self._reviews.add_kept(writer, assessment)
        return step

    def _review_successor(self, node: Node, current: TimelineEntry, is_overwritten: bool) -> None:
        """List for review a value that replaced a bad one, and is not known to be bad itself."""
        if self._review_if_poisoned(node, current):
            return
        successor = self._timelines.node(current)
        if is_overwritten:
            self._reviews.add(node, current, "unwatched")
        elif self._spread.is_truncated:
            self._reviews.add(node, current, "not-reached")
        elif successor is None or not successor.is_remedy:
            self._reviews.add(node, current, "correction")

    def _review_if_poisoned(self, place: Node, entry: TimelineEntry) -> bool:
        """List a value that is excluded, suspect or repeats the poison.

        Say whether it was listed.
        """
        if entry.id in self._spread.spared:
            self._reviews.add(place, entry, "excluded")
            return True
        reached, node = self._spread.reached.get(entry.id), self._timelines.node(entry)
        if reached and reached.grade == "likely":
            self._reviews.add(place, entry, "likely", reached.assessment)
        elif self._poisoning.is_take_back:
            return False
        elif (place.record, entry.digest) in self._poisons:
            self._reviews.add(place, entry, "same-text")
        elif node and (found := self._poisoning.run_in(text_of(node.content))):
            self._reviews.add(place, entry, "same-text", evidence_of_run(found))
        elif reached and reached.grade == "possible":
            self._reviews.add(place, entry, "possible", reached.assessment)
        else:
            return False
        return True

    def _past_objections(
        self, node: Node, current: TimelineEntry, clean: TimelineEntry | None
    ) -> TimelineEntry | None:
        """Return the newest earlier value that may be restored.

        This skips values that are not derived from this poison, but are bad on other evidence.
        """
        is_removal = current.digest == DELETED
        is_asked = current.id in self._root_ids and (
            is_removal or self._taint.bad[current.id].is_remedy
        )
        if is_asked and not (clean and self._objections.is_untrusted_input(clean)):
            return clean  # the user asked for exactly this value to come back
        while clean and (concern := self._objections.to(node.record, clean)):
            if is_removal and concern == "undone-before":
                self._reviews.add(node, current, "left-deleted")
            elif clean.digest != DELETED:
                self._reviews.add(node, clean, concern)
                self._tainted_inputs.update([clean.id] * (concern != "undone-before"))
            clean = self._timelines[node.record].last_clean(self._taint.bad, before=clean.id)
        return clean

    def _choose(
        self, step: Step, node: Node, current: TimelineEntry, clean: TimelineEntry | None
    ) -> None:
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
                    self._reviews.add(node, clean, "not-restorable")
                elif self._poisoning.is_take_back:  # what an undo wrote is no poison to remove
                    self._reviews.add(node, clean, "not-restorable")
                    step.bad, step.good = [], [current.digest]
                    return
        if current.digest != target:
            self._editor.refine(step, node, clean, self._tainted_inputs)
            if step.action != "leave":
                return
        if clean and step.restored and clean.digest != DELETED:
            self._review_if_poisoned(node, clean)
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
        first = timelines[node.record].entries[0]
        is_blind = first.trace and first.id in self._taint.bad and not _is_uuid(step.key)
        if is_blind and step.action == "remove" and step.note is None:
            step.note = _MAY_BE_LOST

    def _is_cut_short(self, entry: TimelineEntry) -> bool:
        node = None if entry.is_proved else self._timelines.node(entry)
        return node is not None and node.is_remedy
