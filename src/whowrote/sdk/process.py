"""The one producer of this process, through configuration, forks and exit."""

import atexit
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from whowrote.errors import UsageError
from whowrote.sdk.blocking import brief_blocking
from whowrote.sdk.producer import LocalProducer
from whowrote.sdk.termination import Termination


class Process:
    def __init__(self) -> None:
        self._make: Callable[[], LocalProducer] | None = None
        self._check: Callable[[], None] | None = None
        self._producer: LocalProducer | None = None
        self._lock = threading.RLock()  # a signal's handler may interrupt its holder
        self.termination: Termination = Termination(self._is_mid_event, self._finished)

    def configure(
        self, make: Callable[[], LocalProducer], check: Callable[[], None] | None = None
    ) -> None:
        """Set how the producer is made. `check` reports early the faults that `make` would meet."""
        self.close()
        self._make, self._check = make, check

    def prepare(self) -> None:
        """Handle SIGTERM and check the settings now, as the first event may come in any thread."""
        self.termination.expect()
        if self._producer is None and self._check is not None:
            self._check()

    def producer(self) -> LocalProducer:
        if (producer := self._producer) is not None:
            return producer
        with self._lock, brief_blocking():
            if self._producer is None:
                if self._make is None:
                    raise UsageError("whowrote has no sink. Call whowrote.init() first.")
                self._producer = self._make()
                self.termination.expect()
                self._producer.on_evidence = self.termination.stand_by
            return self._producer

    @property
    def started(self) -> LocalProducer | None:
        return self._producer

    def close(self) -> None:
        with self._lock:
            producer, self._producer = self._producer, None
        if producer is not None:
            producer.close()

    def _is_mid_event(self) -> bool:
        producer = self._producer
        return producer is not None and producer.lock._is_owned()  # type: ignore[attr-defined]

    @contextmanager
    def _finished(self) -> Iterator[None]:
        """Close the producer, which reports its final count of events.

        Until the block ends, other threads wait at their next write.
        """
        with self._lock, brief_blocking():
            self.close()
            yield

    def after_fork(self) -> None:
        producer, self._producer, self._lock = self._producer, None, threading.RLock()
        if producer is not None:
            producer.disown()
        self.termination.forget()


process = Process()
atexit.register(process.close)
os.register_at_fork(
    before=process.termination.hold_back,
    after_in_parent=process.termination.let_through,
    after_in_child=process.after_fork,
)
