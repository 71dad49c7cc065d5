"""Finds the turns that are not proved whole, and the items that were rejected."""

from whowrote.ledger.database import Row, Session


def unfinished_turns(session: Session, since: int, limit: int, offset: int) -> list[Row]:
    """Return the trace and id of each, newest first."""
    return session.run(
        "SELECT trace, turn FROM turns WHERE whole = 0 AND since >= ?"
        " ORDER BY since DESC, turn, trace LIMIT ? OFFSET ?",
        since,
        limit,
        offset,
    )


def count_unfinished(session: Session, since: int) -> int:
    return int(
        session.run("SELECT COUNT(*) FROM turns WHERE whole = 0 AND since >= ?", since)[0][0]
    )


def count_rejected(session: Session, since: int) -> int:
    return int(session.run("SELECT COUNT(*) FROM rejected WHERE time >= ?", since)[0][0])


def rejected_payloads(session: Session, since: int, limit: int) -> list[bytes]:
    sql = "SELECT payload FROM rejected WHERE time >= ? LIMIT ?"
    return [bytes(payload) for (payload,) in session.run(sql, since, limit)]
