"""The findings that stand now: deadlines and watermarks are applied here, at query time."""

import time
from collections.abc import Iterator

from whowrote.errors import NotFoundError, UsageError
from whowrote.evidence.ids import column, derive
from whowrote.ledger.acks import add_ack
from whowrote.ledger.database import Row, Session
from whowrote.queries.acceptance import is_gap_id, operator
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.gaps import Coverage
from whowrote.queries.results import Finding, moment
from whowrote.queries.snapshot import MIN_PREFIX, Snapshot, require_unique
from whowrote.rules.findings import FIXES, Wait

_SELECT = "SELECT finding, rule, turn, message, time, trace, subject, tenant FROM findings"
_STANDS = f"(wait = {Wait.NOTHING} OR since < ? OR (wait = {Wait.WATERMARKS} AND time <= ?))"
_ACKED = "finding IN (SELECT finding FROM acks)"


def _finding(row: Row) -> Finding:
    id, rule, turn, message, when, trace, subject, tenant = row
    return Finding(
        id, rule, turn, message, FIXES[rule], moment(when), trace, subject or None, tenant
    )


def require_rule(rule: str | None) -> None:
    if rule is not None and rule not in FIXES:
        raise UsageError(f"There is no rule {rule[:40]!r}. The rules are: {', '.join(FIXES)}.")


def findings_of_trace(snapshot: Snapshot, trace: str) -> dict[str | None, list[Finding]]:
    by_turn: dict[str | None, list[Finding]] = {}
    if snapshot.session.run("SELECT 1 FROM findings WHERE trace = ? LIMIT 1", trace):
        sql = f"{_SELECT} WHERE trace = ? AND {_STANDS} ORDER BY time, finding"
        now = snapshot.overdue_before, Coverage(snapshot).heard_until
        for finding in map(_finding, snapshot.session.run(sql, trace, *now)):
            by_turn.setdefault(finding.turn, []).append(finding)
    return by_turn


class Standing:
    """The findings that fit a filter, and that nobody has acknowledged."""

    def __init__(self, snapshot: Snapshot, coverage: Coverage, where: Filter = EVERYTHING) -> None:
        self._session = snapshot.session
        condition, values = where.on_findings()
        self._condition = f"{condition} AND {_STANDS}"
        self._values = [*values, snapshot.overdue_before, coverage.heard_until]
        holes = list(_of_streams(snapshot, coverage, where))
        sql = "SELECT finding FROM acks WHERE finding IN (?*)"
        acked = {id for (id,) in self._session.run(sql, [hole.finding for hole in holes])}
        self._holes = [hole for hole in holes if hole.finding not in acked]
        self._acked_holes = len(acked)

    def counts(self) -> dict[str, int]:
        sql = f"SELECT rule, COUNT(*) FROM findings WHERE {self._condition} AND NOT {_ACKED}"
        counts: dict[str, int] = dict(self._session.run(f"{sql} GROUP BY rule", *self._values))
        counts["lost-evidence"] = counts.get("lost-evidence", 0) + len(self._holes)
        return {rule: counts[rule] for rule in FIXES if counts.get(rule)}

    def acknowledged(self) -> int:
        if not self._session.run("SELECT 1 FROM acks LIMIT 1"):
            return 0
        sql = f"SELECT COUNT(*) FROM findings WHERE {self._condition} AND {_ACKED}"
        return int(self._session.run(sql, *self._values)[0][0]) + self._acked_holes

    def newest(self, rule: str, limit: int) -> list[Finding]:
        rows = self._session.run(
            f"{_SELECT} WHERE rule = ? AND {self._condition} AND NOT {_ACKED}"
            " ORDER BY time DESC, finding LIMIT ?",
            rule,
            *self._values,
            limit,
        )
        found = [*map(_finding, rows), *(hole for hole in self._holes if hole.rule == rule)]
        return sorted(found, key=lambda finding: finding.time)[-limit:]


def _of_streams(snapshot: Snapshot, coverage: Coverage, where: Filter) -> Iterator[Finding]:
    """A hole in a stream names no turn, so only a filter on time can rule it out."""
    since, until = where.period
    for producer, stream in coverage.streams.items():
        for hole in stream.holes:
            if snapshot.is_overdue(hole.ended) and hole.began <= until and hole.ended >= since:
                message = f"Events {hole.first} to {hole.last} of producer {producer} are lost."
                rule = "lost-evidence"
                yield Finding(derive(message), rule, None, message, FIXES[rule], moment(hole.ended))


def find_id(snapshot: Snapshot, prefix: str) -> str:
    prefix = column(prefix.strip().lower())
    if is_gap_id(prefix):
        return prefix
    if prefix.startswith("gap-"):
        raise NotFoundError(
            f"{prefix[:40]!r} is not a gap's id. Give the whole id, as it was printed."
        )
    sql = "SELECT finding FROM findings WHERE finding >= ? AND finding < ? LIMIT 5"
    ids = [id for (id,) in snapshot.session.run(sql, prefix, f"{prefix}g")]
    holes = _of_streams(snapshot, Coverage(snapshot), EVERYTHING)
    ids += (hole.finding for hole in holes if hole.finding.startswith(prefix))
    if not ids or len(prefix) < MIN_PREFIX:
        raise NotFoundError(f"No finding has the id {prefix[:40]!r}. `whowrote audit` lists them.")
    require_unique(prefix, ids)
    return str(ids[0])


def acknowledge(session: Session, finding: str, reason: str) -> None:
    if not reason.strip():
        raise UsageError("Say why the finding is accepted, with a reason.")
    add_ack(session, finding, time.time_ns(), reason, operator())
