"""`turn.bind`: a hand-off whose ticket travels with a callable, a coroutine or an iterator.

Each call of a bound function is a job with a ticket of its own, whenever and wherever it is made.
"""

import functools
import inspect
import weakref
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from functools import partial
from typing import Any, Self

from whowrote.errors import UsageError
from whowrote.evidence.events import HandoffEvent
from whowrote.sdk.scopes import Scope, cancel
from whowrote.sdk.stepping import async_stepper, step_through
from whowrote.sdk.tickets import Ticket
from whowrote.sdk.turns import Turn


class _Bound:
    """A plain callable with its tickets. A pool of processes pickles it once for each job."""

    def __init__(self, function: Callable[..., Any], jobs: "Jobs") -> None:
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
    jobs = Jobs(owner.issue(), owner)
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


class Unfinished(Exception):
    """Ends an attempt that did not raise, and whose ticket must stay outstanding."""


class Jobs:
    """Issues the tickets of a bound function. Each call is a job, or a retry of one that raised.

    The first job takes the ticket that `bind` issued, and the turn `owner` issues the tickets of
    later jobs. When `owner` no longer can, a relay issues them. A relay is a branch that resumes
    the first ticket only to hand the turn on. A pickled copy has a first ticket of its own, and no
    owner.
    """

    def __init__(self, ticket: Ticket, owner: Turn | None = None) -> None:
        self._first, self._owner = ticket, owner
        self._count = owner.branch.count if owner else 0
        self._unused = [ticket]
        self._failed: list[Ticket] = []
        self._unfinished: set[Ticket] = set()  # the first, while its job has not succeeded here
        if owner is not None:
            owner.on_close.append(lambda _: self._restate(owner))

    def __reduce__(self) -> tuple[Any, ...]:
        return Jobs, (self._next_ticket(),)

    def begin(self) -> Turn:
        ticket = _take(self._failed) or self._next_ticket()
        turn = Turn(ticket, name="resume")
        turn.on_close.append(partial(self._end, ticket))
        return turn

    def _end(self, ticket: Ticket, error: BaseException | None) -> None:
        if error is None:
            self._unfinished.discard(ticket)
        else:
            self._failed.append(ticket)

    def abandon(self) -> None:
        """Cancel the ticket of a stream that was dropped before its first step."""
        if self._unused and self._owner is not None and self._owner.producer.alive:
            cancel(str(self._first))

    def _restate(self, owner: Turn) -> None:
        """Record the hand-off again, so that the job has in view what was read since `bind`.

        In `submit(bind(f), store[k])`, the read comes after `bind`.
        """
        if self._unused and owner.is_open and owner.branch.count > self._count:
            owner.producer.emit(owner.branch, HandoffEvent(*owner.header, self._first.id))

    def _next_ticket(self) -> Ticket:
        owner = self._owner
        if owner is None:
            return self._take_first() or self._relay()
        if not owner.producer.alive:  # after a fork, where other children have the same ticket
            return self._relay()
        with owner.producer.lock:
            self._restate(owner)
            return self._take_first() or (owner.issue() if owner.is_open else self._relay())

    def _take_first(self) -> Ticket | None:
        if ticket := _take(self._unused):
            self._unfinished.add(ticket)
        return ticket

    def _relay(self) -> Ticket:
        """Issue a ticket from a new branch that resumes the first ticket.

        That branch closes at once, because no further call may come and the turn must be able to
        end.
        """
        relay = Turn(self._first, name="resume")
        ticket = relay.issue()
        # It must not finish the first ticket in the place of the job that has it.
        relay.close(Unfinished() if self._unfinished else None)
        return ticket


def _take(tickets: list[Ticket]) -> Ticket | None:
    try:
        return tickets.pop()
    except IndexError:
        return None
