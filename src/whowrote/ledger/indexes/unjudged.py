"""Traces that are set aside, so that one which cannot be judged does not hold up the rest.

Their evidence is kept, and each is a gap until it is judged. One that was too large is taken up by
any process with more room than those that have tried. One that made judging fail is tried again
when the rules change.
"""

import time
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import NamedTuple

from whowrote.ledger.blobs import unpacked_size
from whowrote.ledger.database import Session
from whowrote.ledger.indexes.traces import stored_among, stored_sizes

_SELECT = "SELECT trace, size, time, tried, error FROM unjudged"


class Unjudged(NamedTuple):
    trace: str
    size: int
    time: int
    tried: int
    error: str | None  # the type of the exception, if judging failed


def set_aside(
    session: Session, trace: str, parts: Iterable[bytes], error: str | None = None, tried: int = 0
) -> None:
    """Keep more parts of a trace. `tried` is a capacity that has proved too small for it."""
    rows = ((trace, sha256(part).hexdigest()[:32], unpacked_size(part), part) for part in parts)
    session.insert("unjudged_parts", "trace, part, size, body", rows)
    sql = "SELECT COALESCE(SUM(size), 0) FROM unjudged_parts WHERE trace = ?"
    total = session.run(sql, trace)[0][0] + stored_sizes(session, [trace]).get(trace, 0)
    session.run(
        "INSERT INTO unjudged (trace, size, time, tried, error) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (trace) DO UPDATE SET size = excluded.size, time = excluded.time,"
        " tried = CASE WHEN excluded.tried > 0 THEN excluded.tried ELSE unjudged.tried END,"
        " error = COALESCE(excluded.error, unjudged.error)",
        *(trace, total, time.time_ns(), tried, error),
    )


def among(session: Session, traces: Iterable[str]) -> set[str]:
    if not session.run("SELECT 1 FROM unjudged LIMIT 1"):
        return set()
    sql = "SELECT trace FROM unjudged WHERE trace IN (?*)"
    return {trace for (trace,) in session.run(sql, [*traces])}


def next_within(session: Session, capacity: int) -> Unjudged | None:
    """Return a set-aside trace that only processes with less than `capacity` have tried, if any."""
    sql = f"{_SELECT} WHERE error IS NULL AND tried < ? ORDER BY time LIMIT 1"
    return next((Unjudged(*row) for row in session.run(sql, capacity)), None)


def take(session: Session, trace: str) -> Iterator[bytes]:
    """Yield a trace's parts one at a time, and then remove it from those that are set aside."""
    for (part,) in session.run("SELECT part FROM unjudged_parts WHERE trace = ?", trace):
        sql = "SELECT body FROM unjudged_parts WHERE trace = ? AND part = ?"
        yield session.run(sql, trace, part)[0][0]
    _remove(session, [trace])


def forget_errors(session: Session) -> None:
    session.run("UPDATE unjudged SET error = NULL")


def since(session: Session, time: int) -> list[Unjudged]:
    """Return the traces set aside that could hold an event from that time on, newest first."""
    sql = f"{_SELECT} WHERE time >= ? ORDER BY time DESC, trace"
    return [Unjudged(*row) for row in session.run(sql, time)]


def count(session: Session) -> int:
    return int(session.run("SELECT COUNT(*) FROM unjudged")[0][0])


def prune(session: Session, before: int) -> None:
    """Remove the set-aside traces older than `before`, except those with a judged part stored."""
    old = {trace for (trace,) in session.run("SELECT trace FROM unjudged WHERE time < ?", before)}
    _remove(session, [*old - stored_among(session, old)])


def _remove(session: Session, traces: list[str]) -> None:
    for table in ("unjudged", "unjudged_parts"):
        session.run(f"DELETE FROM {table} WHERE trace IN (?*)", traces)
