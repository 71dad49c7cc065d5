"""The ways into a turn: `turn` and `resume`, as context managers and decorators."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar, overload

from msgspec import Struct

from whowrote.errors import UnattributedMutationError, UsageError
from whowrote.evidence.encoding import MAX_COUNT
from whowrote.evidence.events import Cancel, Identity, Intent
from whowrote.evidence.ids import mint_trace
from whowrote.sdk.call_sites import call_site
from whowrote.sdk.process import process
from whowrote.sdk.sink import log
from whowrote.sdk.stepping import (
    GENERATORS,
    async_stepper,
    is_context_locked,
    note_generator,
    step_through,
)
from whowrote.sdk.tickets import parse_ticket
from whowrote.sdk.turns import Compaction, Turn, active, compactions

F = TypeVar("F", bound=Callable[..., Any])
#: Marks the name of a turn that some other work asked for, when nothing says which.
UNKNOWN_ORIGIN = "unknown origin"


class _EnteredTurn(Struct, eq=False):
    turn: Turn
    tokens: tuple[Any, ...]
    outer: tuple[Turn, ...]


class Scope:
    """Opens a new branch each time that it is entered, or that a function it wraps is called."""

    def __init__(self, begin: Callable[[], Turn]) -> None:
        self.begin = begin
        self._entries: list[_EnteredTurn] = []

    def __enter__(self) -> Turn:
        return self._enter(sys._getframe(1))

    def _enter(self, caller: FrameType) -> Turn:
        turn, outer = self.begin(), _entered.get()
        if caller.f_code.co_flags & GENERATORS:
            note_generator(turn, caller)
        self._entries.append(_EnteredTurn(turn, turn.activate(), outer))
        _entered.set((*outer, turn))
        return turn

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # One scope may be entered by several threads or tasks at once: each leaves its own turn.
        entered = _entered.get()
        for entry in self._entries[::-1]:
            if entry.turn in entered:
                break
        else:
            entry = self._entries[-1]
        self._entries.remove(entry)
        is_abandoned = isinstance(error, GeneratorExit)
        # A generator may be dropped while a later turn is running, which must stay current.
        if not is_abandoned or (active.get() is entry.turn and not is_context_locked()):
            if entry.turn in entered:
                _entered.set(entry.outer)
            entry.turn.deactivate(entry.tokens)
        entry.turn.close(None if is_abandoned else error)

    async def __aenter__(self) -> Turn:
        return self._enter(sys._getframe(1))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        def stream(*args: Any, **kwargs: Any) -> Any:
            return (yield from step_through(self.begin, lambda: function(*args, **kwargs)))

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with Scope(self.begin):
                return await function(*args, **kwargs)

        def call(*args: Any, **kwargs: Any) -> Any:
            with Scope(self.begin):
                return function(*args, **kwargs)

        wrapper: Callable[..., Any] = call
        if inspect.isasyncgenfunction(function):
            wrapper = async_stepper(self.begin, function)
        elif inspect.isgeneratorfunction(function):
            wrapper = stream
        elif inspect.iscoroutinefunction(function):
            wrapper = coroutine
        return functools.wraps(function)(wrapper)  # type: ignore[return-value]


_entered: ContextVar[tuple[Turn, ...]] = ContextVar("whowrote.entered", default=())


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def names(verdicts: Iterable[str]) -> tuple[str, ...]:
    return (verdicts,) if isinstance(verdicts, str) else tuple(map(str, verdicts))


def check_generation(generation: object) -> int:
    if not isinstance(generation, int) or not 0 <= generation <= MAX_COUNT:
        raise UsageError("A credential's generation is a whole number, as in ('key-7', 3).")
    return int(generation)


def identity_from(
    user: object = None,
    tenant: object = None,
    session: object = None,
    credential: tuple[str, int] | None = None,
) -> Identity:
    identity = Identity(_text(tenant), _text(user), _text(session))
    if credential is not None:
        if not isinstance(credential, tuple | list) or len(credential) != 2:
            raise UsageError("credential= must be a name and a generation, as in ('key-7', 3).")
        identity.credential = str(credential[0])
        identity.generation = check_generation(credential[1])
    return identity


@overload
def turn(function: F, /) -> F: ...
@overload
def turn(
    *,
    user: object = None,
    tenant: object = None,
    session: object = None,
    credential: tuple[str, int] | None = None,
    verdicts: Iterable[str] | None = None,
    name: str | None = None,
) -> Scope: ...
def turn(
    function: Callable[..., Any] | None = None,
    /,
    *,
    user: object = None,
    tenant: object = None,
    session: object = None,
    credential: tuple[str, int] | None = None,
    verdicts: Iterable[str] | None = None,
    name: str | None = None,
) -> Any:
    """Open a turn: `with`, `async with`, or as a decorator of any kind of function.

    `credential` is a name and a generation, never the secret. `verdicts` names the decisions
    that must arrive before the turn is complete.
    """
    if function is not None and not callable(function):
        raise UsageError("turn() takes keywords, as in turn(user='4417').")
    identity = identity_from(user, tenant, session, credential)
    declared = None if verdicts is None else names(verdicts)

    def begin() -> Turn:
        opened = Turn(identity, declared, name and str(name))
        opened.is_explicit = True
        return opened

    scope = Scope(begin)
    return scope if function is None else scope(function)


def resume(ticket: str) -> Scope:
    """Continue a turn in any thread, process or host. Enter it once for each attempt."""
    if parsed := parse_ticket(ticket):
        return Scope(functools.partial(Turn, parsed, name="resume"))
    cause = "the ticket is missing" if ticket in (None, "") else "the ticket is malformed"
    if process.producer().settings.strict is False:
        return unresumed(cause)
    message = f"Cannot resume a turn: {cause}. Put turn.handoff() in the job's payload, unchanged."
    log.error(message)
    refusal = Intent("", 0, 0, mint_trace(), "", "", 0, "", "", "", "put")
    refusal.unattributed, refusal.refused, refusal.site = cause, True, call_site()
    process.producer().emit(None, refusal)
    raise UnattributedMutationError(message)


def unresumed(cause: str) -> Scope:
    """Return a scope for a job with no usable ticket. Its writes are recorded with no turn."""

    def begin() -> Turn:
        stand_in = Turn(Identity(), (), f"resume ({UNKNOWN_ORIGIN})", outer=None)
        stand_in.bad_ticket = cause
        return stand_in

    return Scope(begin)


def cancel(ticket: str) -> None:
    """Say that the work behind a ticket will not be done, or tried again."""
    parsed = parse_ticket(ticket)
    if parsed is None:
        raise UsageError("Cannot cancel: the ticket is malformed. Pass what handoff() returned.")
    process.producer().emit(None, Cancel("", 0, 0, parsed.trace, parsed.turn, "", 0, parsed.id))


class compaction:
    """Mark a merge: each write in the block derives from all that was read in it before.

    It goes inside a turn, with `with` or `async with`.
    """

    def __enter__(self) -> None:
        self._own = Compaction()
        compactions.set((*compactions.get(), self._own))

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not GeneratorExit or not is_context_locked():
            compactions.set(tuple(each for each in compactions.get() if each is not self._own))

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, kind: object, *_: object) -> None:
        self.__exit__(kind)
