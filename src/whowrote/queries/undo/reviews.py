"""Lists the records that a remedy leaves alone, for a person to look at."""

from collections.abc import Container

from whowrote.evidence.ids import derive
from whowrote.queries.history.timelines import TimelineEntry, Timelines
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Node
from whowrote.queries.undo.sweep import Hit
from whowrote.queries.undo_results import CONCERNS, HARMLESS, Concern, Review, worst_first
from whowrote.rules.history import DELETED
from whowrote.rules.suspicion import Assessment, evidence_of_run


class Reviews:
    """The records left for review. Each revision is listed once, for the first concern raised."""

    def __init__(self, spread: Spread, dismissals: dict[str, Assessment]) -> None:
        self._spread, self._dismissals = spread, dismissals
        self._timelines: Timelines = spread.poisoning.timelines
        self._listed: dict[str, Review] = {}
        # By writer, the id that dismisses the statements an edit keeps.
        self._kept: dict[str, str] = {}
        self.cleared = 0  # live revisions whose writers had the poison in view, and are innocent

    def add(
        self,
        place: Node,
        entry: TimelineEntry,
        concern: Concern,
        assessment: Assessment | None = None,
    ) -> None:
        if entry.id in self._listed:
            return
        if concern not in (*HARMLESS, "excluded") and entry.id in self._dismissals:
            concern, assessment = "dismissed", self._dismissals[entry.id]
        reached = self._spread.reached.get(entry.id) or self._spread.spared.get(entry.id)
        self._listed[entry.id] = Review(
            store=place.store,
            namespace=place.namespace,
            key=place.key,
            current=self._timelines.describe(entry, reached.edge if reached else None),
            concern=concern,
            unsure=concern not in HARMLESS,
            because=assessment.because if assessment else CONCERNS[concern],
            words=assessment.words if assessment else [],
            score=round(assessment.score, 3) if assessment else 0.0,
        )

    def add_kept(self, writer: Node, assessment: Assessment) -> bool:
        """List a bad revision because an edit keeps a statement of it. Say if that needs review.

        The statement is dismissed under an id of its own, because dismissing the revision's id
        would also spare the poison.
        """
        timeline, id = self._timelines[writer.record], derive(f"kept from {writer.id}")
        entry = timeline.entries[timeline.positions[writer.id]]
        if assessment.suspicion == "possible" and id in self._dismissals:
            self.add(writer, entry, "dismissed", self._dismissals[id])
        else:
            self._kept[writer.id] = id
            self.add(
                writer,
                entry,
                "likely" if assessment.suspicion == "likely" else "possible",
                assessment,
            )
        return self._listed[writer.id].unsure

    def live_entry(self, node: Node) -> TimelineEntry | None:
        live = self._timelines[node.record].live if node.key is not None else ()
        return next((each for each in live if each.id == node.id and each.digest != DELETED), None)

    def add_suspects(self, taken: Container[str]) -> None:
        """List each live suspect that is not in `taken`, and each spared derived revision."""
        spread = self._spread
        suspects = [each for each in spread.exposed if each.node.id not in taken]
        self._timelines.load(each.node.record for each in (*suspects, *spread.spared.values()))
        for each in spread.spared.values():
            if entry := self.live_entry(each.node):
                self.add(each.node, entry, "excluded")
        for each in suspects:
            if each.node.id not in spread.spared and (entry := self.live_entry(each.node)):
                if each.grade == "cleared" and entry.id not in self._dismissals:
                    self.cleared += 1
                else:
                    concern: Concern = "likely" if each.grade == "likely" else "possible"
                    self.add(each.node, entry, concern, each.assessment)

    def add_hit(self, hit: Hit, entry: TimelineEntry) -> None:
        """List a value in which the sweep found the poison's text.

        This replaces a `possible` listing, so that dismissing all possible suspects does not hide
        the value.
        """
        if (listed := self._listed.get(entry.id)) and listed.concern == "possible":
            del self._listed[entry.id]
        self.add(hit.node, entry, "same-text", evidence_of_run(hit.run))

    def dismiss_possible(self) -> list[str]:
        """Dismiss every `possible` suspect, and return their ids.

        Replaced suspects are included, as a later undo may restore them.
        """
        for review in self._listed.values():
            if review.concern == "possible":
                review.concern, review.unsure = "dismissed", False
        hits = {id for id, review in self._listed.items() if review.unsure}
        suspects = (each.node.id for each in self._spread.graded("possible"))
        kept = (id for writer, id in self._kept.items() if writer not in hits)
        return [*(id for id in suspects if id not in hits), *kept]

    @property
    def open(self) -> list[Review]:
        listed = (each for each in self._listed.values() if each.concern != "dismissed")
        return sorted(listed, key=worst_first)

    @property
    def dismissed(self) -> list[Review]:
        return [each for each in self._listed.values() if each.concern == "dismissed"]
