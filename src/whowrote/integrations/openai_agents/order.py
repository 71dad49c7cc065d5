"""Puts the calls on one session id in order, as an item's key depends on those before it."""

import asyncio
from contextvars import ContextVar, Token
from weakref import WeakValueDictionary


class _Queue:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.call: object = None


_queues: WeakValueDictionary[tuple[object, str, str], _Queue] = WeakValueDictionary()
_calls: ContextVar[tuple[object, ...]] = ContextVar("whowrote.session_calls", default=())
#: Set while `Access` is at work, as a session's methods call each other.
unrecorded: ContextVar[bool] = ContextVar("whowrote.session_unrecorded", default=False)


class in_order:
    """Waits for earlier calls. It gives False inside another call, which accounts for this one."""

    __slots__ = ("_queue", "_token")

    def __init__(self, store: str, session_id: str) -> None:
        place = asyncio.get_running_loop(), store, session_id
        self._queue = _queues.get(place) or _queues.setdefault(place, _Queue())
        self._token: Token[tuple[object, ...]] | None = None

    async def __aenter__(self) -> bool:
        if self._queue.call in _calls.get() or unrecorded.get():
            return False
        await self._queue.lock.acquire()
        call = self._queue.call = object()
        self._token = _calls.set((*_calls.get(), call))
        return True

    async def __aexit__(self, *_: object) -> None:
        if self._token is not None:
            self._queue.call = None
            self._queue.lock.release()
            _calls.reset(self._token)
