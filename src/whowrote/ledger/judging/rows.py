"""Turns judged traces into the rows that index them."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from operator import attrgetter

from whowrote.evidence.events import UNKNOWN_SERVICE, Identity
from whowrote.evidence.ids import (
    NAMESPACE_WIDTH,
    column,
    indexed_column,
    namespace_id,
    unrecorded_revision_id,
)
from whowrote.ledger.database import Row, Session
from whowrote.ledger.indexes import rollups
from whowrote.ledger.indexes.acks import acks_of
from whowrote.ledger.indexes.positions import Positions
from whowrote.ledger.indexes.traces import Join, Judgement
from whowrote.rules.completeness import assess, held
from whowrote.rules.correlation import UNRECORDED, Correlation, is_verified
from whowrote.rules.facts import ReadFact, TurnFacts
from whowrote.rules.findings import find
from whowrote.rules.identity import Rotations
from whowrote.rules.lineage import count_answers
from whowrote.rules.order import NEVER, latest_time
from whowrote.rules.sessions import sessions_of
from whowrote.rules.spans import add_answers

#: In `reads.revision`, under a namespace's id: a read of a range or of the whole namespace.
SWEEP = "sweep"
#: Likewise: a read whose results had no record ids.
ANONYMOUS = "anonymous"

_COLUMNS = {
    "turns": "trace, turn, registered, began, since, tenant, user_id, session, credential,"
    " generation, status, overdue_status, whole, breached, verified, unverified, diverging,"
    " quarantined, spans, lost_spans, held, uncounted",
    "writes": "trace, revision, turn, store",
    "findings": "trace, finding, turn, rule, message, subject, tenant, user_id, time, wait, since,"
    " position",
    "reads": "record, revision, trace, until, digest, host, written, verified, answers, quoting",
    "names": "name, trace",
    "awaited_versions": "record, number, version, trace",
    "unknown_events": "trace, kind, events",
    "sessions": "session, until, trace",
}
_KEYED_BY_TRACE = "turns", "writes", "reads", "awaited_versions", "unknown_events", "sessions"
_NOBODY = Identity()
_ID_AND_TRACE = attrgetter("id", "trace")
_COUNTED_AS = {"digest": 0, "token": 0, "stale-read": 0, "diverged": 2, "late-capture": 3}


class Rows:
    def __init__(self, rotations: Rotations) -> None:
        self._rotations = rotations
        self._tables: dict[str, list[Row]] = {table: [] for table in _COLUMNS}
        self._namespaces: set[tuple[str, str]] = set()
        self._sums: list[Row] = []
        #: In format 1, a turn with no count was a finding. It is kept only if it was acknowledged.
        self._retired: list[Row] = []

    def insert_apart(self, session: Session, traces: Container[str]) -> None:
        """Insert these new traces' rows early, where they cannot collide with another trace's."""
        for table in _KEYED_BY_TRACE:
            at, rows = _COLUMNS[table].split(", ").index("trace"), self._tables[table]
            session.insert(table, _COLUMNS[table], [row for row in rows if row[at] in traces])
            self._tables[table] = [row for row in rows if row[at] not in traces]

    def insert(self, session: Session, positions: Positions) -> None:
        if self._retired:
            acknowledged = acks_of(session, [row[1] for row in self._retired])
            self._tables["findings"] += (row for row in self._retired if row[1] in acknowledged)
        self._tables["findings"] = [  # from its id, and the wait, time and since at its end
            (*row, positions.of(row[1], row[-2], row[-3], row[-1]))
            for row in self._tables["findings"]
        ]
        for table, rows in self._tables.items():
            session.insert(table, _COLUMNS[table], rows)
        rollups.count_in(session, self._sums)
        namespaces = ((namespace_id(*names), *map(column, names)) for names in self._namespaces)
        session.insert("namespaces", "id, store, namespace", namespaces)

    def add(self, trace: str, turns: list[TurnFacts], joins: list[list[Correlation]]) -> Judgement:
        judgement, readers, sessions = Judgement(), _ReadRows(), dict[str, int]()
        for turn, correlations in zip(turns, joins, strict=True):
            breach = str(cause) if (cause := self._rotations.breach(turn)) else None
            if breach:
                judgement.breaches[turn.id] = breach
            judgement.joins.append([*map(_join, correlations)])
            self._add_turn(turn, correlations, breach)
            readers.add(turn, correlations)
            for name in sessions_of(turn):
                id = name.id
                sessions[id] = max(turn.newest, sessions.get(id, 0))
            for read in turn.reads:
                self._namespaces.add((read.store, read.seen.namespace))
        for (record, revision), row in readers.rows.items():
            self._tables["reads"].append((record, revision, trace, *row))
            judgement.reads.append((bytes.fromhex(record), row[0]))
        for (record, version), number in readers.awaited.items():
            self._tables["awaited_versions"].append((record, number, version, trace))
            judgement.awaited.append((bytes.fromhex(record), number, version))
        if unknown := [kind for turn in turns for kind in turn.unknown]:
            self._tables["unknown_events"] += ((trace, *each) for each in Counter(unknown).items())
        for id in readers.unrecorded:
            self._tables["names"].append((id, trace))
        for id, until in sessions.items():
            self._tables["sessions"].append((id, until, trace))
            judgement.sessions.append((bytes.fromhex(id), until))
        return judgement

    def _add_turn(
        self, turn: TurnFacts, correlations: Sequence[Correlation], breach: str | None
    ) -> None:
        tables, trace, who = self._tables, turn.trace, turn.identity or _NOBODY
        known = assess(turn, breach)
        tenant, user = indexed_column(who.tenant), indexed_column(who.user)
        named = turn.id or next((a.intent.closed_turn for a in turn.attempts if a.intent), None)
        for finding in find(turn, known, correlations, self._rotations):
            id, wait = finding.id(turn), int(finding.wait)
            is_retired = finding.rule == "incomplete-turn" and known.lacks_only_a_count
            (self._retired if is_retired else tables["findings"]).append(
                (
                    trace,
                    id,
                    column(named),
                    finding.rule,
                    column(finding.message),
                    column(finding.subject),
                    None if breach else tenant,
                    user,
                    finding.time,
                    wait,
                    known.since,
                )
            )
        for attempt in turn.attempts:
            tables["names"].append((attempt.id, trace))
            self._namespaces.add((attempt.store, attempt.namespace))
            if turn.identity is not None and attempt.is_revision:
                tables["writes"].append((trace, attempt.id, turn.id, column(attempt.store)))
        if not turn.id:
            return
        counts = [0, 0, 0, 0]
        for correlation in correlations:
            counts[_COUNTED_AS.get(correlation.reason, 1)] += 1
        is_registered = turn.identity is not None
        verified, unverified, diverging, late = counts
        status = known.status(overdue=True)
        sizes = len(turn.spans), known.lost_events if turn.foreign else 0, held(turn)
        second = turn.began // rollups.SECOND
        self._sums.append((second, status, 1, verified, unverified, diverging + late, *sizes))
        tables["names"].append((turn.id, trace))
        tables["turns"].append(
            (
                trace,
                turn.id,
                int(is_registered),
                turn.began,
                known.since,
                tenant,
                user,
                indexed_column(who.session),
                indexed_column(who.credential),
                who.generation,
                known.status(overdue=False),
                status,
                int(known.is_whole),
                int(bool(breach)),
                *counts,
                *sizes,
                indexed_column(turn.service or UNKNOWN_SERVICE)
                if known.lacks_only_a_count
                else None,
            )
        )


def _join(correlation: Correlation) -> Join:
    return Join(correlation.reason, [*map(_ID_AND_TRACE, correlation.candidates)])


def _count_answers(turn: TurnFacts) -> Callable[[ReadFact], tuple[int, int]]:
    if turn.foreign:
        add_answers(turn)  # filing assembles turns without them
    return count_answers(turn)


class _ReadRows:
    """One row of `reads` for each revision that a trace may have read, however often."""

    def __init__(self) -> None:
        self.rows: dict[tuple[str, str], Row] = {}
        self.unrecorded: list[str] = []
        self.awaited: dict[tuple[str, str], int] = {}  # by record and version

    def add(self, turn: TurnFacts, correlations: Sequence[Correlation]) -> None:
        answers, counted = None, set[str]()
        for read, correlation in zip(turn.reads, correlations, strict=True):
            until = max(latest_time(read), read.exported)
            if not is_verified(correlation.reason):
                self._add_unverified(read, correlation, until)
            else:
                revision = correlation.candidates[0]
                for retried in correlation.candidates[1:]:
                    self._doubt(read.record, retried.id, until)
                is_plain = correlation.reason == "digest" and read.seen.version is None
                is_plain = is_plain and not read.alias  # or a write could match either digest
                digest = read.digest if is_plain else None
                host = read.host if read.host == revision.host else None
                after = quoting = 0
                if revision.id not in counted:  # once for each revision
                    counted.add(revision.id)
                    answers = answers or _count_answers(turn)
                    after, quoting = answers(read)
                row = until, digest, host, revision.ended, 1, after, quoting
                self._merge(read.record, revision.id, row)
            if read.seen.key is None or read.seen.since is not None:
                kind = ANONYMOUS if correlation.reason == "no-record-id" else SWEEP
                # Negative, so that no write makes it stale: it holds no judgement of its own.
                self._doubt(read.record[:NAMESPACE_WIDTH], kind, latest_time(read) - NEVER)
        for attempt in turn.attempts:
            if attempt.intent is not None and attempt.intent.restores and attempt.is_revision:
                self._doubt(attempt.record, indexed_column(attempt.intent.restores), attempt.began)

    def _add_unverified(self, read: ReadFact, correlation: Correlation, until: int) -> None:
        if correlation.reason == "no-record-id":
            return
        if read.seen.version is not None and read.seen.since is None:
            number = correlation.awaits_number
            version = indexed_column(column(read.seen.version))
            self.awaited[read.record, version] = -1 if number is None else min(number, NEVER)
        ids = [revision.id for revision in correlation.candidates]
        if read.digest and correlation.reason in UNRECORDED:
            ids.append(unrecorded_revision_id(read.record, read.digest))
            self.unrecorded.append(ids[-1])
        for id in ids or [""]:
            self._doubt(read.record, id, until)

    def _doubt(self, record: str, revision: str, until: int) -> None:
        self._merge(record, revision, (until, None, None, 0, 0, 0, 0))

    def _merge(self, record: str, revision: str, row: Row) -> None:
        if old := self.rows.get((record, revision)):
            digest, host = (a if a == b else None for a, b in zip(old[1:3], row[1:3], strict=True))
            sums = (a + b for a, b in zip(old[4:], row[4:], strict=True))
            row = (max(old[0], row[0]), digest, host, min(old[3], row[3]), *sums)
        self.rows[record, revision] = row
