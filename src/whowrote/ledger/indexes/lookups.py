"""Small look-ups by name, and of the revisions next to one in its record's history."""

from collections.abc import Sequence

from whowrote.evidence.ids import column, indexed_column
from whowrote.ledger.database import Session
from whowrote.ledger.indexes.histories import SELECT
from whowrote.rules.history import StoredRevision
from whowrote.rules.order import NEVER


def namespaces_named(session: Session, names: Sequence[str] | None) -> list[tuple[str, str, str]]:
    """Return the id, store and name of the namespaces with these names, or of all of them."""
    sql = "SELECT id, store, namespace FROM namespaces"
    if names is None:
        return session.run(sql)
    return session.run(f"{sql} WHERE namespace IN (?*)", [column(name) for name in names])


def known_records(session: Session, records: list[str]) -> set[str]:
    """Return those of the records that were ever written or read."""
    return {
        record
        for table in ("revisions", "reads")
        for (record,) in session.run(
            f"SELECT DISTINCT record FROM {table} WHERE record IN (?*)", records
        )
    }


def turns_of_session(session: Session, name: str, limit: int) -> list[tuple[str, str]]:
    """Return the trace and id of a session's first turns."""
    sql = "SELECT trace, turn FROM turns WHERE session = ? ORDER BY began LIMIT ?"
    return session.run(sql, indexed_column(name), limit)


def findings_starting(session: Session, prefix: str) -> list[tuple[str, str, str | None, str]]:
    """Return the id, trace, turn and subject of the first few findings with this id prefix."""
    sql = "SELECT finding, trace, turn, subject FROM findings WHERE finding >= ? AND finding < ?"
    return session.run(f"{sql} LIMIT 5", prefix, f"{prefix}g")


def successors(session: Session, times: Sequence[tuple[str, int]]) -> list[StoredRevision | None]:
    """For each record and time, return the first write to it that was committed after then."""
    sql = f"{SELECT} WHERE record = ? AND ended > ? AND ended < {NEVER} ORDER BY ended LIMIT 1"
    return [StoredRevision(*rows[0]) if rows else None for rows in session.each(sql, times)]
