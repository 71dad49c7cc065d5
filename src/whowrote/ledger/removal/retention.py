"""Walks the ledger in the order of its keys for `prune`, and removes what pruning leaves over."""

from collections.abc import Sequence

from whowrote.ledger.database import Session
from whowrote.ledger.indexes import unjudged
from whowrote.ledger.indexes.traces import stored_among


def last_write_began(session: Session) -> int:
    return int(session.run("SELECT COALESCE(MAX(began), 0) FROM revisions")[0][0])


def records_after(session: Session, after: str, limit: int, *, written_by: int) -> list[str]:
    sql = "SELECT DISTINCT record FROM revisions WHERE record > ? AND began <= ? ORDER BY 1 LIMIT ?"
    return [record for (record,) in session.run(sql, after, written_by, limit)]


def traces_after(session: Session, after: str, limit: int) -> list[str]:
    sql = "SELECT trace FROM traces WHERE trace > ? ORDER BY trace LIMIT ?"
    return [trace for (trace,) in session.run(sql, after, limit)]


def names_after(session: Session, after: str, limit: int) -> list[str]:
    sql = "SELECT DISTINCT name FROM names WHERE name > ? ORDER BY name LIMIT ?"
    return [name for (name,) in session.run(sql, after, limit)]


def with_rotations(session: Session, traces: list[str]) -> set[str]:
    sql = "SELECT trace FROM rotations WHERE trace IN (?*)"
    return {trace for (trace,) in session.run(sql, traces)}


def names_without_traces(session: Session, names: list[str]) -> list[str]:
    rows = session.run("SELECT name, trace FROM names WHERE name IN (?*)", names)
    stored = stored_among(session, [trace for _, trace in rows])
    return [name for name, trace in rows if trace not in stored]


def delete_names(session: Session, names: Sequence[str]) -> None:
    session.run("DELETE FROM names WHERE name IN (?*)", [*names])


def delete_revisions(session: Session, keys: Sequence[tuple[str, int, str]]) -> None:
    """Delete rows of `revisions`. Each key is a revision's record, end time and id."""
    session.delete("revisions", "record, ended, revision", keys)


def delete_unjudged_before(session: Session, time: int) -> None:
    """Remove the old items that were rejected, and the old traces that were set aside."""
    session.run("DELETE FROM rejected WHERE time < ?", time)
    unjudged.prune(session, time)
