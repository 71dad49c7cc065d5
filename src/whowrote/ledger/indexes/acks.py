"""The findings and gaps that a person has accepted."""

from collections.abc import Iterable

from msgspec.structs import astuple

from whowrote.evidence.ids import column
from whowrote.ledger.database import Row, Session
from whowrote.ledger.log.entries import Acknowledgement, add_notes

_COLUMNS = "finding, time, reason, operator"


def add_ack(session: Session, id: str, time: int, reason: str, operator: str) -> None:
    """Record an acceptance, unless the id has one. Call this in an exclusive transaction."""
    if not acks_of(session, [id]):
        ack = Acknowledgement(id, time, column(reason), column(operator))
        add_notes(session, [ack])
        index_acks(session, [ack])


def index_acks(session: Session, acks: Iterable[Acknowledgement]) -> None:
    session.insert("acks", _COLUMNS, map(astuple, acks))


def all_acks(session: Session) -> list[Acknowledgement]:
    return [Acknowledgement(*row) for row in session.run(f"SELECT {_COLUMNS} FROM acks ORDER BY 2")]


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
