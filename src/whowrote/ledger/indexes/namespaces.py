"""Finds namespaces by their names."""

from whowrote.evidence.ids import column
from whowrote.ledger.database import Session


def namespace_ids(session: Session, store: str | None, namespace: str | None = None) -> list[str]:
    """Return the ids of the namespaces with this store and name. None matches any."""
    given = {"store": column(store), "namespace": column(namespace)}
    conditions = "".join(f" AND {name} = ?" for name, value in given.items() if value is not None)
    values = (value for value in given.values() if value is not None)
    sql = f"SELECT id FROM namespaces WHERE 1 = 1{conditions}"
    return [id for (id,) in session.run(sql, *values)]


def namespaces_of_label(session: Session, label: str) -> list[tuple[str, str, str]]:
    """Return the id, store and name of each namespace in a store whose name starts the label."""
    sql = "SELECT id, store, namespace FROM namespaces WHERE substr(?, 1, length(store)) = store"
    return session.run(sql, column(label))


def stores_of(session: Session, namespaces: list[str]) -> dict[str, str]:
    """Return the name of each namespace's store, by the namespace's id."""
    return dict(session.run("SELECT id, store FROM namespaces WHERE id IN (?*)", namespaces))
