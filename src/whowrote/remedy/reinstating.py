"""Ends a suspension, and puts back what agents dropped while it stood."""

from collections.abc import Sequence

from msgspec.structs import asdict

from whowrote import runtime
from whowrote.errors import UsageError
from whowrote.queries.acting.outcomes import Reinstated
from whowrote.remedy.live.folders import with_folders
from whowrote.remedy.live.steps import Decided, Runner, StepOutcome, unseen
from whowrote.remedy.live.stores import Stores


class Reinstatement(Reinstated, kw_only=True):
    records: list[StepOutcome]  # the outcome of each step that puts lost statements back


def reinstate(
    revision: str | Sequence[str], *stores: object, reason: str, apply: bool = False
) -> Reinstatement:
    """Let readers get a revision again. That needs no store, and is done with or without `apply`.

    An agent that wrote back a filtered value has dropped the suspended statements. With `apply`,
    those are put back in `stores`, and in the folders that were watched with this home.
    """
    stores, _ = with_folders(stores)
    if apply and not stores:
        raise UsageError(
            "Putting statements back changes the live store. Name the store with --store."
        )
    runner = Runner(Stores(stores), unseen, reason)
    with runtime.open() as ledger:
        result = ledger.reinstate(revision, reason)
    outcomes = runner.check([loss.step for loss in result.losses if loss.step]) if stores else []
    if apply:
        runner.apply(outcomes, Decided((), {}), None, is_known=True)
        runner.read_back(outcomes)
        runtime.flush()
    return Reinstatement(**asdict(result), records=outcomes)
