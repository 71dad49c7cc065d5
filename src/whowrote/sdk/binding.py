"""`turn.bind`: a hand-off whose ticket travels with a callable, a coroutine or an iterator."""

import functools
import inspect
import weakref
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from typing import Any, Self

from whowrote.errors import UsageError
from whowrote.evidence.events import Handoff
from whowrote.sdk.scopes import Scope, cancel
from whowrote.sdk.stepping import async_stepper, step_through
from whowrote.sdk.tickets import Ticket
from whowrote.sdk.turns import Turn

#: Calls that share a ticket count their writes from this far apart, so that equal ones differ.
_OCCURRENCES_PER_CALL = 1 << 20


class _Jobs:
    """Each call is a job, with a ticket of its own while the owner is open to give one.

    The call after one that raised is its retry. A copy in another process has no owner.
    """

    def __init__(self, ticket: Ticket, owner: Turn | None = None) -> None:
        self._first, self._owner = ticket, owner
        self._count = owner.branch.count if owner else 0
        self._uses = 0
        self._failed: list[tuple[Ticket, int]] = []
        if owner is not None:
            owner.on_close.append(lambda _: self._restate(owner))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Jobs, (self._next_ticket()[0],)

    def _restate(self, owner: Turn) -> None:
        """Move the hand-off up to now: in `submit(bind(f), store[k])` the read comes after it."""
        if not self._uses and owner.is_open and owner.branch.count > self._count:
            owner.producer.emit(owner.branch, Handoff(*owner.header, self._first.id))

    def _next_ticket(self) -> tuple[Ticket, int]:
        """Return a new job's ticket, and how many jobs have had that ticket before."""
        owner, job = self._owner, (self._first, self._uses)
        if owner is None:
            self._uses += 1
            return job
        with owner.producer.lock:
            self._restate(owner)
            job = (owner.issue(), 0) if self._uses and owner.is_open else (self._first, self._uses)
            self._uses += 1
        return job

    def begin(self) -> Turn:
        try:
            job = self._failed.pop()
        except IndexError:
            job = self._next_ticket()
        turn = Turn(job[0], name="resume")
        turn.first_occurrence = job[1] * _OCCURRENCES_PER_CALL
        turn.on_close.append(lambda error: None if error is None else self._failed.append(job))
        return turn

    def abandon(self) -> None:
        """Cancel the ticket of a stream that was dropped before its first step."""
        if not self._uses and self._owner is not None and self._owner.producer.alive:
            cancel(str(self._first))


class _Bound:
    """A plain callable with its tickets. A pool of processes pickles it once for each job."""

    def __init__(self, function: Callable[..., Any], jobs: _Jobs) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._jobs = function, jobs

    def __reduce__(self) -> tuple[Any, ...]:
        return _Bound, (self._function, self._jobs)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self  # as a function does: a copy is no new job

    __copy__ = __deepcopy__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with Scope(self._jobs.begin) as resumed:
            result = self._function(*args, **kwargs)
            # `lambda: work()` only makes the coroutine or stream: its body has yet to run.
            is_lazy = inspect.iscoroutine(result) or inspect.isgenerator(result)
            return bind(resumed, result) if is_lazy or inspect.isasyncgen(result) else result


def bind(owner: Turn, work: Any) -> Any:
    if not callable(work) and not isinstance(work, Awaitable | Iterable | AsyncIterable):
        raise UsageError(f"bind() takes a callable or an iterator, not {type(work).__name__}.")
    jobs = _Jobs(owner.issue(), owner)
    scope = Scope(jobs.begin)
    if callable(work):
        kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
        return scope(work) if any(kind(work) for kind in kinds) else _Bound(work, jobs)

    async def wait() -> Any:
        with scope:
            return await work

    once: Any
    if isinstance(work, AsyncIterable):
        once = async_stepper(jobs.begin, lambda: aiter(work))()
    elif isinstance(work, Awaitable):
        once = wait()
    else:
        once = step_through(jobs.begin, lambda: iter(work))
    weakref.finalize(once, jobs.abandon).atexit = False
    return once
