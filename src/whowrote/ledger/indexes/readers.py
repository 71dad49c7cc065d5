"""Finds the traces that may have read a record, or that were running at a time."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import chain

from whowrote.ledger.database import Row, Session
from whowrote.rules.order import NEVER


def readers_since(session: Session, since: Mapping[str, int]) -> list[Row]:
    """Return the record, revision and trace of each read of these records from a time on."""
    sql = "SELECT record, revision, trace FROM reads WHERE record = ? AND until >= ?"
    return sorted(chain(*session.each(sql, [*since.items()])))


def wide_readers(session: Session, namespace: str, since: int) -> list[Row]:
    """Return the kind and trace of each read of a whole namespace, or of a range of it."""
    sql = "SELECT revision, trace FROM reads WHERE record = ? AND until >= ? AND until < 0"
    return session.run(sql, namespace, max(since, 0) - NEVER)


def traces_open_at(session: Session, times: Sequence[int]) -> list[str]:
    """Return the traces with a turn that may have been open at one of these sorted times."""
    rows = session.run(
        "SELECT trace, began, since, whole FROM turns"
        " WHERE began <= ? AND (since >= ? OR whole = 0)",
        times[-1],
        times[0],
    )
    return sorted(
        {
            trace
            for trace, began, since, whole in rows
            if not whole or times[bisect_left(times, began)] <= since
        }
    )


def traces_before(session: Session, time: int, limit: int) -> list[str]:
    """Return the traces of the last turns that began before a time."""
    sql = "SELECT trace FROM turns WHERE began < ? ORDER BY began DESC LIMIT ?"
    return list(dict.fromkeys(trace for (trace,) in session.run(sql, time, limit)))


def traces_with_spans(session: Session) -> list[str]:
    sql = "SELECT DISTINCT trace FROM turns WHERE spans > 0 ORDER BY trace"
    return [trace for (trace,) in session.run(sql)]


def turns_under_credential(session: Session, credential: str) -> list[Row]:
    """Return the trace and id of each turn that ran under a credential, newest first."""
    sql = "SELECT trace, turn FROM turns WHERE credential = ? ORDER BY since DESC, turn, trace"
    return session.run(sql, credential)
