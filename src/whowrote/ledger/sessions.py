"""Finds the traces of a session."""

from collections.abc import Mapping

from whowrote.ledger.database import Session


def traces_in_sessions(session: Session, since: Mapping[str, int]) -> dict[str, list[str]]:
    """For each session's id, return its traces that were still active at the time given for it."""
    sql = "SELECT trace FROM sessions WHERE session = ? AND until >= ? ORDER BY until, trace"
    found = session.each(sql, [*since.items()])
    return {id: [trace for (trace,) in rows] for id, rows in zip(since, found, strict=True)}


def traces_around(session: Session, id: str, time: int, limit: int) -> list[str]:
    """Return a session's last traces before a time, and the next few, which may have begun then."""
    select = "SELECT trace FROM sessions WHERE session = ?"
    before = session.run(f"{select} AND until < ? ORDER BY until DESC LIMIT ?", id, time, limit)
    after = session.run(f"{select} AND until >= ? ORDER BY until LIMIT ?", id, time, limit // 2)
    return [trace for (trace,) in (*before, *after)]
