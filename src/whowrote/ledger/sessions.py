"""Finds the traces of a session."""

from collections.abc import Mapping

from whowrote.ledger.database import Session


def traces_in_sessions(session: Session, since: Mapping[str, int]) -> dict[str, list[str]]:
    """For each session's id, return its traces that were still active at the time given for it."""
    sql = "SELECT trace FROM sessions WHERE session = ? AND until >= ? ORDER BY until, trace"
    found = session.each(sql, [*since.items()])
    return {id: [trace for (trace,) in rows] for id, rows in zip(since, found, strict=True)}


def last_traces_of_session(session: Session, id: str, before: int, limit: int) -> list[str]:
    """Return the latest traces of a session that ended before a time, newest first."""
    sql = "SELECT trace FROM sessions WHERE session = ? AND until < ? ORDER BY until DESC LIMIT ?"
    return [trace for (trace,) in session.run(sql, id, before, limit)]
