"""Checks a plan's steps against the live stores, and carries them out in a turn of their own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, cast

from msgspec import Struct

from whowrote.errors import JournalError, UsageError, WhowroteError
from whowrote.evidence.events import Choice, Decision
from whowrote.queries.acceptance import operator
from whowrote.queries.undo_results import REMEDY_TURN, UNDO_CREDENTIAL, Step
from whowrote.remedy.live.stores import Live, Stores
from whowrote.remedy.live.values import is_self_describing, rebuild
from whowrote.rules.history import DELETED
from whowrote.sdk.access import MISSING, ConditionalAccess
from whowrote.sdk.scopes import turn
from whowrote.sdk.turns import Turn

Status = Literal[
    "ready", "done", "clean", "changed", "conflict", "remains", "unreachable", "failed"
]
#: A callback that gets a stage's name, how much of it is done, and its size if that is known.
Progress = Callable[[str, int, int | None], None]

_IDS_IN_A_DECISION = 10_000
_CONFLICT = "A later turn has changed a bad statement, so the record is left as it is."
_CHANGED = "It holds a value that the plan does not know, so it is left alone."


def unseen(stage: str, done: int, total: int | None) -> None:
    """Ignore progress. This is the default `Progress` callback."""


class StepOutcome(Struct, gc=False):
    step: Step
    status: Status
    detail: str | None = None

    @property
    def is_clean(self) -> bool:
        return self.status in ("done", "clean")


class Decided(NamedTuple):
    """The decisions that a remedy records.

    `choices` has the ids that each kind of decision applies to, and `about` has the ids of what the
    decisions concern.
    """

    about: Sequence[str]
    choices: Mapping[Choice, Sequence[str]]
    as_of: int | None = None


class Mending(Protocol):
    """The work on conversations, which is done in the same turn as the steps, and after them."""

    @property
    def has_work(self) -> bool: ...

    def mend(self) -> bool:
        """Mend the conversations, and return whether anything was changed."""

    def decisions(self, about: Sequence[str]) -> Iterable[Decided]: ...


def require_lists(include: object, exclude: object) -> None:
    if isinstance(include, str) or isinstance(exclude, str):
        raise UsageError("include and exclude are lists of ids, as in include=[revision].")


class Runner:
    """Checks and carries out steps.

    With `erasing`, a write does not name the revision that it replaced, and a record whose value
    was erased from the ledger counts as matching its step.
    """

    def __init__(
        self,
        stores: Stores,
        progress: Progress,
        reason: str | None = None,
        *,
        erasing: bool = False,
    ) -> None:
        self._stores, self._progress, self._erasing = stores, progress, erasing
        self._models: dict[str, dict[type, object]] = {}
        self._reason = reason
        self.rounds = 0
        self.turns: list[str] = []  # those that changed a store
        self.unguarded: set[str] = set()  # stores that have no conditional write

    def check(self, steps: Sequence[Step], stage: str = "Reading the store") -> list[StepOutcome]:
        given = (step for step in steps if step.store in self._stores.by_name)
        self._stores.require_comparable(digest for step in given for digest in step.bad)
        looks = []
        for done, step in enumerate(steps):
            self._progress(stage, done, len(steps))
            looks.append(self._look(step))
        for outcome, live in looks:
            if live and outcome.status == "ready":
                value = self._value(outcome, live)
                if outcome.step.is_computed and value is not MISSING:
                    # A plan cannot give this digest, as the ledger may not have the digest key.
                    outcome.step.good = [self._stores.digest(value)]
        return [outcome for outcome, _ in looks]

    def _look(self, step: Step) -> tuple[StepOutcome, Live | None]:
        try:
            live = self._stores.look(step.store, step.namespace, step.key)
        except Exception as error:  # the store's own code ran
            status: Status = "unreachable" if isinstance(error, UsageError) else "failed"
            return StepOutcome(step, status, cause_of(error)), None
        if is_self_describing(live.value):
            self._models.setdefault(step.store, {})[type(live.value)] = live.value
        is_blind = self._erasing and step.current.absent == "erased"
        if live.digest and live.digest in step.good:
            return StepOutcome(step, "clean"), live
        if live.digest == DELETED:
            if step.action != "restore" or DELETED not in step.bad:
                return StepOutcome(step, "clean", "It is gone from the store."), live
        elif not is_blind and not (live.digest and live.digest in step.bad):
            return StepOutcome(step, "changed", _CHANGED), live
        if step.action == "conflict":
            return StepOutcome(step, "conflict", _CONFLICT), live
        if step.action == "leave":
            return StepOutcome(step, "remains", "It was put back with no recorded write."), live
        if not hasattr(live.access, "swap"):
            self.unguarded.add(step.store)
        return StepOutcome(step, "ready"), live

    def _value(self, outcome: StepOutcome, live: Live) -> Any:
        step = outcome.step
        if step.action == "remove" or step.restored is None:
            return MISSING
        own = [] if live.value is MISSING else [live.value]
        value = rebuild(step.restored, [*own, *self._models.get(step.store, {}).values()])
        if value is MISSING:
            outcome.status = "remains"
            outcome.detail = (
                "It cannot be restored: its clean value was a Python object of a type that no "
                "live value shows. Write it back by hand, inside a turn."
            )
        return value

    def apply(
        self,
        outcomes: list[StepOutcome],
        decided: Decided,
        conversations: Mending | None,
        *,
        is_known: bool,
    ) -> None:
        """Carry out the steps that are ready, checking each again just before its write.

        `decided` is recorded even if no step is ready, unless `is_known` says that the ledger has
        it.
        """
        ready = [outcome for outcome in outcomes if outcome.status == "ready"]
        self.rounds += 1
        if not (ready or (conversations and conversations.has_work)) and is_known:
            return
        with turn(name=REMEDY_TURN, credential=UNDO_CREDENTIAL, verdicts=()) as own:
            self.record(own, decided)
            for done, outcome in enumerate(ready):
                self._progress("Writing", done, len(ready))
                fresh, live = self._look(outcome.step)
                outcome.status, outcome.detail = fresh.status, fresh.detail
                value = self._value(outcome, live) if live and fresh.status == "ready" else MISSING
                if live is None or outcome.status != "ready":
                    continue
                try:
                    is_written = self._write(outcome.step, live, value)
                except JournalError:
                    raise
                except Exception as error:  # the other records can still be put right
                    outcome.status, outcome.detail = "failed", cause_of(error)
                else:
                    outcome.status = "done" if is_written else "changed"
                    outcome.detail = None if is_written else _CHANGED
            has_mended = conversations is not None and conversations.mend()
            for more in conversations.decisions(decided.about) if conversations else ():
                self.record(own, more)
            self.turns += [own.id] if ready or has_mended else []

    def record(self, own: Turn, decided: Decided) -> None:
        for action, ids in decided.choices.items():
            for at in range(0, len(ids), _IDS_IN_A_DECISION):
                subjects, about = tuple(ids[at : at + _IDS_IN_A_DECISION]), tuple(decided.about)
                decision = Decision(*own.header, action, subjects, about, operator(), self._reason)
                decision.as_of = decided.as_of
                own.producer.emit(own.branch, decision)

    def _write(self, step: Step, live: Live, value: Any) -> bool:
        place, access = (step.namespace, step.key), live.access
        attempt = live.memory.write(*place, value, options=step.options)
        attempt.needs_journal = True
        if not self._erasing:
            attempt.intent.undoes = step.current.revision
        attempt.intent.restores = step.restored.revision if step.restored else None
        attempt.intent.authors = tuple(step.authors) if step.action == "edit" else None
        with attempt:
            if hasattr(access, "swap"):
                if not cast(ConditionalAccess, access).swap(
                    *place, live.value, value, step.options
                ):
                    attempt.state = "no-effect"
            elif value is MISSING:
                access.delete(*place)
            else:
                attempt.version = access.put(*place, value, step.options)
        return attempt.state is None

    def record_changed(self, outcomes: list[StepOutcome]) -> None:
        """Record a read of each value that the plan does not know, so that it gets an id."""
        for step in (outcome.step for outcome in outcomes if outcome.status == "changed"):
            _, live = self._look(step)
            if live is not None and live.value is not MISSING:
                live.memory.read().saw_all([(step.namespace, step.key, live.value)])

    def read_back(self, outcomes: list[StepOutcome]) -> None:
        """Read each written record back, and correct its outcome if the write did not hold."""
        written = [outcome for outcome in outcomes if outcome.status == "done"]
        for outcome, now in zip(
            written, self.check([each.step for each in written], "Reading back"), strict=True
        ):
            if now.status == "ready":
                outcome.status, outcome.detail = "remains", "The store did not keep the change."
            elif now.status != "clean":
                outcome.status, outcome.detail = now.status, now.detail
            elif now.detail and outcome.step.action in ("restore", "edit"):
                outcome.status, outcome.detail = "changed", now.detail


def cause_of(error: Exception) -> str:
    return str(error) if isinstance(error, WhowroteError) else f"{type(error).__name__}: {error}"
