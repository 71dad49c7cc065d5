"""Under gevent, the SDK's threads are greenlets, and any call that blocks stops them all."""

import sys
import threading
from collections.abc import Callable


def without_blocking(work: Callable[[], object]) -> None:
    """Run work that waits for a disk or a database. Under gevent, a real thread does it."""
    monkey = sys.modules.get("gevent.monkey")
    is_exiting = not threading.main_thread().is_alive()  # no thread can start, and none need wait
    if monkey is None or not monkey.is_module_patched("threading") or is_exiting:
        work()
    elif error := sys.modules["gevent"].get_hub().threadpool.apply(_error_of, (work,)):
        raise error


def _error_of(work: Callable[[], object]) -> Exception | None:
    """gevent would print an error that is raised in its pool."""
    try:
        work()
    except Exception as error:
        return error
    return None
