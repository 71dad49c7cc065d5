"""The background threads that sync the journal and drain it into a sink."""

import random
import threading
import time
from collections.abc import Callable

from whowrote.evidence.encoding import decode_event
from whowrote.evidence.events import Numbered
from whowrote.sdk import journal_files as files
from whowrote.sdk.blocking import start, without_blocking
from whowrote.sdk.journal import Journal
from whowrote.sdk.recovery import take_in
from whowrote.sdk.sink import Sink, deliver_or_set_aside, log

TICK_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 10.0
RECOVERY_SECONDS = 30.0


class Shipper:
    def __init__(
        self, journal: Journal, sink: Sink, sync_interval: float, on_tick: Callable[[], None]
    ) -> None:
        self._journal, self._sink, self._on_tick = journal, sink, on_tick
        self._sync_interval = sync_interval
        self._progress = threading.Condition()
        self._wake = threading.Event()
        self._stop = threading.Event()
        self._shipped = 0
        self._failures = 0
        self._recover_at = self._idle_at = 0.0
        self._is_ending = False
        self._thread = threading.Thread(target=self._ship, name="whowrote-shipper", daemon=True)
        self.set_aside = False

    def start(self) -> None:
        if self._thread.ident is not None:
            return
        start(self._thread)  # if Python is exiting, the journal waits for the next process
        if self._sync_interval:  # its own thread: a stalled sink must not delay it
            start(threading.Thread(target=self._sync, name="whowrote-sync", daemon=True))

    def wait_for(self, seq: int, timeout: float) -> bool:
        """Wait until the sink has event `seq`. During shutdown, a failure also ends the wait."""
        with self._progress:
            failures = self._failures
            self._wake.set()
            self._progress.wait_for(
                lambda: self._shipped >= seq or (self._is_ending and self._failures > failures),
                timeout,
            )
            return self._shipped >= seq

    def finish(self, seq: int, timeout: float) -> bool:
        """Make one last try to ship all up to event `seq`, and stop."""
        self._is_ending = True
        if self._thread.ident is None:
            self._sink.close()
        is_shipped = self._thread.is_alive() and self.wait_for(seq, timeout)
        self._stop.set()
        self._wake.set()
        if is_shipped:
            self._thread.join(1.0)  # so that the sink is closed cleanly
        return is_shipped

    def _sync(self) -> None:
        while not self._stop.wait(self._sync_interval):
            without_blocking(self._journal.sync)

    def _ship(self) -> None:
        pause, failing = TICK_SECONDS, False
        while True:
            self._wake.wait(pause)
            self._wake.clear()
            if self._stop.is_set():
                break
            try:
                self._on_tick()
                self._drain()
                pause, failing = TICK_SECONDS, False
            except Exception as error:
                if not failing and not self._stop.is_set():
                    log.warning("Evidence is waiting in %s: %s", self._journal.folder, error)
                backoff = min(pause * random.uniform(1.5, 2.5), MAX_BACKOFF_SECONDS)
                pause, failing = max(backoff, getattr(error, "retry_after", 0)), True
                with self._progress:
                    self._failures += 1
                    self._progress.notify_all()
        self._sink.close()

    def _drain(self) -> None:
        journals = self._journal.folder.parent
        if time.monotonic() >= self._recover_at:
            self._recover_at = time.monotonic() + RECOVERY_SECONDS
            take_in(journals, self._sink)
        while True:
            is_newest = not self._journal.has_full_segment
            if not (data := self._journal.peek()):
                break
            bodies, _ = files.unframe(data)
            if bodies and not deliver_or_set_aside(self._sink, bodies, journals):
                self.set_aside = True
            last = decode_event(bodies[-1]) if bodies else None
            if isinstance(last, Numbered):
                self._journal.remember(last.seq, last.time)
            self._journal.release(len(data))
            with self._progress:
                self._shipped = last.seq if isinstance(last, Numbered) else self._shipped
                self._progress.notify_all()
            if is_newest:
                break  # let a busy agent's next events gather into a batch
        began = time.monotonic()
        if began >= self._idle_at and not self._wake.is_set() and not self._is_ending:
            self._sink.idle()
            self._idle_at = began + 5 * (time.monotonic() - began)  # a fifth of the time at most
