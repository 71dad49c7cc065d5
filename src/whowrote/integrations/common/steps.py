"""Lets one generator implement a method for both sync and async stores.

Steps are a generator that yields whatever the store's method returned, and is sent the result.
A plain result comes straight back, and an awaitable is awaited first.
"""

import asyncio
import functools
import inspect
import os
import threading
from collections.abc import Coroutine, Generator
from typing import Any, TypeAlias, TypeVar

from whowrote.errors import UsageError

T = TypeVar("T")
Steps: TypeAlias = Generator[Any, Any, T]


def run(steps: Steps[T]) -> T:
    """Run an operation against a synchronous store."""
    result = None
    try:
        while True:
            result = steps.send(result)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


async def arun(steps: Steps[T]) -> T:
    """Run an operation against an asynchronous store. A failure is raised at its `yield`."""
    try:
        pending = next(steps)
        while True:
            try:
                result = await pending if inspect.isawaitable(pending) else pending
            except BaseException as error:
                pending = steps.throw(error)
            else:
                pending = steps.send(result)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


@functools.cache
def _own_loop(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="whowrote-access", daemon=True).start()
    return loop


def wait(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop | None = None) -> T:
    """Block on an async client, for `Access`. It works whether or not this thread runs a loop.

    A client's connections belong to the loop that opened them. That is `loop`, which may be
    running or idle; or else one loop of our own, which every call shares.
    """
    if loop is None:
        return asyncio.run_coroutine_threadsafe(work, _own_loop(os.getpid())).result()
    if loop.is_closed():
        problem = "has closed. Keep it open, or open the database with the synchronous store"
    elif asyncio._get_running_loop() is loop:
        problem = "is the one making this call. Make it through asyncio.to_thread()"
    elif loop.is_running():
        return asyncio.run_coroutine_threadsafe(work, loop).result()
    else:
        return loop.run_until_complete(work)
    work.close()
    raise UsageError(f"The event loop of this asynchronous store {problem}.")
