"""Pauses Python's garbage collector during a query, where it takes up to a third of the time.

A walk makes millions of objects and frees none until it ends, so every collection is wasted.
Nothing that a query loads may be in a cycle of references, or it would outlive the query.
"""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_walking = threading.Lock()


@contextmanager
def in_bulk() -> Iterator[None]:
    """Turn the garbage collector off for the length of the block.

    Only one query at a time holds the pause, so overlapping ones cannot keep the collector off for
    ever.
    """
    if not gc.isenabled() or not (lock := _walking).acquire(blocking=False):
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        lock.release()


def _end_pause_in_child() -> None:
    """A forked child lacks the thread that would have ended the pause."""
    global _walking
    if _walking.locked():
        _walking = threading.Lock()
        gc.enable()


os.register_at_fork(after_in_child=_end_pause_in_child)
