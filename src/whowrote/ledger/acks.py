"""The findings and gaps that a person has accepted."""

from collections.abc import Iterable

from whowrote.evidence.ids import column
from whowrote.ledger.database import Row, Session


def add_ack(session: Session, id: str, time: int, reason: str, operator: str) -> None:
    row = id, time, column(reason), column(operator)
    session.insert("acks", "finding, time, reason, operator", [row])


def acks_of(session: Session, ids: Iterable[str]) -> dict[str, Row]:
    """Return the time, reason and operator of each of these that is accepted."""
    sql = "SELECT finding, time, reason, operator FROM acks WHERE finding IN (?*)"
    return {row[0]: row[1:] for row in session.run(sql, [*ids])}


def findings_of_unfinished(session: Session, traces: Iterable[str]) -> list[Row]:
    """Return the turn and id of each finding in these traces that says a turn is not whole."""
    return session.run(
        "SELECT turn, finding FROM findings WHERE trace IN (?*)"
        " AND rule IN ('incomplete-turn', 'lost-evidence', 'conflict')",
        [*traces],
    )
