"""Lookups for `adopt`, and for the erasure of what it recorded."""

from whowrote.ledger.database import Row, Session
from whowrote.ledger.indexes.histories import namespace_range
from whowrote.rules.history import UNKNOWN_START


def with_revisions(session: Session, records: list[str]) -> list[str]:
    rows = session.run("SELECT DISTINCT record FROM revisions WHERE record IN (?*)", records)
    return sorted(record for (record,) in rows)


def namespaces_holding(session: Session, text: str) -> list[Row]:
    """Return the id and name of each namespace whose name has this text in it."""
    sql = "SELECT id, namespace FROM namespaces WHERE replace(namespace, ?, '') <> namespace"
    return session.run(sql, text)


def adopted_in(session: Session, namespace: str) -> list[Row]:
    """Return the id and trace of each adopted revision in a namespace."""
    sql = "SELECT revision, trace FROM revisions WHERE record >= ? AND record < ? AND began = ?"
    return session.run(sql, *namespace_range(namespace), UNKNOWN_START)
