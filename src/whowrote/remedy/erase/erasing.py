"""Erases a user, a tenant or a record: from the stores, the ledger, its index and the journals."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

from msgspec import Struct

from whowrote import runtime
from whowrote.evidence.ids import pseudonym
from whowrote.ledger.database import Session
from whowrote.ledger.indexes.traces import load_traces
from whowrote.ledger.judging.filing import Filing
from whowrote.ledger.removal import tombstones
from whowrote.ledger.removal.erasures import clear_indexes
from whowrote.queries.acceptance import operator
from whowrote.queries.acting.upkeep import forget_erased
from whowrote.queries.api import Ledger
from whowrote.queries.custom_judge import Hearing, Judge, suspects_among
from whowrote.queries.results import Gap, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo_results import CONCERNS, Review, Step, Value, worst_first
from whowrote.remedy.erase.journals import scrub_set_aside, wait_for_shipping
from whowrote.remedy.erase.quotations import quoting_spans
from whowrote.remedy.erase.scope import Choices, ErasureScope
from whowrote.remedy.erase.subjects import Subject
from whowrote.remedy.live.folders import with_folders
from whowrote.remedy.live.steps import (
    Decided,
    Progress,
    Runner,
    StepOutcome,
    cause_of,
    require_lists,
    unseen,
)
from whowrote.remedy.live.stores import Stores
from whowrote.remedy.live.sweep import StoreSweep
from whowrote.remedy.transcripts.in_view import inputs_of
from whowrote.remedy.transcripts.inspection import Aim, SessionOutcome
from whowrote.remedy.transcripts.mending import Conversations, histories_of, split_ids
from whowrote.rules.erasure import Erasure
from whowrote.rules.facts import label
from whowrote.rules.scrubbing import Scrubber
from whowrote.rules.statements import Text
from whowrote.sdk.access import Purging
from whowrote.settings import Settings

_STEP = 1000


class Receipt(Struct, kw_only=True):
    """A plan or, once `applied`, a receipt, which quotes no erased value."""

    applied: bool
    #: The ledger was scrubbed. An applied erasure may wait for a shared document to be edited.
    is_erased: bool = False
    #: Nothing is known to be left in the home or the stores, and no gap could hide any.
    complete: bool
    time: datetime
    turns: int  # the subject's own
    tenants: list[str]  # that those turns were in
    revisions: int  # written by the subject, or derived from those
    traces: int  # that hold the content, or whose answers and spans may repeat it
    records: list[StepOutcome]  # live ones, to be removed from their stores
    review: list[Review]
    gaps: list[Gap]
    leftovers: list[str]  # what remains in journals or ledger files; run again to remove it
    copies: list[str]  # unwatched copies, which an erasure cannot reach
    unguarded: list[str]
    dismissed: list[Review] = []
    cleared: int = 0
    accepted: list[Gap] = []
    sessions: list[SessionOutcome] = []
    swept: int = 0  # live records of the given stores
    unlisted: list[str] = []  # stores that cannot list their records: only the ledger was swept
    folders: list[str] = []  # watched folders that were reached without being given

    @property
    def has_match(self) -> bool:
        return bool(self.turns or self.revisions)


def erase(
    *stores: object,
    user: object = None,
    tenant: object = None,
    record: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    likely: bool = False,
    dismiss_possible: bool = False,
    reason: str | None = None,
    judge: Judge | None = None,
    apply: bool = False,
    progress: Progress = unseen,
) -> Receipt:
    """Plan an erasure. Only with `apply` does anything change, and that cannot be undone.

    `record` is `store/namespace/key`, or the id of one of its revisions. Live records are removed
    only from the `stores` that are given; the rest are listed, and a later call can remove them.
    The other arguments settle what is left for review, as they do for `undo`.
    """
    subject = Subject(*(None if name is None else str(name) for name in (user, tenant, record)))
    subject.check()
    require_lists(include, exclude)
    (include, included_messages), (exclude, excluded_messages) = map(split_ids, (include, exclude))
    stores, folders = with_folders(stores)
    reached, choices = Stores(stores), Choices(include, exclude, likely, dismiss_possible)
    conversations = Conversations(
        reached, progress, included_messages, excluded_messages, erasing=True
    )
    with runtime.open() as ledger:
        runner = Runner(reached, progress, reason, erasing=True)
        erasing = _Erasing(ledger, subject, reached, runner, conversations, progress)
        Hearing(judge).settle(
            lambda scores: erasing.plan(choices._replace(judged=scores)),
            lambda reach: suspects_among(reach.own_words.poison, reach.doubts.open),
        )
        erasing.check(StoreSweep(ledger, reached, progress, record=apply))
        conversations.require_known_ids()
        if dismiss_possible:
            conversations.dismiss_possible()
        if apply:
            erasing.apply()
        receipt = erasing.receipt(applied=apply)
        receipt.folders = folders
        return receipt


class _Erasing:
    """One erasure, from its plan to its receipt."""

    def __init__(
        self,
        ledger: Ledger,
        subject: Subject,
        stores: Stores,
        runner: Runner,
        conversations: Conversations,
        progress: Progress,
    ) -> None:
        self._ledger, self._database = ledger, ledger.database
        self._subject, self._runner, self._progress = subject, runner, progress
        self._stores, self._conversations = stores, conversations
        self._leftovers: list[str] = []
        self._is_erased = False

    def plan(self, choices: Choices) -> ErasureScope:
        self._progress("Planning", 0, None)
        with self._ledger.snapshot() as snapshot:
            self._choices, self._now = choices, snapshot.now
            self._reach = reach = ErasureScope(snapshot, self._subject, choices)
            self._steps, self._touched = reach.steps(), reach.records()
            self._spans = set(quoting_spans(snapshot, reach.own_words))
            self._traces = set(reach.erasure(snapshot.now, self._spans)[0].trace)
        return reach

    def check(self, sweep: StoreSweep) -> None:
        """Compare the plan with the live stores and conversations.

        This must come before the scrubbing, which leaves no text to search for.
        """
        reach, doubts = self._reach, self._reach.doubts
        self._stores.disown_empty(self._ledger, self._steps)
        self._records = self._runner.check(self._steps)
        listed = (each.current.revision for each in doubts.open if each.concern != "possible")
        settled = {*listed, *doubts.dismissed_ids, *doubts.others_own, *reach.nodes}
        self._swept = sweep.run(reach.poisoning.weighed, self._steps, settled)
        self._own_words = reach.own_words
        self._check_conversations()

    def _check_conversations(self) -> None:
        """Check the conversations that the subject took part in or reached.

        The subject's own conversations are deleted whole, and so is the history of a record that is
        removed.
        """
        reach, theirs = self._reach, self._reach.participation
        sessions = theirs.sessions | {each.id: each for each in reach.limits.sessions}
        gone = (record for record, stays in self._touched.items() if not stays)
        own = {*theirs.own, *(each.id for each in histories_of(self._stores, gone))}
        self._conversations.check(
            [*sessions.values(), *histories_of(self._stores, self._touched)],
            Aim(
                self._own_words,
                partial(inputs_of, self._ledger, reach.tainted),
                reach.doubts.dismissed_ids,
                own=own,
                shared=theirs.shared,
            ),
        )

    def apply(self) -> None:
        reach = self._reach
        remembered = self._remember(self._records, reach.dismissed, reach.newly_included, set())
        self._runner.read_back(self._records)
        self._runner.record_changed(self._records)
        runtime.flush()
        if waiting := self._unedited_documents():
            names = ", ".join(waiting[:3])
            self._leftovers.append(
                f"The ledger is not erased yet. It is needed to tell their statements from other "
                f"people's in {names}, which must be edited first."
            )
            return
        self._progress("Erasing", 0, None)
        self._scrub()
        self._is_erased = True
        self._check_conversations()  # the content may have entered more of them meanwhile
        self._remember([], [], [], remembered)
        runtime.flush()
        self._progress("Waiting for the journals", 0, None)
        self._leftovers += (
            f"The journal of running producer {id} still holds some: it has not shipped it."
            for id in wait_for_shipping(self._ledger.settings.journals, self._traces)
        )
        with self._ledger.snapshot():  # this takes in, and scrubs, what they have shipped
            self._progress("Rewriting the ledger's files", 0, None)
        self._leftovers += [*self._database.purge(), *self._purge_stores()]

    def _unedited_documents(self) -> list[str]:
        """Name the shared records that cannot be edited once the subject's text is erased."""
        steps = [each.step for each in self._records if _needs_text(each)]
        hits = [
            each
            for each in (*self._reach.doubts.open, *self._swept.hits)
            if each.concern == "same-text" and (each.store, each.key) in self._touched
            if len(Text.of_data(each.current.value).sentences) > 1
        ]
        places: list[Step | Review] = [*steps, *hits]
        return [*dict.fromkeys(label(each.store, each.namespace, each.key) for each in places)]

    def _purge_stores(self) -> Iterator[str]:
        stores = self._stores
        accesses = ((name, access) for name, given in stores.by_name.items() for _, access in given)
        transcripts = ((name, each) for name, given in stores.transcripts.items() for each in given)
        for name, keeper in (*accesses, *transcripts):
            try:
                if isinstance(keeper, Purging):
                    keeper.purge()
            except Exception as error:  # the store's own code ran
                yield f"The files of {name!r} may still hold deleted text: {cause_of(error)}"

    def _remember(
        self, records: list[StepOutcome], dismissed: list[str], included: list[str], known: set[str]
    ) -> set[str]:
        """Record the decisions, and what was found while there was still text to compare with."""
        doubts = self._reach.doubts
        hits = [*doubts.to_remember, *(each.current.revision for each in self._swept.hits)]
        hits, cleared = (
            [id for id in ids if id not in known] for ids in (hits, doubts.cleared_ids)
        )
        decided = Decided(
            [self._reach.id],
            {"dismiss": dismissed, "confirm": included, "suspect": hits, "clear": cleared},
        )
        is_known = not (dismissed or included or hits or cleared)
        self._runner.apply(records, decided, self._conversations, is_known=is_known)
        return {*hits, *cleared}

    def _scrub(self) -> None:
        settings, subject = self._ledger.settings, self._subject
        with self._ledger.snapshot() as snapshot:
            copied = snapshot.copied
        choices = self._choices._replace(dismiss_possible=False)  # those are recorded by now
        with self._database.write() as session:  # with the lock held, nothing more can be derived
            self._now = time.time_ns()
            self._reach = reach = ErasureScope(
                Snapshot(session, settings, copied), subject, choices
            )
            planned = {(s.store, s.namespace, s.key, s.current.revision) for s in self._steps}
            self._records += (
                StepOutcome(step, "remains", "It was written meanwhile. Run this again.")
                for step in reach.steps()
                if (step.store, step.namespace, step.key, step.current.revision) not in planned
            )
            erasure, traces = reach.erasure(self._now, self._spans)
            _scrub_traces(session, settings, erasure, traces, self._now)
            _scrub_tables(session, subject, erasure, reach.id)
            forget_erased(self._database, Snapshot(session, settings, copied), erasure.values)
            scrub_set_aside(session, settings.journals)
            self._traces = set(erasure.trace)

    def receipt(self, *, applied: bool) -> Receipt:
        reach, limits, swept = self._reach, self._reach.limits, self._swept
        listed = {each.current.revision: each for each in (*reach.doubts.open, *swept.hits)}
        unreached, accepted = self._conversations.gaps(self._ledger, [reach.id])
        empty, emptied = self._stores.gaps()
        review, gaps = (
            sorted(listed.values(), key=worst_first),
            [*limits.gaps, *swept.gaps, *unreached, *empty],
        )
        dismissed, sessions = reach.doubts.dismissed, self._conversations.outcomes
        if applied:
            for session in sessions:
                _forget_session(session)
            for outcome in self._records:
                _forget_step(outcome.step)
            for each in (*review, *dismissed):
                each.because, each.words = CONCERNS[each.concern], []
                _forget(each.current)
        is_sure = not gaps and not self._leftovers and not any(each.unsure for each in review)
        is_sure &= not any(each.is_open for each in sessions)
        return Receipt(
            applied=applied,
            is_erased=self._is_erased,
            complete=applied and is_sure and all(each.is_clean for each in self._records),
            time=moment(self._now),
            turns=len(reach.turns),
            tenants=sorted({judged.identity.tenant or "" for judged in reach.turns} - {""}),
            revisions=len(reach.nodes),
            traces=len(self._traces),
            records=self._records,
            review=review,
            gaps=gaps,
            leftovers=self._leftovers,
            copies=[*self._conversations.unreached(limits.copies), *self._database.out_of_reach],
            unguarded=sorted(self._runner.unguarded),
            dismissed=dismissed,
            cleared=reach.doubts.cleared,
            accepted=[*limits.accepted, *accepted, *emptied],
            sessions=sessions,
            swept=swept.records,
            unlisted=swept.unlisted,
        )


