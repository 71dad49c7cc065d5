"""Finds the findings that stand, which means that any grace period or watermark wait is over."""

from collections.abc import Sequence
from typing import NamedTuple

from whowrote.ledger.database import Session
from whowrote.ledger.indexes.criteria import Criteria
from whowrote.rules.findings import Wait

_SELECT = (
    "SELECT position, finding, rule, turn, message, time, trace, subject, tenant FROM findings"
)
_STANDS = f"(wait = {Wait.NOTHING} OR since < ? OR (wait = {Wait.WATERMARKS} AND time <= ?))"
_ACKED = "finding IN (SELECT finding FROM acks)"
_BEFORE = "time <= ? AND (time < ? OR finding < ?)"
_NEWEST = "ORDER BY time DESC, finding DESC"


class Deadlines(NamedTuple):
    """The cut-off times that decide whether a finding is reported yet.

    Some findings wait for a grace period to end, or for the producers' watermarks to pass.
    """

    overdue_before: int  # a grace period that began before this is over
    heard_until: int  # every live producer has sent all up to this time


class Progress(NamedTuple):
    """Marks which findings had been reported at one moment.

    They are the findings up to `position` whose waits were over by `deadlines`.
    """

    position: int
    deadlines: Deadlines


class FindingRow(NamedTuple):
    position: int
    finding: str
    rule: str
    turn: str | None
    message: str
    time: int
    trace: str
    subject: str
    tenant: str | None


def _select(session: Session, rest: str, *values: object) -> list[FindingRow]:
    return [FindingRow(*row) for row in session.run(f"{_SELECT} WHERE {rest}", *values)]


def has_findings(session: Session, trace: str) -> bool:
    return bool(session.run("SELECT 1 FROM findings WHERE trace = ? LIMIT 1", trace))


def standing_in_trace(session: Session, trace: str, deadlines: Deadlines) -> list[FindingRow]:
    """Return a trace's standing findings, oldest first, including acknowledged ones."""
    return _select(session, f"trace = ? AND {_STANDS} ORDER BY time, finding", trace, *deadlines)


def count_by_rule(session: Session, criteria: Criteria, deadlines: Deadlines) -> dict[str, int]:
    """Count, for each rule, the findings that stand and are not acknowledged."""
    condition, values = criteria.on_findings()
    sql = f"SELECT rule, COUNT(*) FROM findings WHERE {condition} AND {_STANDS} AND NOT {_ACKED}"
    return dict(session.run(f"{sql} GROUP BY rule", *values, *deadlines))


def count_acknowledged(session: Session, criteria: Criteria, deadlines: Deadlines) -> int:
    if not session.run("SELECT 1 FROM acks LIMIT 1"):
        return 0
    condition, values = criteria.on_findings()
    sql = f"SELECT COUNT(*) FROM findings WHERE {condition} AND {_STANDS} AND {_ACKED}"
    return int(session.run(sql, *values, *deadlines)[0][0])


def newest_of_rule(
    session: Session,
    rule: str,
    criteria: Criteria,
    deadlines: Deadlines,
    limit: int,
    before: tuple[int, str] | None = None,
    *,
    acknowledged: bool = False,
) -> list[FindingRow]:
    """Return a rule's newest findings. With `before`, a time and an id, return only older ones."""
    condition, values = criteria.on_findings()
    if before is not None:
        condition += f" AND {_BEFORE}"
        values += before[0], *before
    rest = f"rule = ? AND {condition} AND {_STANDS} AND {'' if acknowledged else 'NOT '}{_ACKED}"
    return _select(session, f"{rest} {_NEWEST} LIMIT ?", rule, *values, *deadlines, limit)


def traces_with_loose_writes(
    session: Session, since: int, before: tuple[int, str], limit: int
) -> list[tuple[int, str, str]]:
    """Return the time, id and trace of the newest findings about writes that have no turn."""
    return session.run(
        "SELECT time, finding, trace FROM findings WHERE rule = 'unattributed-write'"
        f" AND time >= ? AND {_BEFORE} {_NEWEST} LIMIT ?",
        *(since, before[0], *before, limit),
    )


def come_to_stand(
    session: Session, before: Progress, now: Progress, after: int, limit: int
) -> Sequence[FindingRow]:
    """Return the findings that stand `now` but did not `before`, from the position `after`."""
    rest = f"position > ? AND {_STANDS} AND NOT {_ACKED} ORDER BY position LIMIT ?"
    waited = _select(
        session,
        f"wait <> {Wait.NOTHING} AND since >= ? AND NOT {_STANDS} AND position + 0 <= ? AND "
        + rest.replace("position", "position + 0"),  # so that the index of waiting ones is used
        *(before.deadlines.overdue_before, *before.deadlines, before.position),
        *(after, *now.deadlines, limit),
    )
    first = max(after, before.position)
    new = _select(session, f"position <= ? AND {rest}", now.position, first, *now.deadlines, limit)
    return [*waited, *new][:limit]
