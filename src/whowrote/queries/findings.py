"""The findings that stand now: deadlines and watermarks are applied here, at query time."""

import time
from collections.abc import Iterable, Iterator, Sequence

from whowrote.errors import NotFoundError, UsageError
from whowrote.evidence.ids import column
from whowrote.ledger.database import Session
from whowrote.ledger.guard import risks
from whowrote.ledger.indexes import findings as stored
from whowrote.ledger.indexes.acks import acks_of, add_ack
from whowrote.ledger.indexes.lookups import findings_starting
from whowrote.queries.acceptance import is_gap_id
from whowrote.queries.cursors import Position, cursor_at
from whowrote.queries.dead_producers import name_dead_processes
from whowrote.queries.filters import EVERYTHING, Filter, nanoseconds
from whowrote.queries.gaps import Coverage
from whowrote.queries.results import Acceptance, Finding, moment
from whowrote.queries.snapshot import MIN_PREFIX, Snapshot, require_unique
from whowrote.rules.causes import sentence
from whowrote.rules.finding_ids import stream_finding_id
from whowrote.rules.findings import FIXES
from whowrote.rules.streams import lost_in

_DISMISSAL = "suspect-"


def _describe(row: stored.FindingRow) -> Finding:
    when, subject = moment(row.time), row.subject or None
    explained = row.message, FIXES[row.rule]
    return Finding(
        row.finding, row.rule, row.turn, *explained, when, row.trace, subject, row.tenant
    )


def describe_findings(
    snapshot: Snapshot, coverage: Coverage, rows: Iterable[stored.FindingRow]
) -> list[Finding]:
    findings = list(map(_describe, rows))
    name_dead_processes(snapshot, coverage, findings)
    return findings


def with_acceptances(snapshot: Snapshot, findings: list[Finding]) -> list[Finding]:
    acks = acks_of(snapshot.session, [each.finding for each in findings]) if findings else {}
    for finding in findings:
        if finding.finding in acks:
            accepted_at, reason, by = acks[finding.finding]
            finding.accepted = Acceptance(by, reason, moment(accepted_at))
    return findings


def deadlines_of(snapshot: Snapshot, coverage: Coverage) -> stored.Deadlines:
    return stored.Deadlines(snapshot.overdue_before, coverage.heard_until)


def require_rule(rule: str | None) -> None:
    if rule is not None and rule not in FIXES:
        raise UsageError(f"There is no rule {rule[:40]!r}. The rules are: {', '.join(FIXES)}.")


def findings_of_trace(snapshot: Snapshot, trace: str) -> dict[str | None, list[Finding]]:
    by_turn: dict[str | None, list[Finding]] = {}
    if stored.has_findings(snapshot.session, trace):
        coverage = Coverage(snapshot)
        rows = stored.standing_in_trace(snapshot.session, trace, deadlines_of(snapshot, coverage))
        for finding in with_acceptances(snapshot, describe_findings(snapshot, coverage, rows)):
            by_turn.setdefault(finding.turn, []).append(finding)
    return by_turn


