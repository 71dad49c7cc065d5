"""Finds the turns that are not proved whole, and the items that were rejected."""

from typing import NamedTuple

from whowrote.ledger.database import Row, Session
from whowrote.ledger.indexes.criteria import Criteria


class UncountedService(NamedTuple):
    """A service with turns whose only fault is that they give no count of their writes."""

    name: str
    turns: int
    example: str  # the id of one of them


def _unfinished(with_uncounted: bool) -> str:
    counted = "" if with_uncounted else " AND uncounted IS NULL"
    return f"FROM turns WHERE whole = 0{counted} AND since >= ?"


def unfinished_turns(
    session: Session, since: int, limit: int, offset: int, *, with_uncounted: bool = True
) -> list[Row]:
    """Return the trace and id of each unfinished turn, newest first."""
    return session.run(
        f"SELECT trace, turn {_unfinished(with_uncounted)}"
        " ORDER BY since DESC, turn, trace LIMIT ? OFFSET ?",
        since,
        limit,
        offset,
    )


def count_unfinished(session: Session, since: int, *, with_uncounted: bool = True) -> int:
    return int(session.run(f"SELECT COUNT(*) {_unfinished(with_uncounted)}", since)[0][0])


def uncounted_services(
    session: Session, criteria: Criteria, active_since: int = 0
) -> list[UncountedService]:
    """Return the services that do not count their writes, those with the most turns first."""
    condition, values = criteria.on_turns(session)
    rows = session.run(
        "SELECT uncounted, COUNT(*), MAX(turn) FROM turns WHERE whole = 0 AND since >= ?"
        f" AND uncounted IS NOT NULL AND {condition} GROUP BY uncounted",
        active_since,
        *values,
    )
    services = [UncountedService(*row) for row in rows]
    return sorted(services, key=lambda service: (-service.turns, service.name))


def count_rejected(session: Session, since: int) -> int:
    return int(session.run("SELECT COUNT(*) FROM rejected WHERE time >= ?", since)[0][0])


def rejected_payloads(session: Session, since: int, limit: int) -> list[bytes]:
    sql = "SELECT payload FROM rejected WHERE time >= ? LIMIT ?"
    return [bytes(payload) for (payload,) in session.run(sql, since, limit)]
