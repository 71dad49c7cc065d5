"""Counts of events over the whole ledger, for its account."""

from whowrote.ledger.database import Session


def events_of_finished_producers(session: Session) -> int:
    sql = "SELECT COALESCE(SUM(emitted), 0) FROM producers WHERE finished = 1"
    return int(session.run(sql)[0][0])


def rejected_without_producer(session: Session) -> int:
    return int(session.run("SELECT COUNT(*) FROM rejected WHERE producer IS NULL")[0][0])


def newest_rejected(session: Session, limit: int) -> list[tuple[int, str, bytes]]:
    """Return the time, reason and payload of the newest rejected items."""
    sql = "SELECT time, reason, payload FROM rejected ORDER BY time DESC, payload LIMIT ?"
    return session.run(sql, limit)


def unknown_events(session: Session) -> dict[str, int]:
    """Count the stored events of each kind that this release does not know."""
    return dict(session.run("SELECT kind, SUM(events) FROM unknown_events GROUP BY 1 ORDER BY 1"))
