"""`turn.bind`: a hand-off whose ticket travels with a callable, a coroutine or an iterator."""

import functools
import inspect
import weakref
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from typing import Any, Self

from whowrote.errors import UsageError
from whowrote.sdk.jobs import Jobs
from whowrote.sdk.scopes import Scope
from whowrote.sdk.stepping import async_stepper, step_through
from whowrote.sdk.turns import Turn


class _Bound:
    """A plain callable with its tickets. A pool of processes pickles it once for each job."""

    def __init__(self, function: Callable[..., Any], jobs: Jobs) -> None:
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
