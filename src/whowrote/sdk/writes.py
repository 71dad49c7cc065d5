"""One attempt at a write: an intent before the store is called, and an outcome after."""

import re
from logging import WARNING
from typing import Self

from whowrote.errors import ScreenedError, UnattributedMutationError
from whowrote.evidence.events import Intent, Outcome, State, VerdictEvent
from whowrote.evidence.ids import mint_trace
from whowrote.sdk.access import MISSING
from whowrote.sdk.call_sites import call_site
from whowrote.sdk.process import process
from whowrote.sdk.producer import LocalProducer
from whowrote.sdk.reads import Sighting, cite
from whowrote.sdk.screening import VERDICT_NAME, Screening
from whowrote.sdk.sink import log, log_once
from whowrote.sdk.stepping import is_mixed
from whowrote.sdk.turns import (
    Compaction,
    Turn,
    active,
    compactions,
    current_task,
    listeners,
    turn_in_context,
)

_NO_TURN = (
    "it was made outside any turn",
    "Make it inside `with whowrote.turn(...)`, or in a request to an app that is watched.",
)
_TICKET_FIX = "Put turn.handoff() in the job's payload, unchanged."
_CLOSED = (
    "its turn had closed, or belongs to the process that forked this one",
    "Hand the turn to later work with turn.handoff() or turn.bind().",
)
_MIXED = (
    "two generators that each opened a turn are interleaved",
    "Decorate each with @whowrote.turn(...) instead.",
)
_NO_PARENTS = (
    "its compaction had read nothing",
    "Read the inputs inside compaction(), or pass derived_from=.",
)

# Client libraries share no base class for "the request may have got through", so match their
# errors' names.
_MAY_HAVE_ARRIVED = re.compile(
    "Timeout|TimedOut|Deadline|Connect|Operational|Interface|Unavailable|Transport|Network"
    "|Protocol|Rpc|ResponseHandling|UnexpectedResponse|Server|Internal|HTTP|Http|Cancel|EOF"
)
_REFUSALS = (PermissionError, FileNotFoundError, FileExistsError, ConnectionRefusedError)


