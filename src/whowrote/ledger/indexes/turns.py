"""Lists turns. A turn is overdue if its grace period began before `overdue_before`."""

from collections.abc import Iterable
from typing import NamedTuple

from whowrote.evidence.ids import indexed_column, pseudonym
from whowrote.ledger.database import Session
from whowrote.ledger.indexes.criteria import Condition, Criteria
from whowrote.rules.completeness import Status

#: A turn's status in SQL. Its parameter is `overdue_before`.
STATUS = "CASE WHEN since < ? THEN overdue_status ELSE status END"
_BEFORE = "began <= ? AND (began < ? OR turn < ?)"

#: A trace's id, and the id of one of its turns.
TurnKey = tuple[str, str]


class TurnRow(NamedTuple):
    trace: str
    turn: str
    began: int
    since: int  # its grace period runs from here
    status: Status

    @property
    def key(self) -> TurnKey:
        return self.trace, self.turn


def _select(session: Session, overdue_before: int, rest: str, *values: object) -> list[TurnRow]:
    sql = f"SELECT trace, turn, began, since, {STATUS} FROM turns WHERE {rest}"
    return [TurnRow(*row) for row in session.run(sql, overdue_before, *values)]


def _fitting(
    session: Session, criteria: Criteria, status: str | None, overdue_before: int
) -> Condition:
    condition, values = criteria.on_turns(session)
    if status is not None:
        # The first half is implied by the second, but lets the database use its partial index.
        condition += f" AND status {'=' if status == 'complete' else '<>'} 'complete'"
        condition += f" AND {STATUS} = ?"
        values += overdue_before, status
    return Condition(condition, values)


def newest_turns(
    session: Session,
    criteria: Criteria,
    status: str | None,
    overdue_before: int,
    limit: int,
    before: tuple[int, str] | None = None,
) -> list[TurnRow]:
    """Return the newest turns. With `before`, a start time and an id, return only older ones."""
    condition, values = _fitting(session, criteria, status, overdue_before)
    if before is not None:
        condition += f" AND {_BEFORE}"
        values += before[0], *before
    rest = f"{condition} ORDER BY began DESC, turn DESC, trace LIMIT ?"
    return _select(session, overdue_before, rest, *values, limit)


def count_turns(
    session: Session, criteria: Criteria, status: str | None, overdue_before: int, most: int
) -> int:
    condition, values = _fitting(session, criteria, status, overdue_before)
    sql = f"SELECT COUNT(*) FROM (SELECT 1 FROM turns WHERE {condition} LIMIT ?) AS fitting"
    return int(session.run(sql, *values, most)[0][0])


def turns_after(
    session: Session, criteria: Criteria, after: tuple[int, str], overdue_before: int, limit: int
) -> list[TurnRow]:
    """Return the turns that follow the one with this beginning and id, oldest first."""
    (condition, values), (began, turn) = criteria.on_turns(session), after
    rest = f"{condition} AND began >= ? AND (began > ? OR turn > ?) ORDER BY began, turn, trace"
    return _select(session, overdue_before, f"{rest} LIMIT ?", *values, began, began, turn, limit)


def turns_of_traces(session: Session, traces: Iterable[str], overdue_before: int) -> list[TurnRow]:
    return _select(session, overdue_before, "trace IN (?*)", [*traces])


def newest_writers(
    session: Session, criteria: Criteria, before: tuple[int, str], limit: int
) -> list[tuple[str, str, int]]:
    """Return the trace, id and beginning of the newest turns that wrote, as `newest_turns` does.

    A turn that began before the period is included if it may have written within it.
    """
    condition, values = criteria._replace(since=None).on_turns(session)
    return session.run(
        f"SELECT trace, turn, began FROM turns WHERE {condition} AND since >= ? AND {_BEFORE}"
        " AND EXISTS ("
        " SELECT 1 FROM writes WHERE writes.trace = turns.trace AND writes.turn = turns.turn"
        ") ORDER BY began DESC, turn DESC LIMIT ?",
        *(*values, criteria.since or 0, before[0], *before, limit),
    )


def revisions_written_by(session: Session, criteria: Criteria, traces: Iterable[str]) -> set[str]:
    """Return the revisions that the turns which fit have written, in some traces."""
    condition, values = criteria._replace(store=None).on_turns(session)
    # Inside a CASE, the condition cannot lead the database through all of a busy user's turns.
    sql = "SELECT trace, turn FROM turns WHERE trace IN (?*)"
    turns = set(session.run(f"{sql} AND CASE WHEN {condition} THEN 1 END = 1", [*traces], *values))
    sql = "SELECT trace, turn, revision FROM writes WHERE trace IN (?*)"
    written = session.run(sql, [*{trace for trace, _ in turns}])
    return {revision for trace, turn, revision in written if (trace, turn) in turns}


def turns_of_person(session: Session, user: str | None, tenant: str | None) -> list[TurnKey]:
    """Return a user's or tenant's turns, by name or by the pseudonym that an erasure left."""
    names = {field: n for field, n in (("user_id", user), ("tenant", tenant)) if n is not None}
    return session.run(
        f"SELECT trace, turn FROM turns WHERE {' AND '.join(f'{f} IN (?, ?)' for f in names)}",
        *(form for name in names.values() for form in (indexed_column(name), pseudonym(name))),
    )


def first_beginning(session: Session) -> int | None:
    first: int | None = session.run("SELECT MIN(began) FROM turns")[0][0]
    return first


def last_beginning(session: Session) -> int | None:
    last: int | None = session.run("SELECT MAX(began) FROM turns")[0][0]
    return last


def traces_begun_by(session: Session, time: int) -> list[str]:
    return [id for (id,) in session.run("SELECT DISTINCT trace FROM turns WHERE began <= ?", time)]
