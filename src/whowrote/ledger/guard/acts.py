"""The decisions that people have made in a review, and each suspending and reinstating."""

from collections.abc import Iterable, Sequence

from whowrote.ledger.database import Session
from whowrote.ledger.log.entries import Act, add_notes, next_position

_COLUMNS = "action, about, subjects, time, operator, reason"


def add_acts(session: Session, acts: Sequence[Act]) -> None:
    """Append acts to the log, and index them. Call this in an exclusive transaction."""
    first = next_position(session)
    add_notes(session, acts)
    index_acts(session, enumerate(acts, first))


def index_acts(session: Session, acts: Iterable[tuple[int, Act]]) -> None:
    """Add acts to their table. Each comes with its position in the log."""
    rows = (
        (at, act.action, act.about, " ".join(act.subjects), act.time, act.operator, act.reason)
        for at, act in acts
    )
    session.insert("acts", f"position, {_COLUMNS}", rows)


def acts_about(session: Session, revisions: Iterable[str]) -> list[Act]:
    """Return the acts that concern any of these poisons, oldest first."""
    return _select(session, "WHERE about IN (?*)", [*revisions])


def all_acts(session: Session) -> list[Act]:
    return _select(session, "")


def _select(session: Session, condition: str, *values: object) -> list[Act]:
    rows = session.run(f"SELECT position, {_COLUMNS} FROM acts {condition}", *values)
    return [
        Act(action, about, subjects.split(), *rest)
        for _, action, about, subjects, *rest in sorted(rows)
    ]
