"""Under gevent, the SDK's threads are greenlets, and any call that blocks stops them all."""

import sys
import threading
from collections.abc import Callable
from typing import TypeVar, cast

T = TypeVar("T")


def without_blocking(work: Callable[[], T]) -> T:
    """Run work that waits for a disk or a database. Under gevent, a real thread does it."""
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
