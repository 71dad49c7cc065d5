"""Finds turns, revisions and traces by the start of their ids."""

from whowrote.ledger.database import Session

_WHOLE = 16


def names_starting(session: Session, prefix: str) -> dict[str, str]:
    """Return the first ids of turns and revisions with this prefix, each with its trace."""
    if len(prefix) == _WHOLE:  # on Citus, this visits one shard
        return dict(session.run("SELECT name, trace FROM names WHERE name = ?", prefix))
    sql = "SELECT name, trace FROM names WHERE name >= ? AND name < ? ORDER BY name LIMIT 50"
    return dict(session.run(sql, prefix, f"{prefix}g"))


def traces_starting(session: Session, prefix: str) -> list[str]:
    sql = "SELECT trace FROM traces WHERE trace >= ? AND trace < ? ORDER BY trace LIMIT 5"
    return [trace for (trace,) in session.run(sql, prefix, f"{prefix}g")]