class WriteAttempt:
    """Wraps the store's call, and nothing else: an exception inside is taken as the store's.

    Inside the block, these may be set:

    - `version`: the store's token for the new revision; or `namespace_version`, for one that
      counts the whole namespace.
    - `state`: "no-effect", "aborted" or "in-doubt", for a store that does not say so by raising.
    - `value`: what the store holds now, where that is not what was sent.
    """

    __slots__ = (
        "_held",
        "_is_screened",
        "_is_strict",
        "_parents",
        "_producer",
        "_turn",
        "_value",
        "intent",
        "is_past",
        "namespace_version",
        "needs_journal",
        "state",
        "value",
        "version",
    )

    def __init__(
        self, intent: Intent, value: object, parents: list[Sighting] | None, is_strict: bool
    ) -> None:
        self.intent, self._value, self._parents = intent, value, parents
        self._is_strict = is_strict  # whether its store refuses a write with no turn by default
        self._is_screened = False
        self.needs_journal = False  # refuse it if it cannot be recorded, whatever the settings
        self.is_past = False  # it has happened already, so a screen can only flag it
        self.version: object = None
        self.namespace_version: object = None
        self.state: State | None = None
        self.value: object = MISSING

    def __enter__(self) -> Self:
        intent, turn, digest = self.intent, active.get() or turn_in_context(), "-"
        producer = process.producer() if turn is None or turn.branch.closed else turn.producer
        if self._value is not MISSING:  # a deletion is never screened, and neither is a remedy
            if producer.screening and not (self._is_screened or self.needs_journal):
                return self._screen(producer, producer.screening, turn)
            intent.content = content = producer.capture.of(self._value)
            digest = content.digest
        self._producer, self._turn = producer, turn
        self._held = held = hash((intent.store, intent.namespace, intent.key, digest))
        with producer.lock:  # the turn cannot close between the check and the intent
            if turn is None:
                fault = _NO_TURN
            elif (branch := turn.branch).closed:
                fault, intent.closed_turn = _CLOSED, turn.id
            elif turn.bad_ticket:
                fault = turn.bad_ticket, _TICKET_FIX
            elif turn.generators and is_mixed(turn):
                fault = _MIXED
            elif (within := compactions.get()) and self._lacks_parents(within[-1]):
                fault, intent.closed_turn = _NO_PARENTS, turn.id
            else:
                intent.trace, intent.turn, intent.branch = branch.trace, branch.turn, branch.id
                if self._parents is not None:
                    intent.derived_from = cite(turn, self._parents)
                if held in turn.occurrences:
                    intent.occurrence = turn.occurrences[held]
                producer.append(branch, intent, producer.settings.strict or self.needs_journal)
                turn.occurrences[held] = intent.occurrence + 1
                turn.writing += 1
                if (task := current_task()) is not None:
                    turn.writer_tasks.add(task)
                for listener in listeners.get():
                    listener.on_write(self._value)
                return self
        self._turn = None
        self._announce_unattributed(*fault)
        return self

    def _screen(self, producer: LocalProducer, screening: Screening, turn: Turn | None) -> Self:
        intent = self.intent
        judged = screening.judge(
            turn.views() if turn else (),
            store=intent.store,
            namespace=intent.namespace,
            key=intent.key,
            value=self._value,
            identity=turn and turn.identity,
        )
        self._is_screened = True
        self.__enter__()
        if judged is None:
            return self
        ruling, reason = judged
        is_refused = ruling == "refuse" and not self.is_past
        header = "", 0, 0, intent.trace, intent.turn, intent.branch, 0
        verdict = VerdictEvent(*header, VERDICT_NAME, not is_refused, write=intent.seq)
        verdict.flagged = ruling != "allow" and not is_refused
        verdict.reason = reason if producer.settings.content else None
        self._producer.emit(self._turn.branch if self._turn else None, verdict)
        if is_refused:
            # The reason may quote the value, and a message may be logged or shown to a model.
            error = ScreenedError(
                f"The screen refused a write to store {intent.store!r}, so nothing was stored. "
                + (f"`whowrote show {intent.turn}` gives its reason." if intent.turn else "")
            )
            error.reason, self.state = reason, "aborted"
            self.__exit__(ScreenedError, error, None)
            raise error
        return self

    def _lacks_parents(self, compaction: Compaction) -> bool:
        self.intent.compaction = compaction.id
        return self.intent.operation == "put" and not (compaction.has_read or self._parents)

    def _announce_unattributed(self, cause: str, fix: str) -> None:
        intent = self.intent
        self._producer = producer = process.producer()  # the turn's own may have just finished
        intent.trace, intent.unattributed, intent.site = mint_trace(), cause, call_site()
        strict = producer.settings.strict
        intent.refused = self._is_strict if strict is None else strict
        producer.emit(None, intent)
        # Keys can be content too, so only the store is named outside the journal.
        write = f"A write to store {intent.store!r}" + (f" at {intent.site}" if intent.site else "")
        if not intent.refused:
            log_once(WARNING, f"{write} went through with no turn: {cause}. {fix}")
            return
        message = f"{write} was refused: {cause}. {fix}"
        log.error(message)
        raise UnattributedMutationError(message)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        intent, turn, producer = self.intent, self._turn, self._producer
        outcome = Outcome("", 0, 0, intent.trace, intent.turn, intent.branch, 0, intent.seq)
        if self.version is not None:
            outcome.version = str(self.version)
        elif self.namespace_version is not None:
            outcome.version, outcome.wide = str(self.namespace_version), True
        if error is not None:
            outcome.error = type(error).__name__
            if outcome.version is None:  # a token proves that the store took it
                outcome.state = state_after(error)
        if self.state is not None:
            outcome.state = self.state
        held = self._held
        if self.value is not MISSING:
            outcome.content = producer.capture.of(self.value)
            held = hash((intent.store, intent.namespace, intent.key, outcome.content.digest))
        with producer.lock:
            is_kept = producer.append(turn.branch if turn else None, outcome)
            if is_kept and outcome.state == "committed":
                producer.note_sent(held)
            if turn is not None:
                turn.writing -= 1
                has_failed = error is not None and outcome.state != "committed"
                if has_failed and turn.occurrences[self._held] == intent.occurrence + 1:
                    turn.occurrences[self._held] -= 1  # trying it again is the same write

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)


def state_after(error: BaseException) -> State:
    """Return a write's state after an error.

    A failure in transit, or an interruption, leaves it in doubt, and any other error aborts it.
    """
    cause: BaseException | None = error
    for _ in range(8):  # wrappers hide the cause, and a chain of causes can loop
        if cause is None or isinstance(cause, _REFUSALS):
            break
        if isinstance(cause, OSError) or not isinstance(cause, Exception):
            return "in-doubt"
        if any(_MAY_HAVE_ARRIVED.search(kind.__name__) for kind in type(cause).__mro__):
            return "in-doubt"
        cause = cause.__cause__ or cause.__context__
    return "aborted"