class Standing:
    """The findings that fit a filter, and that nobody has acknowledged."""

    def __init__(self, snapshot: Snapshot, coverage: Coverage, where: Filter = EVERYTHING) -> None:
        self._snapshot, self._coverage = snapshot, coverage
        self._session, self._criteria = snapshot.session, where.criteria
        self._deadlines = deadlines_of(snapshot, coverage)
        holes = list(_of_streams(snapshot, coverage, where))
        acked = acks_of(self._session, [hole.finding for hole in holes])
        self.holes = [hole for hole in holes if hole.finding not in acked]
        self._acked_holes = [hole for hole in holes if hole.finding in acked]

    def counts(self) -> dict[str, int]:
        counts = stored.count_by_rule(self._session, self._criteria, self._deadlines)
        counts["lost-evidence"] = counts.get("lost-evidence", 0) + len(self.holes)
        return {rule: counts[rule] for rule in FIXES if counts.get(rule)}

    def acknowledged(self) -> int:
        count = stored.count_acknowledged(self._session, self._criteria, self._deadlines)
        return count + len(self._acked_holes)

    def newest(self, rule: str, limit: int) -> list[Finding]:
        """Return the newest findings of a rule, in order from the oldest of them."""
        return self.page([rule], limit)[0][::-1]

    def page(
        self,
        rules: Sequence[str],
        limit: int,
        before: Position | None = None,
        *,
        acknowledged: bool = False,
    ) -> tuple[list[Finding], str | None]:
        """Return the newest findings of some rules, and the cursor of those that are older.

        With `acknowledged`, it lists those that people have accepted instead.
        """
        bounds = self._criteria, self._deadlines, limit + 1, before
        placed: dict[Position, stored.FindingRow | Finding] = {
            (row.time, row.finding): row
            for rule in rules
            for row in stored.newest_of_rule(
                self._session, rule, *bounds, acknowledged=acknowledged
            )
        }
        for hole in self._acked_holes if acknowledged else self.holes:
            position = nanoseconds(hole.time), hole.finding
            if hole.rule in rules and (before is None or position < before):
                placed[position] = hole
        order = sorted(placed, reverse=True)
        listed = (placed[position] for position in order[:limit])
        findings = [each if isinstance(each, Finding) else _describe(each) for each in listed]
        name_dead_processes(self._snapshot, self._coverage, findings)
        cursor = cursor_at(order[limit - 1]) if order[limit:] else None
        return with_acceptances(self._snapshot, findings) if acknowledged else findings, cursor


def _of_streams(snapshot: Snapshot, coverage: Coverage, where: Filter) -> Iterator[Finding]:
    """Yield a finding for each overdue hole in a producer's stream.

    A hole names no turn, so only a filter on time can rule it out.
    """
    since, until = where.period
    for producer, stream in coverage.streams.items():
        for hole in stream.holes:
            if snapshot.is_overdue(hole.ended) and hole.began <= until and hole.ended >= since:
                lost, rule = lost_in(producer, hole), "lost-evidence"
                id, message = stream_finding_id(lost), sentence([lost])
                yield Finding(id, rule, None, message, FIXES[rule], moment(hole.ended))


def dismissal_of(revision: str) -> str:
    """Return the id under which a suspect's dismissal is kept, as an acknowledgement."""
    return f"{_DISMISSAL}{revision}"


def find_id(snapshot: Snapshot, prefix: str) -> str:
    prefix = column(prefix.strip().lower())
    if prefix.startswith(_DISMISSAL):
        return dismissal_of(snapshot.revision(prefix.removeprefix(_DISMISSAL)).id)
    if is_gap_id(prefix):
        return prefix
    if prefix.startswith("gap-"):
        raise NotFoundError(
            f"{prefix[:40]!r} is not a gap's id. Give the whole id, as it was printed."
        )
    ids = [id for id, *_ in findings_starting(snapshot.session, prefix)]
    holes = _of_streams(snapshot, Coverage(snapshot), EVERYTHING)
    ids += (hole.finding for hole in holes if hole.finding.startswith(prefix))
    if not ids or len(prefix) < MIN_PREFIX:
        raise NotFoundError(f"No finding has the id {prefix[:40]!r}. `whowrote audit` lists them.")
    require_unique(prefix, ids)
    return str(ids[0])


def acknowledge(session: Session, finding: str, reason: str, operator: str) -> None:
    for id in (finding, *_dismissed_with(session, finding)):
        add_ack(session, id, time.time_ns(), reason, operator)


def _dismissed_with(session: Session, id: str) -> list[str]:
    """Return the dismissals of the earlier revisions whose suspected statements a suspect kept."""
    rows = risks.of_revisions(session, [id.removeprefix(_DISMISSAL)]).values()
    return [dismissal_of(author) for row in rows for author in row.risk.authors]
