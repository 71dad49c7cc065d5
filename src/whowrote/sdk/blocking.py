"""Keeps the SDK's file operations and threads from stalling an event loop, gevent or an exit."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar, cast

T = TypeVar("T")


def start(thread: threading.Thread) -> None:
    """Start a background thread, unless Python is exiting.

    Python 3.11 would then wait for the thread for ever, and later versions refuse to start it.
    """
    if not sys.is_finalizing():
        with suppress(RuntimeError):
            thread.start()


@contextmanager
def brief_blocking() -> Iterator[None]:
    """Hide this thread's event loop for the length of the block, which must not await.

    Development servers such as `langgraph dev` raise on any file operation in an event loop. The
    SDK makes a few at its start and one for each megabyte of evidence. A thread cannot take them
    over, because a write's intent must be in the journal before the store is called.
    """
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or (loop := asyncio._get_running_loop()) is None:
        yield
        return
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        asyncio._set_running_loop(loop)


def without_blocking(work: Callable[[], T]) -> T:
    """Run work that waits for a disk or a database.

    Under gevent the SDK's threads are greenlets, and a call that blocks would stop them all. So
    there a real thread does the work.
    """
    monkey = sys.modules.get("gevent.monkey")
    is_exiting = not threading.main_thread().is_alive()  # no thread can start, and none need wait
    if monkey is None or not monkey.is_module_patched("threading") or is_exiting:
        return work()
    result, error = sys.modules["gevent"].get_hub().threadpool.apply(_outcome_of, (work,))
    if error is not None:
        raise error
    return cast(T, result)


def _outcome_of(work: Callable[[], T]) -> tuple[T | None, Exception | None]:
    """Return the work's result or its error. An error raised in gevent's pool would be printed."""
    try:
        return work(), None
    except Exception as error:
        return None, error
