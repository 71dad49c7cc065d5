"""Erases a user, a tenant or a record: from the stores, the ledger, its index and the journals."""

import time
from datetime import datetime

from msgspec import Struct

from whowrote import runtime
from whowrote.evidence.ids import NAMESPACE_WIDTH, column, unrecorded_revision_id
from whowrote.ledger import tombstones
from whowrote.ledger.database import Session
from whowrote.ledger.filing import Filing
from whowrote.ledger.traces import load_traces
from whowrote.queries.plans import Review, Value
from whowrote.queries.results import Gap, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.remedy.journals import scrub_set_aside, wait_for_shipping
from whowrote.remedy.reach import Reach
from whowrote.remedy.steps import Outcome, Progress, Runner, unseen
from whowrote.remedy.stores import Stores
from whowrote.remedy.subjects import Subject
from whowrote.rules.erasure import Erasure
from whowrote.rules.history import DELETED
from whowrote.rules.scrubbing import Scrubber
from whowrote.settings import Settings

_STEP = 1000


class Receipt(Struct, kw_only=True):
    """A plan or, once `applied`, a receipt, which quotes no erased value."""

    applied: bool
    #: Nothing is known to be left in the home or the stores, and no gap could hide any.
    complete: bool
    time: datetime
    turns: int  # the subject's own
    tenants: list[str]  # that those turns were in
    revisions: int  # written by them, or derived from that
    traces: int  # that hold some of it, or answers and spans that may repeat it
    records: list[Outcome]  # live ones, to be removed from their stores
    review: list[Review]
    gaps: list[Gap]
    leftovers: list[str]  # in the journals or the ledger's files. Run it again for these
    copies: list[str]  # out of reach
    unguarded: list[str]

    @property
    def has_match(self) -> bool:
        return bool(self.turns or self.revisions)


def erase(
    *stores: object,
    user: object = None,
    tenant: object = None,
    record: str | None = None,
    apply: bool = False,
    progress: Progress = unseen,
) -> Receipt:
    """Plan an erasure. Only with `apply` does anything change, and that cannot be undone.

    `record` is `store/namespace/key`, or the id of one of its revisions. Live records are removed
    only from the `stores` that are given; the rest are listed, and a later call can remove them.
    """
    subject = Subject(*(None if name is None else str(name) for name in (user, tenant, record)))
    subject.check()
    reached = Stores(stores)
    runner = Runner(reached, progress, erasing=True)
    with runtime.open() as ledger:
        database, settings = ledger.database, ledger.settings
        progress("Planning", 0, None)
        with ledger.snapshot() as snapshot:
            reach = Reach(snapshot, subject)
            steps, review = reach.steps(), reach.review()
            erasure, _ = reach.erasure(snapshot.now)
            now, traces = snapshot.now, set(erasure.trace)
        reached.disown_empty(ledger, steps)
        records, gaps, leftovers = runner.check(steps), reach.gaps, list[str]()
        if apply:
            runner.apply(records)
            runner.read_back(records)
            runtime.flush()
            progress("Erasing", 0, None)
            with ledger.snapshot() as snapshot:
                copied = snapshot.copied
            with database.write() as session:  # with the lock held, nothing more can be derived
                now, reach = time.time_ns(), Reach(Snapshot(session, settings, copied), subject)
                planned = {(s.store, s.namespace, s.key, s.current.revision) for s in steps}
                records += (
                    Outcome(step, "remains", "It was written meanwhile. Run this again.")
                    for step in reach.steps()
                    if (step.store, step.namespace, step.key, step.current.revision) not in planned
                )
                traces, gaps = _scrub(session, settings, subject, reach, now), reach.gaps
                scrub_set_aside(session, settings.journals)
            progress("Waiting for the journals", 0, None)
            leftovers += (
                f"The journal of running producer {id} still holds some: it has not shipped it."
                for id in wait_for_shipping(settings.journals, traces)
            )
            with ledger.snapshot():  # what they have shipped since is scrubbed on its way in
                progress("Rewriting the ledger's files", 0, None)
            leftovers += database.purge()
            for outcome in records:
                outcome.step.bad, outcome.step.good = [], []
                _forget(outcome.step.current)
            for each in review:
                _forget(each.current)
    is_sure = not gaps and not leftovers and not any(each.unsure for each in review)
    return Receipt(
        applied=apply,
        complete=apply and is_sure and all(outcome.is_clean for outcome in records),
        time=moment(now),
        turns=len(reach.turns),
        tenants=sorted({judged.identity.tenant or "" for judged in reach.turns} - {""}),
        revisions=len(reach.nodes),
        traces=len(traces),
        records=records,
        review=review,
        gaps=gaps,
        leftovers=leftovers,
        copies=[*reach.copies, *database.out_of_reach],
        unguarded=sorted(runner.unguarded),
    )


def _forget(value: Value) -> None:
    value.value, value.digest, value.user, value.absent = None, "", None, "erased"


def _scrub(
    session: Session, settings: Settings, subject: Subject, reach: Reach, now: int
) -> set[str]:
    erasure, traces = reach.erasure(now)
    filing, ordered = Filing(session, settings), sorted(traces)
    for at in range(0, len(ordered), _STEP):
        evidence = {}
        for trace, stored in load_traces(session, ordered[at : at + _STEP]).items():
            events = list(map(Scrubber(trace, stored.events, erasure), stored.events))
            if events != stored.events:
                evidence[trace] = events
        filing.replace(evidence)
        erasure.trace |= dict.fromkeys(evidence, now)
    tombstones.bury(session, tombstones.tombstones_of(erasure, reach.id))
    _forget_names(session, erasure)
    # A pruned write leaves a row with its digest, for the reads that saw it.
    session.run("DELETE FROM revisions WHERE record IN (?*)", [*erasure.name])
    blank = f"UPDATE revisions SET tenant = NULL, digest = CASE digest WHEN '{DELETED}' THEN digest"
    if subject.user is None and subject.tenant is not None:
        session.run(f"{blank} ELSE '' END WHERE tenant = ?", column(subject.tenant))
    # They could not be parsed, so they could be anyone's.
    session.run("UPDATE rejected SET payload = ?, reason = ?", b"", "its payload was erased")
    return set(erasure.trace)


def _forget_names(session: Session, erasure: Erasure) -> None:
    spaces = [id for id in erasure.name if len(id) == NAMESPACE_WIDTH]
    session.run("DELETE FROM namespaces WHERE id IN (?*)", spaces)
    # The id of a value that was only read is made from its digest.
    ids = [unrecorded_revision_id(*value) for value in erasure.values]
    session.run("DELETE FROM names WHERE name IN (?*)", ids)
