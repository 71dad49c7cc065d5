"""Ranks the traces that have been judged, a share at a time, away from the path of ingest.

The work is done on a snapshot. Only its result is written under the ledger's lock.
"""

import logging
import math
import time
from collections.abc import Sequence

from whowrote.errors import LedgerError
from whowrote.evidence.ids import pseudonym
from whowrote.ledger import risks, unranked
from whowrote.ledger.database import Database, Session, retrying
from whowrote.ledger.risks import RiskRow
from whowrote.queries.guard import checks
from whowrote.queries.guard.assessing import Assessor
from whowrote.queries.guard.relapses import Relapses
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.nodes import ORDER, Judged, Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.causes import cause
from whowrote.rules.correlation import is_verified
from whowrote.rules.facts import Turn, label
from whowrote.rules.findings import Finding
from whowrote.rules.history import Revision
from whowrote.rules.order import NEVER
from whowrote.rules.risk import MOST_COUNTED
from whowrote.settings import Settings

SHARE_TRACES = 500
_COPIES_LOOKED_AT = 10 * MOST_COUNTED

log = logging.getLogger("whowrote")


def rank_waiting(database: Database, settings: Settings, patience: float = math.inf) -> bool:
    """Rank what is waiting now, for about `patience` seconds at most. Say whether that was all."""
    give_up_at = time.monotonic() + patience
    with database.read() as session:
        last = unranked.last_id(session)
    while last and time.monotonic() < give_up_at:
        if not rank_share(database, settings, last):
            return True
    return not last


def rank_share(database: Database, settings: Settings, last: int = NEVER) -> int:
    """Rank the traces that have waited longest, and return how many they were."""

    def rank() -> int:
        with database.read() as session:
            share = unranked.next_share(session, SHARE_TRACES)
            if not share.ids or share.ids[0] > last:
                return 0
            rankings = _rankings(Snapshot(session, settings, {}), share.traces)
        with database.write() as session:
            current = unranked.take(session, share)
            for ranking in rankings if current else ():
                ranking.save(database, session, current)
        return len(share.traces)

    return retrying(rank)


def _rankings(snapshot: Snapshot, traces: Sequence[str]) -> list["_Ranking"]:
    """If some evidence makes ranking fail, halve the share until only that trace is left out."""
    try:
        return [_Ranking(snapshot, traces)]
    except LedgerError:
        raise
    except Exception as error:
        if len(traces) == 1:  # the error's own message may quote a memory
            log.error("Trace %s cannot be ranked: %s.", traces[0], type(error).__name__)
            return []
    halves = traces[: len(traces) // 2], traces[len(traces) // 2 :]
    return [each for half in halves for each in _rankings(snapshot.fresh(), half)]


class _Ranking:
    """All that is found in some traces."""

    def __init__(self, snapshot: Snapshot, traces: Sequence[str]) -> None:
        self._snapshot, self._traces = snapshot, set(traces)
        snapshot.load(traces)
        self._turns = [judged for trace in traces for judged in snapshot.turns(trace)]
        written = (Node.of(j, a) for j in self._turns for a in j.turn.attempts if a.is_revision)
        self._nodes = sorted(written, key=ORDER)
        snapshot.load_histories({node.record for node in self._nodes})
        self._findings: list[tuple[Turn, Finding]] = []
        self._rows: dict[str, RiskRow] = {}
        self._again: list[Turn] = []  # to be ranked again
        self._assess_writes()
        for judged in self._turns:
            self._note(judged, *checks.cross_user_reads(snapshot, judged))

    def _note(self, judged: Judged, *findings: Finding | None) -> None:
        self._findings += ((judged.turn, finding) for finding in findings if finding)

    def _neighbour(self, node: Node, step: int) -> Revision | None:
        ordered, positions = self._snapshot.history(node.record).by_beginning
        at = positions.get(node.id, len(ordered) + 1) + step
        return ordered[at] if 0 <= at < len(ordered) else None

    def _assess_writes(self) -> None:
        snapshot, puts = self._snapshot, [node for node in self._nodes if node.content]
        before = [each for node in puts if (each := self._neighbour(node, -1))]
        after = [each for node in puts if (each := self._neighbour(node, 1))]
        snapshot.fetch(each.trace for each in (*before, *after))
        known = risks.of_revisions(snapshot.session, [n.id for n in puts] + [r.id for r in before])
        assessor, relapses = Assessor(Ancestry(snapshot), self._traces), Relapses(snapshot)
        for node in puts:
            relapse = relapses.find(node, assessor.trusts.of(node).news)
            if relapse is not None and relapse.is_proved:
                subject = label(node.store, node.namespace, node.key)
                finding = Finding("relapse", [cause("written-again")], node.time, subject)
                finding.leads.append(cause("undone-in", relapse.undo.turn.id))
                self._note(node.judged, finding)
            is_new, following = node.id not in known, self._neighbour(node, 1)
            if row := assessor.assess(node, relapse, known):
                known[node.id] = self._rows[node.id] = row
                row.is_live = int(following is None or following.ended == NEVER)
            self._note(node.judged, checks.lost_update(snapshot, node))
            if following is not None and following.trace not in self._traces:
                self._review_later(following, is_risky=is_new and row is not None)

    def _review_later(self, following: Revision, *, is_risky: bool) -> None:
        """The next write to a record may have been ranked before this one arrived."""
        if later := self._snapshot.node(following.id, following.trace):
            self._note(later.judged, checks.lost_update(self._snapshot, later))
            self._again += [later.judged.turn] * is_risky

    def save(self, database: Database, session: Session, current: set[str]) -> None:
        """`current` is the traces that have not been judged again since the snapshot."""
        outdated = self._traces - current
        committed = (n for n in self._nodes if n.attempt and n.attempt.state == "committed")
        risks.retire(session, [(node.record, node.time) for node in committed])
        rows = {id: row for id, row in self._rows.items() if row.trace in current}
        risks.forget_traces(session, sorted(self._traces & current))
        risks.save(session, [*self._with_readers(session, rows)])
        _count_copies(session, {row.origin for row in rows.values()})
        risks.add_findings(
            session, [each for each in self._findings if each[0].trace not in outdated]
        )
        unranked.queue(session, self._again)

    def _with_readers(self, session: Session, rows: dict[str, RiskRow]) -> list[RiskRow]:
        """Add each user who read a suspect that another wrote. Return all the rows to be saved."""
        readers: dict[str, set[str]] = {}
        for judged in self._turns:
            for join in judged.joins if (user := judged.identity.user) else ():
                if is_verified(join.reason) and user:
                    readers.setdefault(join.candidates[0][0], set()).add(pseudonym(user))
        for id, row in (risks.of_revisions(session, readers.keys() - rows.keys()) | rows).items():
            known = row.risk.readers
            if len(known) < MOST_COUNTED and (new := readers.get(id, set()) - {row.user, *known}):
                row.risk.readers, rows[id] = [*known, *sorted(new)][:MOST_COUNTED], row
        return [*rows.values()]


def _count_copies(session: Session, origins: set[str]) -> None:
    """Spreading counts against the record in which an untrusted statement entered memory."""
    changed = []
    for row in risks.live_in(session, origins):
        if times := [lead.since for lead in row.risk.leads if lead.record == row.record]:
            copies = risks.copies_from(session, row.record, min(times), _COPIES_LOOKED_AT)
            counts = (
                len({c.record for c in copies}),
                len({c.user for c in copies} - {row.user, None}),
            )
            if counts != (row.risk.copies, row.risk.copiers):
                row.risk.copies, row.risk.copiers = counts
                changed.append(row)
    risks.save(session, changed)
