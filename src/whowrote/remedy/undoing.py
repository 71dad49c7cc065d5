"""Undoes a revision and what is derived from it, through the stores' own APIs."""

import time
from collections.abc import Sequence
from datetime import datetime
from functools import partial

from msgspec import Struct

from whowrote import runtime
from whowrote.errors import UsageError
from whowrote.queries.api import Ledger
from whowrote.queries.custom_judge import Hearing, Judge
from whowrote.queries.results import Gap
from whowrote.queries.undo_results import Review, Step, UndoPlan, worst_first
from whowrote.remedy.live.folders import with_folders
from whowrote.remedy.live.steps import Decided, Progress, Runner, StepOutcome, require_lists, unseen
from whowrote.remedy.live.stores import Stores
from whowrote.remedy.live.sweep import StoreSweep
from whowrote.remedy.transcripts.in_view import inputs_of
from whowrote.remedy.transcripts.inspection import Aim, SessionOutcome
from whowrote.remedy.transcripts.mending import Conversations, histories_of, split_ids
from whowrote.rules.suspicion import Recogniser

#: With `likely` or `sessions`, an undo waits up to this long for running turns to end, and removes
#: what they spread in at most this many rounds.
PATIENCE_SECONDS, ROUNDS = 20.0, 12
_PAUSE_SECONDS = 0.2
#: These concerns belong to a step, so a plan made after that step no longer lists them.
_NOT_RESTORED = "not-restorable", "undone-before", "same-input", "untrusted-input"


class Undo(Struct, kw_only=True):
    applied: bool
    #: Every record was read back, and no suspect, sweep's hit, conversation or gap is left open.
    clean: bool
    turn: str | None  # the turn that made the changes. Undo it to take them back
    records: list[StepOutcome]
    review: list[Review]  # worst first
    exhaustive: bool
    gaps: list[Gap]
    as_of: datetime
    copies: list[str]
    unguarded: list[str]  # stores with no conditional write: a race there could be overwritten
    roots: list[str]
    recorded: bool  # an applied undo names all the roots, so no later undo restores them
    dismissed: list[Review] = []  # suspects and hits that a person has dismissed, now or before
    cleared: int = 0  # live revisions that had the poison in view, and are explained otherwise
    accepted: list[Gap] = []
    sessions: list[SessionOutcome] = []
    swept: int = 0  # live records of the given stores
    unlisted: list[str] = []  # stores that cannot list their records: only the ledger was swept
    later_turns: list[str] = []  # the turns of further rounds, which took out what spread meanwhile
    folders: list[str] = []  # watched folders that were reached without being given


def undo(
    target: str | UndoPlan | None = None,
    *stores: object,
    source: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    likely: bool = False,
    sessions: bool = False,
    dismiss_possible: bool = False,
    reason: str | None = None,
    judge: Judge | None = None,
    apply: bool = False,
    progress: Progress = unseen,
) -> Undo:
    """Plan an undo and check it against `stores`. Only with `apply` does anything change.

    `target` is the id of a revision or a turn, or a plan from `Ledger.undo_plan`. `source` starts
    from what was written after a source that holds that text. `include` and `exclude` take ids.
    `likely` also removes the likely suspects, and `sessions` mends the conversations.
    `dismiss_possible` dismisses every suspect that is now rated `possible`.
    `reason` is kept with each decision.
    A folder that was watched with this home need not be among the `stores`.
    """
    require_lists(include, exclude)
    stores, folders = with_folders(stores)
    if apply and not stores:
        raise UsageError(
            "An undo changes the live store. Name the store with --store module:attribute."
        )
    if isinstance(target, UndoPlan) and (
        source or include or exclude or likely or dismiss_possible
    ):
        raise UsageError(
            "A plan cannot be adjusted with source, include, exclude, likely or dismiss_possible. "
            "Give those options to Ledger.undo_plan() instead."
        )
    reached, hearing = Stores(stores), Hearing(judge)
    (include, included_messages), (exclude, excluded_messages) = map(split_ids, (include, exclude))
    if included_messages and not sessions:
        raise UsageError("Including a message changes its conversation, so add --sessions.")
    conversations = Conversations(
        reached, progress, included_messages, excluded_messages, mending=sessions
    )
    progress("Planning", 0, None)
    with runtime.open() as ledger:
        plan = (
            target
            if isinstance(target, UndoPlan)
            else ledger.undo_plan(
                target,
                source=source,
                include=include,
                exclude=exclude,
                likely=likely,
                dismiss_possible=dismiss_possible,
                judge=hearing,
            )
        )
        runner = Runner(reached, progress, reason)
        undoing = _Undoing(ledger, plan, reached, runner, hearing, conversations)
        conversations.require_known_ids()
        if dismiss_possible:
            conversations.dismiss_possible()
        if plan is target:
            undoing.drop_outdated()
        if apply:
            undoing.apply()
            if plan is not target and (likely or sessions):
                undoing.outlast_running_turns(progress)
        result = undoing.result(StoreSweep(ledger, reached, progress, record=apply), applied=apply)
        result.folders = folders
        return result


