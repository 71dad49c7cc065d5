"""Pauses Python's search for cycles during a walk, where it is a third of the time.

A walk makes millions of objects and frees none until it ends, so every search is in vain.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_walking = threading.Lock()


@contextmanager
def in_bulk() -> Iterator[None]:
    """Only one walk at a time holds the pause, so walks that overlap cannot make it endless."""
    if not gc.isenabled() or not _walking.acquire(blocking=False):
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        _walking.release()