def _needs_text(outcome: StepOutcome) -> bool:
    return outcome.step.action in ("edit", "conflict") and not outcome.is_clean


def _forget_step(step: Step) -> None:
    """Remove the erased text from a step, for the receipt.

    `lost` is cleared too, as it may be merged with the subject's words.
    """
    step.bad, step.good, step.diff, step.lost = [], [], [], []
    _forget(step.current)
    if step.action == "edit" and step.restored:
        step.restored.user = None


def _forget(value: Value) -> None:
    value.value, value.digest, value.user, value.absent = None, "", None, "erased"


def _forget_session(outcome: SessionOutcome) -> None:
    """Remove erased text and names from a session's outcome, for the receipt.

    A session that still needs a person's attention keeps its name, so that they can find it.
    """
    outcome.session.users = []
    if not outcome.is_open:
        outcome.session.session = pseudonym(outcome.session.session)
    for message in outcome.messages:
        message.text = None


def _scrub_traces(
    session: Session, settings: Settings, erasure: Erasure, traces: set[str], now: int
) -> None:
    filing, ordered = Filing(session, settings), sorted(traces)
    for at in range(0, len(ordered), _STEP):
        evidence = {}
        for trace, stored in load_traces(session, ordered[at : at + _STEP]).items():
            events = list(map(Scrubber(trace, stored.events, erasure), stored.events))
            if events != stored.events:
                evidence[trace] = events
        filing.replace(evidence, operator())
        erasure.trace |= dict.fromkeys(evidence, now)


def _scrub_tables(session: Session, subject: Subject, erasure: Erasure, id: str) -> None:
    tombstones.bury(session, tombstones.tombstones_of(erasure, id))
    clear_indexes(session, erasure, subject.tenant if subject.user is None else None)
