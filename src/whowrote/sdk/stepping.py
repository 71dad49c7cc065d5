"""Runs generators so that their turn is current only during each step.

A plain `with` inside a generator would leak its turn to the consumer at every `yield`, and two
interleaved streams would mix.
"""

import gc
import inspect
import sys
from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextvars import copy_context
from types import FrameType
from typing import Any, Protocol, cast

from whowrote.sdk.turns import Turn, active, compactions, current_turn, current_work

GENERATORS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR

#: The garbage collector's latest phase is last. A callback in Python could swallow a Ctrl-C.
_collector_phases = OrderedDict.fromkeys(("start", "stop"))
if sys.version_info < (3, 12):
    gc.callbacks.append(cast(Any, _collector_phases.move_to_end))


class Enterable(Protocol):
    """What a generator can run in: a `Turn`, or a `JoinedTurn`."""

    def activate(self) -> tuple[Any, ...]: ...

    def deactivate(self, tokens: tuple[Any, ...]) -> None: ...

    def close(self, error: BaseException | None = None) -> None: ...


def note_generator(turn: Turn, frame: FrameType) -> None:
    """Remember the generator in which a plain `with` opened a turn, for `is_mixed` to check."""
    if frame.f_back is not None and _module_of(frame.f_back) == "contextlib":
        # A context manager means to lend its turn. FastAPI enters a synchronous dependency in a
        # worker thread and then drops that thread's context, so there the request takes the turn.
        if _module_of(frame.f_back.f_back).startswith("anyio.") and (work := current_work.get()):
            work.continue_in(turn)
        return
    outer = current_turn()
    turn.generators = (*(outer.generators if outer else ()), frame)


def is_context_locked() -> bool:
    """Say whether setting a context variable now could crash Python.

    Python 3.11 may collect an abandoned generator in the middle of another `ContextVar.set`. If
    that generator sets a variable too, the first call goes on with memory that has been freed.
    """
    return next(reversed(_collector_phases)) == "start"


def _module_of(frame: FrameType | None) -> str:
    return "" if frame is None else str(frame.f_globals.get("__name__"))


def is_mixed(turn: Turn) -> bool:
    """Say whether the running code is in another generator than the one that opened this turn."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame not in turn.generators:
        frame = frame.f_back
    return frame is not None and frame is not turn.generators[-1]


class _Steps:
    """Makes a generator's turn current for one step at a time.

    Any turn or compaction that a step leaves open is restored for the next step.
    """

    def __init__(self, turn: Enterable) -> None:
        self._turn = turn
        self._inner = (active.get(), compactions.get())
        self._is_first = True

    def __enter__(self) -> None:
        self._tokens = self._turn.activate()
        if not self._is_first:
            active.set(self._inner[0])
            compactions.set(self._inner[1])

    def __exit__(self, *_: object) -> None:
        self._inner, self._is_first = (active.get(), compactions.get()), False
        self._turn.deactivate(self._tokens)


def _failure(error: BaseException) -> BaseException | None:
    """Return the error, unless it only means that the stream ended or its consumer closed it."""
    return None if isinstance(error, StopIteration | StopAsyncIteration | GeneratorExit) else error


def step_through(
    begin: Callable[[], Enterable], start: Callable[[], Iterator[Any]]
) -> Generator[Any, Any, Any]:
    turn = begin()
    steps = _Steps(turn)

    def throw(error: BaseException) -> Any:
        with steps:
            if isinstance(error, GeneratorExit) or not hasattr(inner, "throw"):
                getattr(inner, "close", lambda: None)()
                raise error
            return inner.throw(error)

    try:
        with steps:
            inner: Any = start()
            item = next(inner)
        while True:
            try:
                sent = yield item
            except BaseException as error:
                item = copy_context().run(throw, error) if is_context_locked() else throw(error)
            else:
                with steps:
                    item = next(inner) if sent is None else inner.send(sent)
    except BaseException as error:
        turn.close(_failure(error))
        if isinstance(error, StopIteration):
            return error.value
        raise


def async_stepper(
    begin: Callable[[], Enterable], start: Callable[..., AsyncIterator[Any]]
) -> Callable[..., AsyncGenerator[Any, Any]]:
    """Return a true async generator function, as frameworks tell handlers apart by that."""

    async def stepper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        turn = begin()
        steps = _Steps(turn)
        try:
            with steps:
                inner: Any = start(*args, **kwargs)
                item = await anext(inner)
            while True:
                try:
                    sent = yield item
                except BaseException as error:
                    with steps:
                        if isinstance(error, GeneratorExit) or not hasattr(inner, "athrow"):
                            if hasattr(inner, "aclose"):
                                await inner.aclose()
                            raise
                        item = await inner.athrow(error)
                else:
                    with steps:
                        item = await (anext(inner) if sent is None else inner.asend(sent))
        except BaseException as error:
            turn.close(_failure(error))
            if not isinstance(error, StopAsyncIteration):
                raise

    return stepper
