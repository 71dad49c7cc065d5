"""The actions. Each is checked in full first, and is then recorded in one transaction.

They run where the ledger is. A collector offers them to whoever has the admin token.
"""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from whowrote.errors import StaleError, UsageError
from whowrote.evidence.ids import column
from whowrote.ledger.database import Database
from whowrote.ledger.guard import suspensions
from whowrote.ledger.guard.acts import add_acts
from whowrote.ledger.log.entries import Act, ActName, next_position
from whowrote.ledger.removal import tombstones
from whowrote.queries import findings as audit_findings
from whowrote.queries.acting.losses import losses_of
from whowrote.queries.acting.outcomes import Acknowledged, Reinstated, Reviewed, Suspended
from whowrote.queries.acting.reviewing import require_live, suspects_named
from whowrote.queries.acting.suspending import SuspensionPlan, acts_on, suspended_root
from whowrote.queries.lineage.decisions import Decisions
from whowrote.queries.snapshot import Snapshot

MOST_IDS, MOST_REASON_CHARACTERS = 100_000, 2000


class OpenLedger(Protocol):
    """A ledger that is open in this process."""

    database: Database

    def snapshot(self, query: object = None) -> AbstractContextManager[Snapshot]: ...


def ack(ledger: OpenLedger, findings: Sequence[str], reason: str, operator: str) -> Acknowledged:
    """Accept findings or gaps. This changes no turn's status."""
    _require_ids(findings, "a finding or a gap")
    with ledger.snapshot(audit_findings.find_id) as snapshot:
        ids = list(dict.fromkeys(audit_findings.find_id(snapshot, each) for each in findings))
    _require_signed(reason, operator, "it is accepted or dismissed")
    with ledger.database.write() as session:
        for id in ids:
            audit_findings.acknowledge(session, id, reason, operator)
    return Acknowledged(ids)


def review(
    ledger: OpenLedger,
    revision: str,
    reason: str,
    operator: str,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
) -> Reviewed:
    """Record a review. Later undos remove the included suspects, and leave the excluded ones."""
    _require_ids([*include, *exclude], "a suspect to include or to dismiss")
    _require_signed(reason, operator, "you decided so")
    with ledger.snapshot() as snapshot:
        root = snapshot.revision(revision)
        included, dismissed = suspects_named(snapshot, root, include, exclude)
    result = Reviewed(root.id, [each.id for each in included], [each.id for each in dismissed])
    choices: dict[ActName, list[str]] = {"include": result.included, "dismiss": result.dismissed}
    signed = time.time_ns(), column(operator), column(reason)
    acts = [Act(name, root.id, ids, *signed) for name, ids in choices.items() if ids]
    with ledger.database.write() as session:
        require_live(Snapshot(session, snapshot.settings, {}), [*included, *dismissed])
        add_acts(session, acts)
    return result


def suspend(
    ledger: OpenLedger, revisions: Sequence[str], reason: str, operator: str, likely: bool = False
) -> Suspended:
    """Withhold revisions from readers, without changing the store.

    Suspending a revision again adds what has been derived from it since.
    """
    _require_ids(revisions, "a revision")
    _require_signed(reason, operator, "the revision is suspended")
    for _ in range(2):  # the second pass takes in the copies that arrived during the first
        with ledger.snapshot() as snapshot:
            plan = SuspensionPlan(snapshot, revisions, operator, reason, likely=likely)
            position = next_position(snapshot.session)
        with ledger.database.write() as session:
            is_current = next_position(session) == position
            erased = tombstones.find(session, [row.record for row in plan.rows])
            if any(each.time >= snapshot.now for each in erased):
                raise StaleError("An erasure has just changed these records. Run this again.")
            add_acts(
                session, acts_on("suspend", suspensions.add(session, plan.rows), operator, reason)
            )
            suspensions.add_sessions(session, plan.held)
            suspensions.widen(session, plan.roots if likely else ())
            suspensions.publish(ledger.database, session)
            result = plan.result(session)
        if is_current:
            break
    return result


def reinstate(
    ledger: OpenLedger, revisions: Sequence[str], reason: str, operator: str
) -> Reinstated:
    """End suspensions. For a revision that is already reinstated, only list what is still lost."""
    _require_ids(revisions, "a revision")
    _require_signed(reason, operator, "the revision is reinstated")
    with ledger.snapshot() as snapshot:
        roots = list(dict.fromkeys(suspended_root(snapshot, each) for each in revisions))
        undone = Decisions(snapshot).undo_of  # nobody wants an undone poison put back
        wanted = suspensions.under_roots(snapshot.session, (id for id in roots if id not in undone))
        losses = [*losses_of(snapshot, wanted)]
    with ledger.database.write() as session:
        rows = suspensions.under_roots(session, roots)
        suspensions.end(session, roots, time.time_ns())
        add_acts(session, acts_on("reinstate", (r for r in rows if not r.until), operator, reason))
        others = suspensions.standing_in(session, {row.record for row in rows})
        suspensions.publish(ledger.database, session)
    ids, held = dict.fromkeys(row.revision for row in rows), {row.revision for row in others}
    return Reinstated(
        revisions=[id for id in ids if id not in held],
        still_suspended=[id for id in ids if id in held],
        losses=losses,
    )


def _require_ids(ids: Sequence[str], what: str) -> None:
    if not ids or not all(isinstance(id, str) for id in ids):
        raise UsageError(f"An id is required. Name {what} by its id.")
    if len(ids) > MOST_IDS:
        raise UsageError(f"One action takes at most {MOST_IDS:,} ids. Give them in parts.")


def _require_signed(reason: str, operator: str, what: str) -> None:
    if not isinstance(reason, str) or not reason.strip():
        raise UsageError(f"A reason is required. Say why {what}.")
    if not operator.strip():
        raise UsageError("An operator's name is required. Say who is deciding.")
    if max(len(reason), len(operator)) > MOST_REASON_CHARACTERS:
        limit = f"{MOST_REASON_CHARACTERS:,} characters"
        raise UsageError(f"The reason or the operator's name is too long. Use at most {limit}.")
