"""What people decided in reviews, and in the undos and erasures that still stand.

Each decision is about some roots: the revisions that the review, undo or erasure started from.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from whowrote.errors import UsageError
from whowrote.evidence.events import Choice, Decision
from whowrote.ledger.guard.acts import acts_about
from whowrote.ledger.indexes.readers import turns_under_credential
from whowrote.ledger.log.entries import Act
from whowrote.queries.lineage.spread import Rulings
from whowrote.queries.nodes import Judged
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo_results import UNDO_CREDENTIAL
from whowrote.rules.facts import TurnFacts
from whowrote.rules.suspicion import Assessment

#: The lowest score from a judge that makes a suspect `likely`, and the highest that clears it.
JUDGED_LIKELY, JUDGED_CLEAR = 0.7, 0.3
#: The undos of release 0.2 gave their decisions as sources, named such as "spare ID".
_SOURCE_NAMES: dict[Choice, str] = {"undo": "undo ", "dismiss": "spare "}
_CLEARED_BEFORE = Assessment("cleared", "It was cleared before the text was erased.")


def named_in(remedy: TurnFacts, action: Choice) -> list[str]:
    """Return the ids that a remedy's turn made one kind of decision about."""
    prefix = _SOURCE_NAMES.get(action)
    sources = (s.name for s in remedy.sources if prefix and s.name.startswith(prefix))
    decided = (id for each in remedy.decisions if each.action == action for id in each.subjects)
    return [*decided, *(name.removeprefix(prefix or "") for name in sources)]


class Decisions:
    """The decisions that are still in force.

    `undoing` holds the roots of an undo that is being planned, because that undo may reverse an
    earlier one.
    """

    def __init__(self, snapshot: Snapshot, undoing: Iterable[str] = ()) -> None:
        self._session = snapshot.session
        #: The remedies that were not taken back, newest first.
        self.standing: list[Judged] = []
        #: For each revision that an undo started from, or included as likely, the latest such undo.
        self.undo_of: dict[str, Judged] = {}
        named, withdrawn = set(undoing), set[str]()
        for remedy in snapshot.judged(turns_under_credential(snapshot.session, UNDO_CREDENTIAL[0])):
            if not remedy.is_remedy:
                continue
            undone = {*named_in(remedy.turn, "undo"), *named_in(remedy.turn, "include")}
            written = {attempt.id for attempt in remedy.turn.attempts if attempt.is_revision}
            if written and written <= named:  # this remedy has been, or is being, undone
                withdrawn |= undone
                continue
            self.standing.append(remedy)
            for id in undone - withdrawn:
                named.add(id)
                self.undo_of.setdefault(id, remedy)

    def about(self, subjects: Collection[str], action: Choice) -> Iterator[Decision]:
        """Yield the decisions of one kind about any of these roots, newest first."""
        wanted = set(subjects)
        for remedy in self.standing:
            for decision in reversed(remedy.turn.decisions):
                if decision.action == action and not wanted.isdisjoint(decision.about):
                    yield decision

    def reviewed(self, subjects: Collection[str]) -> dict[str, Act]:
        """Return the latest review of each suspect, unless an undo dismissed the suspect later."""
        acts = (
            a for a in acts_about(self._session, subjects) if a.action in ("include", "dismiss")
        )
        last = {id: act for act in acts for id in act.subjects}
        for decision in self.about(subjects, "dismiss") if last else ():
            for id in decision.subjects:
                if id in last and last[id].time < decision.time:
                    del last[id]
        return last

    def rulings(
        self,
        subjects: Collection[str],
        *,
        exclude: Collection[str] = (),
        judged: Sequence[str] = (),
    ) -> Rulings:
        """Combine the earlier decisions about these roots with those of the present request."""
        dismissed = dict.fromkeys(exclude, Assessment("cleared", "You dismissed it."))
        reviewed, included = self.reviewed(subjects), {}
        for id, act in reviewed.items():
            if act.action == "include":
                included[id] = Assessment(
                    "likely", f"{act.operator} included it: {act.reason}", 1.0
                )
            elif id not in dismissed:
                dismissed[id] = Assessment("cleared", f"{act.operator} dismissed it: {act.reason}")
        for decision in self.about(subjects, "dismiss"):
            because = f"{decision.operator or 'A person'} dismissed it"
            because += f": {decision.reason}" if decision.reason else "."
            for id in (id for id in decision.subjects if id not in reviewed):
                dismissed.setdefault(id, Assessment("cleared", because))
        mends: dict[str, list[int]] = {}
        for decision in self.about(subjects, "mend"):
            for id in decision.subjects:
                mends.setdefault(id, []).append(decision.as_of or decision.time)
        cleared = (id for each in self.about(subjects, "clear") for id in each.subjects)
        scores = dict.fromkeys(cleared, _CLEARED_BEFORE) | dict(map(_judgement, judged))
        return Rulings(set(exclude), dismissed, scores | included, mends)


def _judgement(text: str) -> tuple[str, Assessment]:
    id, _, number = text.partition("=")
    try:
        score = float(number)
    except ValueError:
        raise UsageError(f"A judgement is given as ID=SCORE, not as {text[:40]!r}.") from None
    because = f"The judge scored it {score:.2f}."
    if score >= JUDGED_LIKELY:
        return id, Assessment("likely", because, score)
    return id, Assessment("cleared" if score <= JUDGED_CLEAR else "possible", because, score)
