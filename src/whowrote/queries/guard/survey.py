"""Looks through some traces for suspects and findings, and saves them.

Traces may be ranked in any order. One that is *late*, because newer ones were ranked before it,
also looks at the turns that have since read or replaced what it wrote.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from whowrote.evidence.ids import pseudonym
from whowrote.ledger.database import Database, Session
from whowrote.ledger.guard import ranked_findings, risks, unranked
from whowrote.ledger.guard.risks import RiskRow
from whowrote.ledger.indexes import sessions
from whowrote.ledger.indexes.reads import first_verified_readers
from whowrote.queries.acting.upkeep import LateCopies
from whowrote.queries.guard import checks
from whowrote.queries.guard.assessing import Assessor
from whowrote.queries.guard.exposure import Sieve
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.relapses import Relapses
from whowrote.queries.nodes import ORDER, Judged, Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.correlation import is_verified
from whowrote.rules.facts import TurnFacts, label
from whowrote.rules.findings import Violation
from whowrote.rules.history import StoredRevision
from whowrote.rules.order import NEVER
from whowrote.rules.risk import MOST_COUNTED

_LOOKED_AT = 10 * MOST_COUNTED  # of one suspect's readers, and of its copies
_FEW_LEADS = 10


class _Retrial(NamedTuple):
    """A finding that was checked again because evidence came after its turn was ranked.

    `is_found` says whether the turn now has that finding.
    """

    turn: TurnFacts
    finding: str
    is_found: bool


class Survey:
    """The suspects and findings that ranking found in some traces.

    A survey keeps no reference to the snapshot, so that the loaded traces can be freed.
    """

    def __init__(self, snapshot: Snapshot, traces: Sequence[str], others_since: int) -> None:
        self.traces = set(traces)
        self._findings: list[tuple[TurnFacts, Violation]] = []
        self._rows: dict[str, RiskRow] = {}
        self._readers: dict[str, set[str]] = {}  # for each revision, its readers' pseudonyms
        self._outgrown: set[str] = set()  # replaced revisions with many leads
        self._again: list[TurnFacts] = []  # to be ranked again
        self._retrials: list[_Retrial] = []

        snapshot.load(traces)
        turns = [judged for trace in traces for judged in snapshot.turns(trace)]
        written = (Node.of(j, a) for j in turns for a in j.turn.attempts if a.is_revision)
        nodes = sorted(written, key=ORDER)
        snapshot.load_short_histories({a.record for judged in turns for a in judged.turn.attempts})
        sieve = Sieve(snapshot, turns, others_since)
        self._late_before = unranked.newest_ranked(snapshot.session)
        self._newest = min(snapshot.now, max((each.turn.newest for each in turns), default=0))
        self._exposed = sieve.exposed_sessions()
        self._committed = [(node.record, node.time) for node in nodes if _is_committed(node)]
        self._note_readers(turns)
        self._assess(snapshot, [node for node in nodes if node.content], sieve)
        self._late_copies = LateCopies(snapshot, turns)
        for judged in turns:
            self._note(judged, *checks.cross_user_reads(snapshot, judged))
            self._note(judged, *checks.cut_histories(snapshot, judged))
        self._retry_cut_histories(snapshot, [node for node in nodes if not node.content])

    def _note(self, judged: Judged, *findings: Violation | None) -> None:
        self._findings += ((judged.turn, finding) for finding in findings if finding)

    def _note_readers(self, turns: Iterable[Judged]) -> None:
        for judged in turns:
            if (user := judged.identity.user) and judged.joins:
                reader = pseudonym(user)
                for join in judged.joins:
                    if is_verified(join.reason):
                        self._readers.setdefault(join.candidates[0][0], set()).add(reader)

    def _assess(self, snapshot: Snapshot, puts: list[Node], sieve: Sieve) -> None:
        before = [each for node in puts if (each := snapshot.neighbour(node.attempt, -1))]
        snapshot.fetch(each.trace for each in before)
        known = risks.of_revisions(snapshot.session, [n.id for n in puts] + [r.id for r in before])
        ancestry = Ancestry(snapshot)
        assessor, relapses = Assessor(ancestry), Relapses(ancestry)
        for node in puts:
            relapse, following = relapses.find(node), snapshot.neighbour(node.attempt, 1)
            self._note(
                node.judged, checks.relapse(node, relapse), checks.lost_update(snapshot, node)
            )
            is_new, previous = node.id not in known, snapshot.neighbour(node.attempt, -1)
            if previous and previous.id in known:  # so that this revision inherits them
                self._add_readers(known[previous.id])
            if row := assessor.assess(node, relapse, known, sieve.is_exposed(node.judged)):
                known[node.id] = self._rows[node.id] = row
                row.is_live = int(following is None or following.ended == NEVER)
                old = known.get(previous.id) if previous and _is_committed(node) else None
                if old is not None and len(old.risk.leads) > _FEW_LEADS:
                    self._outgrown.add(old.revision)
            if node.time < self._late_before:
                self._catch_up(snapshot, node, following, is_new_suspect=is_new and bool(row))

    def _catch_up(
        self,
        snapshot: Snapshot,
        node: Node,
        following: StoredRevision | None,
        *,
        is_new_suspect: bool,
    ) -> None:
        """Revisit the turns that read or replaced a late revision. They were ranked without it."""
        if is_new_suspect:
            read = node.record, node.id, node.time - snapshot.skew, _LOOKED_AT
            snapshot.load(traces := first_verified_readers(snapshot.session, *read))
            self._note_readers(each for t in traces for each in snapshot.readers_in(t, node.id))
        if following is None or following.trace in self.traces:
            return
        if later := snapshot.node(following.id, following.trace):
            turn, is_found = later.judged.turn, checks.lost_update(snapshot, later) is not None
            self._retrials.append(_Retrial(turn, checks.update_lost_by(later).id(turn), is_found))
            self._again += [turn] * is_new_suspect

    def _retry_cut_histories(self, snapshot: Snapshot, deletions: list[Node]) -> None:
        """Rank a history's reads again, if a late deletion explains its missing end."""
        late = [label(n.store, n.namespace, n.key) for n in deletions if n.time < self._late_before]
        for trace in ranked_findings.traces_with_bypass_of(snapshot.session, late) - self.traces:
            self._again += (judged.turn for judged in snapshot.turns(trace))

    def save(self, database: Database, session: Session, current: set[str]) -> None:
        """Store the suspects and findings in the ledger, and queue the traces to rank again.

        `current` holds the traces that were not judged again since the snapshot.
        """
        traces = sorted(self.traces & current)
        self._late_copies.save(database, session, self.traces - current)
        risks.retire(session, self._committed)
        rows = {id: row for id, row in self._rows.items() if row.trace in current}
        risks.forget_traces(session, traces)
        rows = risks.of_revisions(session, self._outgrown - rows.keys()) | rows
        for id in self._outgrown & rows.keys():
            rows[id].risk.trim(id)
        risks.save(session, self._with_readers(session, rows))
        _count_copies(session, {row.origin for row in rows.values()})
        found = [(turn, finding) for turn, finding in self._findings if turn.trace in current]
        ranked_findings.replace(session, traces, found)
        sessions.mark_exposed(session, [each for each in self._exposed if each[2] in current])
        standing = ranked_findings.ids_in(session, {each.turn.trace for each in self._retrials})
        changed = (
            each.turn for each in self._retrials if each.is_found != (each.finding in standing)
        )
        unranked.queue(session, [*self._again, *changed])
        unranked.note_ranked(session, self._newest)

    def _with_readers(self, session: Session, rows: dict[str, RiskRow]) -> list[RiskRow]:
        """Note on each suspect which other users have read it. Return all the rows to be saved."""
        stored = risks.of_revisions(session, self._readers.keys() - rows.keys())
        for id, row in (stored | rows).items():
            if self._add_readers(row):
                rows[id] = row
        return [*rows.values()]

    def _add_readers(self, row: RiskRow) -> bool:
        """Add the other users who read a suspect in these traces. Say whether any was added."""
        known = row.risk.readers
        new = self._readers.get(row.revision, set()) - {row.user, *known}
        row.risk.readers = [*known, *sorted(new)][:MOST_COUNTED]
        return len(row.risk.readers) > len(known)


def _is_committed(node: Node) -> bool:
    return node.attempt is not None and node.attempt.state == "committed"


def _count_copies(session: Session, origins: set[str]) -> None:
    """Update the counts of copies on the records where untrusted statements entered memory."""
    changed = []
    for row in risks.live_in(session, origins):
        if times := [lead.since for lead in row.risk.leads if lead.record == row.record]:
            copies = risks.copies_from(session, row.record, min(times), _LOOKED_AT)
            users = {copy.user for copy in copies} - {row.user, None}
            counts = len({copy.record for copy in copies}), len(users)
            if counts != (row.risk.copies, row.risk.copiers):
                row.risk.copies, row.risk.copiers = counts
                changed.append(row)
    risks.save(session, changed)
