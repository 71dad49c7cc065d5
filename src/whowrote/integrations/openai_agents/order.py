"""Puts the calls on one session id in order, as an item's key depends on those before it."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary


class _Queue:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.call: object = None


_queues: WeakValueDictionary[tuple[object, str, str], _Queue] = WeakValueDictionary()
_calls: ContextVar[tuple[object, ...]] = ContextVar("whowrote.session_calls", default=())
#: Set while `Access` is at work, as a session's methods call each other.
unrecorded: ContextVar[bool] = ContextVar("whowrote.session_unrecorded", default=False)


class Order:
    """Orders one session object's calls, in a queue shared by all with the same store and id."""

    def __init__(self, store: str) -> None:
        self._store = store
        self._last: tuple[object, _Queue] | None = None  # keeps the queue alive between calls

    async def run(
        self, session_id: str, outermost: Callable[[], Any], nested: Callable[[], Any]
    ) -> Any:
        """Wait for earlier calls, then run `outermost`.

        Inside another such call, run `nested` at once.
        """
        place = asyncio.get_running_loop(), self._store, session_id
        last = self._last
        if last is None or last[0] != place:
            last = self._last = place, _queues.setdefault(place, _Queue())
        queue, outer = last[1], _calls.get()
        if queue.call in outer or unrecorded.get():
            return await nested()
        async with queue.lock:
            queue.call = object()
            token = _calls.set((*outer, queue.call))
            try:
                return await outermost()
            finally:
                _calls.reset(token)
                queue.call = None
