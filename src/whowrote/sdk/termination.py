"""Ships the journal when SIGTERM ends the process, which skips `atexit`.

A container's disk goes with it, so no later process can take that journal in.
"""

import faulthandler
import os
import signal
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from types import FrameType
from typing import Any

from whowrote.sdk.blocking import start

RETRY_SECONDS = 0.002
#: How long the main thread has to run the handler, before another thread acts for it.
STANDBY_SECONDS = 0.25
#: The process ends after this long, even if shipping waits for a lock that it can never get.
LAST_SECONDS = 8.0
#: These hold a lock of an event or a condition, which shipping may need.
_LOCKING = {
    method.__code__
    for method in (
        threading.Event.set,
        threading.Event.clear,
        threading.Condition.notify,
        threading.Condition.notify_all,
    )
}

Handler = Callable[[int, FrameType | None], Any]


class Termination:
    """Handles SIGTERM: ships the journal, then ends the process as it would have ended anyway.

    `is_busy` says that this thread is in the middle of an event. `finished` gives the final
    count, and lets no further event begin inside its block.
    """

    def __init__(
        self, is_busy: Callable[[], bool], finished: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._is_busy, self._finished = is_busy, finished
        self._forking = threading.local()
        self._pipe: tuple[int, int] | None = None
        self._inode = 0  # of the pipe's reading end

    def expect(self) -> None:
        """Install a SIGTERM handler. If the application already has one, wrap that handler."""
        handler = signal.getsignal(signal.SIGTERM)
        if handler == self._terminate or isinstance(handler, _Relay):
            return
        with suppress(ValueError):  # only the main thread may set a handler
            if handler == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, self._terminate)
                if self._pipe is not None:
                    self._note_arrivals(self._pipe[1])
            elif callable(handler):
                signal.signal(signal.SIGTERM, _Relay(handler, self.expect))

    def stand_by(self) -> None:
        """Start the thread that acts on a SIGTERM that the main thread does not get to.

        Python runs a handler only in the main thread, between two instructions. That never
        happens if the thread is in a long call to C, or began to wait just as the signal came.

        The thread's pipe is opened no earlier, because a daemon closes every file as it starts.
        """
        if self._pipe is not None or signal.getsignal(signal.SIGTERM) != self._terminate:
            return
        self._pipe = reading, writing = os.pipe()
        self._inode = os.fstat(reading).st_ino
        for end in self._pipe:
            os.set_blocking(end, False)
        self._note_arrivals(writing)
        start(
            threading.Thread(
                target=self._await_arrival, args=[reading], name="whowrote-term", daemon=True
            )
        )

    def hold_back(self) -> None:
        """Block SIGTERM for a fork, as Python drops one that reaches a child before `forget`."""
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        self._forking.is_held = signal.SIGTERM not in before

    def let_through(self) -> None:
        if vars(self._forking).pop("is_held", False):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])

    def forget(self) -> None:
        """Restore the default handler in a forked child, which has no evidence to ship yet."""
        if signal.getsignal(signal.SIGTERM) == self._terminate:
            faulthandler.unregister(signal.SIGTERM)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if self._pipe is not None and self._is_open(self._pipe[0]):
            for end in self._pipe:
                os.close(end)
        self._pipe = None
        self.let_through()

    def _is_open(self, pipe: int) -> bool:
        """Say whether the pipe is still there. A program may close it, and reuse its number."""
        with suppress(OSError):
            return os.fstat(pipe).st_ino == self._inode
        return False

    def _note_arrivals(self, pipe: int) -> None:
        """Have each SIGTERM write to a pipe at once, whatever the main thread is doing.

        `signal.set_wakeup_fd` would do the same, but a process has only one, and event loops
        need it. A handler that the application installs later replaces this one too.
        """
        faulthandler.unregister(signal.SIGTERM)  # or else a second call would change nothing
        faulthandler.register(signal.SIGTERM, pipe, all_threads=False, chain=True)

    def _await_arrival(self, pipe: int) -> None:
        has_arrived, never = False, threading.Event()
        while not (has_arrived and signal.getsignal(signal.SIGTERM) == self._terminate):
            if not self._is_open(pipe):
                return
            try:
                has_arrived = bool(os.read(pipe, 1 << 16))
            except BlockingIOError:
                has_arrived = False
            never.wait(STANDBY_SECONDS)
        import ctypes  # `signal.signal` works only in the main thread

        ctypes.CDLL(None).signal(signal.SIGTERM, None)
        self._ship_and_end()

    def _terminate(self, number: int, frame: FrameType | None) -> None:
        if signal.getsignal(signal.SIGTERM) != self._terminate:
            return  # a newer handler passed the signal on, and that one decides when to exit
        if self._is_busy() or (frame is not None and frame.f_code in _LOCKING):
            threading.Timer(RETRY_SECONDS, os.kill, (os.getpid(), number)).start()
            return
        _set_handler(signal.SIGTERM, signal.SIG_DFL)  # a second SIGTERM does not wait
        self._ship_and_end()

    def _ship_and_end(self) -> None:
        last = threading.Timer(LAST_SECONDS, os.kill, (os.getpid(), signal.SIGTERM))
        last.daemon = True
        start(last)
        with self._finished():
            signal.raise_signal(signal.SIGTERM)  # it returns only in a container's process 1
        last.cancel()


_set_handler = signal.signal


class _Relay:
    """Passes SIGTERM to a server that was listening before whowrote was imported.

    uvicorn drains its requests, puts the default action back, and raises the signal again. So
    from the first SIGTERM on, whoever puts the default back gets whowrote's version of it.
    """

    def __init__(self, handler: Handler, expect: Callable[[], None]) -> None:
        self._handler, self._expect = handler, expect

    def __call__(self, number: int, frame: FrameType | None) -> Any:
        signal.signal = self._set_handler  # type: ignore[assignment]
        return self._handler(number, frame)

    def _set_handler(self, number: int, handler: Any) -> Any:
        previous = _set_handler(number, handler)
        if number == signal.SIGTERM and handler == signal.SIG_DFL:
            signal.signal = _set_handler
            self._expect()
        return previous
