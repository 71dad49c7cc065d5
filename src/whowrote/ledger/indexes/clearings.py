"""Finds the deletions that named no record, and so may have cleared a namespace or a store."""

from whowrote.ledger.database import Session
from whowrote.ledger.indexes.histories import SELECT
from whowrote.rules.history import DELETED, StoredRevision


def unnamed_deletions(session: Session, namespaces: list[str]) -> list[StoredRevision]:
    """Return the deletions that named no record in these namespaces, in the order they ended."""
    sql = f"{SELECT} WHERE record IN (?*) AND digest = ?"
    found = (StoredRevision(*row) for row in session.run(sql, namespaces, DELETED))
    return sorted(found, key=lambda deletion: (deletion.ended, deletion.id))


def is_read_after(session: Session, record: str, revision: str, time: int) -> bool:
    """Say whether a read that may have seen the revision was exported after a time."""
    sql = "SELECT 1 FROM reads WHERE record = ? AND until > ? AND revision = ? LIMIT 1"
    return bool(session.run(sql, record, time, revision))