class _Undoing:
    """One undo, from its first plan to its result."""

    def __init__(
        self,
        ledger: Ledger,
        plan: UndoPlan,
        stores: Stores,
        runner: Runner,
        hearing: Hearing,
        conversations: Conversations,
    ) -> None:
        self._ledger, self._plan, self._stores = ledger, plan, stores
        self._runner, self._hearing, self._conversations = runner, hearing, conversations
        stores.disown_empty(ledger, [*plan.steps, *plan.settled])
        self._round = runner.check(plan.steps)
        self._records = {_place(outcome.step): outcome for outcome in self._round}
        self._not_restored: list[Review] = []
        self._check_conversations()

    def _check_conversations(self, *, skip_mended: bool = False) -> None:
        """Check the conversations that the poison entered.

        A record's history is never shown to the model, so it is checked only when mending.
        """
        plan, sessions = self._plan, self._plan.sessions
        if self._conversations.is_mending and plan.poison.parts:
            records = ((step.store, step.key) for step in (*plan.steps, *plan.settled))
            sessions = [*sessions, *histories_of(self._stores, records)]
        inputs = partial(inputs_of, self._ledger, set(plan.tainted))
        aim = Aim(Recogniser(plan.poison), inputs, plan.dismissed_ids)
        self._conversations.check(sessions, aim, skip_mended=skip_mended)

    def _plan_again(self) -> UndoPlan:
        plan = self._plan
        return self._ledger.undo_plan(
            roots=plan.roots,
            include=plan.wanted,
            exclude=plan.excluded,
            likely=plan.likely,
            judge=self._hearing,
        )

    def drop_outdated(self) -> None:
        """Cancel a saved plan's steps whose values the ledger no longer gives.

        They may have been erased since.
        """
        fresh = self._plan_again().steps
        values = {_place(step): _target(step) for step in fresh if step.restored}
        for outcome in self._round:
            step = outcome.step
            is_restore = outcome.status == "ready" and step.action in ("restore", "edit")
            if is_restore and step.restored and values.get(_place(step)) != _target(step):
                outcome.status = "changed"
                outcome.detail = "The ledger no longer gives that as its clean value. Plan again."

    def apply(self) -> None:
        """Carry out one round, and plan again: the agents may have spread the poison meanwhile."""
        plan, is_first = self._plan, not self._runner.rounds
        dismissed = [*plan.excluded, *plan.dismissing] if is_first else []
        decided = Decided(
            plan.roots, {"undo": plan.roots, "include": plan.included, "dismiss": dismissed}
        )
        is_known = plan.is_repeat and not dismissed
        self._runner.apply(self._round, decided, self._conversations, is_known=is_known)
        self._runner.read_back(self._round)
        self._runner.record_changed(self._round)
        self._not_restored += (each for each in plan.review if each.concern in _NOT_RESTORED)
        is_recorded = runtime.flush()
        self._plan = self._plan_again()
        if not is_recorded:
            self._plan.gaps.append(
                Gap("unfinished-turn", "Not all of the undo is in the ledger yet.")
            )

    def outlast_running_turns(self, progress: Progress) -> None:
        """Wait for the turns that may hold the poison to end, and take out what they write."""
        waited = 0.0
        while waited < PATIENCE_SECONDS and self._runner.rounds < ROUNDS:
            began = time.monotonic()
            tried = {each.step.current.revision for each in self._records.values()}
            fresh = [step for step in self._plan.steps if step.current.revision not in tried]
            self._round = self._runner.check(fresh)
            self._records |= {_place(each.step): each for each in self._round if not each.is_clean}
            self._check_conversations(skip_mended=True)
            if self._conversations.has_work or any(o.status == "ready" for o in self._round):
                self.apply()
            elif any(gap.may_close for gap in self._plan.gaps):
                progress("Waiting for running turns", 0, None)
                time.sleep(_PAUSE_SECONDS)
                self._plan = self._plan_again()
                waited += time.monotonic() - began
            else:
                return

    def result(self, sweep: StoreSweep, *, applied: bool) -> Undo:
        plan, known = self._plan, self._records
        for outcome in self._runner.check([*(plan.steps if applied else ()), *plan.settled]):
            if outcome.status == "ready":
                outcome.status, outcome.detail = (
                    "remains",
                    "It was written meanwhile. Run this again.",
                )
            before = known.get(_place(outcome.step))
            if not outcome.is_clean and (before is None or before.is_clean):
                known[_place(outcome.step)] = outcome
        listed = {each.current.revision: each for each in (*self._not_restored, *plan.review)}
        settled = {*plan.dismissed_ids, *(id for id, each in listed.items() if each.unsure)}
        swept = sweep.run(Recogniser(plan.poison), [*plan.steps, *plan.settled], settled)
        listed |= {each.current.revision: each for each in swept.hits}
        if applied:
            self._check_conversations()
        sessions = self._conversations.outcomes
        unreached, accepted = self._conversations.gaps(self._ledger, sorted(plan.roots))
        empty, emptied = self._stores.gaps()
        review, gaps = (
            sorted(listed.values(), key=worst_first),
            [*plan.gaps, *swept.gaps, *unreached, *empty],
        )
        is_sure = not gaps and not any(each.unsure for each in review)
        is_sure &= not any(each.is_open for each in sessions)
        has_stores, turns = bool(self._stores.by_name), self._runner.turns
        return Undo(
            applied=applied,
            clean=is_sure and all(outcome.is_clean for outcome in known.values()),
            turn=turns[0] if turns else None,
            records=[each for each in known.values() if has_stores or each.step.action != "leave"],
            review=review,
            exhaustive=not gaps,
            gaps=gaps,
            as_of=plan.as_of,
            copies=self._conversations.unreached(plan.copies),
            unguarded=sorted(self._runner.unguarded),
            roots=plan.roots,
            recorded=plan.is_repeat,
            dismissed=plan.dismissed,
            cleared=plan.cleared,
            accepted=[*plan.accepted, *accepted, *emptied],
            sessions=sessions,
            swept=swept.records,
            unlisted=swept.unlisted,
            later_turns=turns[1:],
        )


def _target(step: Step) -> object:
    """Return something that identifies the value a step writes. An edit has no digest yet."""
    return step.restored and (step.restored.digest or step.restored.value)


def _place(step: Step) -> tuple[str, str, str]:
    return step.store, step.namespace, step.key
