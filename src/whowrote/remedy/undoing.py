"""Undoes a revision and what is derived from it, through the stores' own APIs."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct

from whowrote import runtime
from whowrote.errors import UsageError
from whowrote.queries.plans import Review, Step, UndoPlan
from whowrote.queries.results import Gap
from whowrote.remedy.steps import Outcome, Progress, Runner, unseen
from whowrote.remedy.stores import Stores

#: These are said of a step, so a plan that is made once it is done no longer says them.
_NOT_RESTORED = "not-restorable", "undone-before", "same-input"


class Undo(Struct, kw_only=True):
    applied: bool
    #: Proved by reading back: nothing derived is left, nothing is in doubt, and no gap hides any.
    clean: bool
    turn: str | None  # the turn that made the changes. Undo it to take them back
    records: list[Outcome]
    review: list[Review]
    exhaustive: bool
    gaps: list[Gap]
    as_of: datetime
    copies: list[str]
    unguarded: list[str]  # stores with no conditional write: a race there could be overwritten
    roots: list[str]
    recorded: bool  # an applied undo names all the roots, so that no later one restores them


def undo(
    target: str | UndoPlan | None = None,
    *stores: object,
    source: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    apply: bool = False,
    progress: Progress = unseen,
) -> Undo:
    """Plan an undo and check it against `stores`. Only with `apply` does anything change.

    `target` is the id of a revision or a turn, or a plan from `Ledger.undo_plan`. `source` starts
    from what was written after a source that holds that text. `include` and `exclude` take ids.
    """
    if apply and not stores:
        raise UsageError("An undo changes the live store. Give it with --store module:attribute.")
    if isinstance(include, str) or isinstance(exclude, str):
        raise UsageError("include and exclude are lists of ids, as in include=[revision].")
    if isinstance(target, UndoPlan) and (source or include or exclude):
        raise UsageError("A plan cannot be adjusted. Give these to Ledger.undo_plan() instead.")
    reached = Stores(stores)
    runner = Runner(reached, progress)
    progress("Planning", 0, None)
    with runtime.open() as ledger:
        if isinstance(target, UndoPlan):
            plan = target
        else:
            plan = ledger.undo_plan(target, source=source, include=include, exclude=exclude)
        reached.disown_empty(ledger, [*plan.steps, *plan.settled])
        records = runner.check(plan.steps)
        if plan is target:
            _drop_outdated(records, ledger.undo_plan(include=plan.roots, exclude=plan.excluded))
        review = plan.review
        if apply:
            runner.apply(records, plan)
            runner.read_back(records)
            is_recorded = runtime.flush()
            # The agents ran on meanwhile, and may have derived more.
            plan = ledger.undo_plan(include=plan.roots, exclude=plan.excluded)
            if not is_recorded:
                plan.gaps.append(
                    Gap("unfinished-turn", "Not all of the undo is in the ledger yet.")
                )
            lost = [each for each in review if each.concern in _NOT_RESTORED]
            review = [*plan.review, *(each for each in lost if each not in plan.review)]
    known = {_place(outcome.step): outcome for outcome in records}
    for outcome in runner.check([*(plan.steps if apply else ()), *plan.settled]):
        if outcome.status == "ready":
            outcome.status, outcome.detail = "remains", "It was written meanwhile. Run this again."
        before = known.get(_place(outcome.step))
        if not outcome.is_clean and (before is None or before.is_clean):
            known[_place(outcome.step)] = outcome
    records = [each for each in known.values() if stores or each.step.action != "leave"]
    is_sure = not plan.gaps and not any(each.unsure for each in review)
    return Undo(
        applied=apply,
        clean=is_sure and all(outcome.is_clean for outcome in known.values()),
        turn=runner.turn,
        records=records,
        review=review,
        exhaustive=not plan.gaps,
        gaps=plan.gaps,
        as_of=plan.as_of,
        copies=plan.copies,
        unguarded=sorted(runner.unguarded),
        roots=plan.roots,
        recorded=plan.is_repeat,
    )


def _drop_outdated(records: list[Outcome], fresh: UndoPlan) -> None:
    """A plan carries its own values, and one of them may have been erased since."""
    values = {_place(step): step.restored.digest for step in fresh.steps if step.restored}
    for outcome in records:
        step = outcome.step
        is_restore = outcome.status == "ready" and step.action == "restore"
        if is_restore and step.restored and values.get(_place(step)) != step.restored.digest:
            outcome.status = "changed"
            outcome.detail = "The ledger no longer gives that as its clean value. Plan again."


def _place(step: Step) -> tuple[str, str, str]:
    return step.store, step.namespace, step.key
