"""Finds the traces of a session."""

from collections.abc import Iterable, Mapping, Sequence

from whowrote.ledger.database import Session


def traces_in_sessions(session: Session, since: Mapping[str, int]) -> dict[str, list[str]]:
    """For each session's id, return its traces that were still active at the time given for it."""
    sql = "SELECT trace FROM sessions WHERE session = ? AND until >= ? ORDER BY until, trace"
    found = session.each(sql, [*since.items()])
    return {id: [trace for (trace,) in rows] for id, rows in zip(since, found, strict=True)}


def traces_around(session: Session, id: str, time: int, limit: int) -> list[str]:
    """Return a session's last traces that ended before a time, and the next few.

    Of the next few, those that also began after that time are left out.
    """
    select = "SELECT trace FROM sessions WHERE session = ?"
    before = session.run(f"{select} AND until < ? ORDER BY until DESC LIMIT ?", id, time, limit)
    rows = session.run(f"{select} AND until >= ? ORDER BY until LIMIT ?", id, time, limit // 2)
    after = [trace for (trace,) in rows]
    sql = "SELECT trace FROM turns WHERE trace IN (?*) GROUP BY trace HAVING MIN(began) >= ?"
    later = session.run(sql, after, time) if len(after) > 1 else []  # one is the asker's own
    return [row[0] for row in (*before, *rows) if row not in later]


def mark_exposed(session: Session, traces: Sequence[tuple[str, int, str]]) -> None:
    """Mark rows of `sessions` as exposed to untrusted text.

    Each is a session, a time and a trace.
    """
    sql = "UPDATE sessions SET exposed = 1 WHERE session = ? AND until = ? AND trace = ?"
    session.each(sql, traces)


def exposed_among(session: Session, ids: Iterable[str]) -> set[str]:
    sql = "SELECT DISTINCT session FROM sessions WHERE session IN (?*) AND exposed = 1"
    return {id for (id,) in session.run(sql, [*ids])}
