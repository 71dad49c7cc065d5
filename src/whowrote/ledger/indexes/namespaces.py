"""Finds namespaces by their names."""

from whowrote.evidence.ids import column
from whowrote.ledger.database import Session
from whowrote.ledger.indexes.histories import namespace_range

#: A store is small if it has no more namespaces than this, and no more revisions.
FEW_NAMESPACES, FEW_REVISIONS = 200, 2000


def namespace_ids(
    session: Session, store: str | None, namespace: str | None = None, limit: int = 1 << 62
) -> list[str]:
    """Return the ids of the namespaces with this store and name. None matches any."""
    conditions, values = "1 = 1", list[str]()
    for name, value in ("store", column(store)), ("namespace", column(namespace)):
        if value is not None:
            # A name can be too long for an index, so only its start is in one.
            conditions += f" AND {f'substr({name}, 1, 200)' if len(value) < 200 else name} = ?"
            values.append(value)
    sql = f"SELECT id FROM namespaces WHERE {conditions} LIMIT ?"
    return [id for (id,) in session.run(sql, *values, limit)]


def writers_of_small_store(session: Session, store: str) -> list[str] | None:
    """Return the traces that wrote to a store, or None if the store is not small."""
    if len(ids := namespace_ids(session, store, limit=FEW_NAMESPACES + 1)) > FEW_NAMESPACES:
        return None
    sql, rows = "SELECT trace FROM revisions WHERE record >= ? AND record < ? LIMIT ?", []
    for id in ids:
        rows += session.run(sql, *namespace_range(id), FEW_REVISIONS + 1)
        if len(rows) > FEW_REVISIONS:
            return None
    return [*{trace for (trace,) in rows}]


def namespaces_of_label(session: Session, label: str) -> list[tuple[str, str, str]]:
    """Return the id, store and name of each namespace that a record's path could be in.

    `label` is that path, as in `notes/users.ana/diet`. Only the store's name is matched.
    """
    sql = "SELECT id, store, namespace FROM namespaces WHERE substr(?, 1, length(store)) = store"
    return session.run(sql, column(label))


def stores_of(session: Session, namespaces: list[str]) -> dict[str, str]:
    """Return the name of each namespace's store, by the namespace's id."""
    return dict(session.run("SELECT id, store FROM namespaces WHERE id IN (?*)", namespaces))
