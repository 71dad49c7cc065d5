"""Lists what people have done about a poison, with who did it and why."""

from collections.abc import Iterator, Sequence

from whowrote.ledger.guard.acts import acts_about
from whowrote.queries.incident.results import Action
from whowrote.queries.lineage.decisions import Decisions, named_in
from whowrote.queries.results import Gap, moment
from whowrote.queries.snapshot import Snapshot


def actions_about(snapshot: Snapshot, root: str, accepted: Sequence[Gap]) -> list[Action]:
    """Return what people did about a poison, oldest first.

    `accepted` holds the accepted gaps that could have hidden more of it.
    """
    actions = [*_in_undos(snapshot, root)]
    actions += (
        Action(
            action=act.action,
            subjects=act.subjects,
            time=moment(act.time),
            operator=act.operator,
            reason=act.reason,
        )
        for act in acts_about(snapshot.session, [root])
    )
    actions += (
        Action(
            action="ack", subjects=[gap.gap], time=by.time, operator=by.operator, reason=by.reason
        )
        for gap in accepted
        if gap.gap and (by := gap.accepted)
    )
    return sorted(actions, key=lambda action: action.time)


def _in_undos(snapshot: Snapshot, root: str) -> Iterator[Action]:
    """Yield the actions that undos recorded.

    An undo's subjects are the revisions that it replaced.
    """
    for turn in (remedy.turn for remedy in Decisions(snapshot).standing):
        intents = (each.intent for each in turn.attempts if each.is_revision)
        replaced = [intent.undoes for intent in intents if intent and intent.undoes]
        if not turn.decisions and root in named_in(turn, "undo"):  # release 0.2 kept no names
            time = moment(turn.began)
            yield Action(
                action="undo",
                subjects=replaced,
                time=time,
                operator=None,
                reason=None,
                turn=turn.id,
            )
        for decision in (each for each in turn.decisions if root in each.about):
            if (
                (action := decision.action) != "clear"
                and action != "suspect"
                and action != "confirm"
            ):
                yield Action(
                    action=action,
                    subjects=replaced if action == "undo" else list(decision.subjects),
                    time=moment(decision.time),
                    operator=decision.operator,
                    reason=decision.reason,
                    turn=turn.id,
                )
