"""Marks the short file operations that the SDK must finish before a watched call goes on."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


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
