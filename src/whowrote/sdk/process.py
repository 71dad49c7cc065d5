"""The one producer of this process, through configuration, forks and exit."""

import atexit
import os
import threading
from collections.abc import Callable

from whowrote.errors import UsageError
from whowrote.sdk.producer import Producer


class Process:
    def __init__(self) -> None:
        self._make: Callable[[], Producer] | None = None
        self._producer: Producer | None = None
        self._lock = threading.Lock()

    def configure(self, make: Callable[[], Producer]) -> None:
        self.close()
        self._make = make

    def producer(self) -> Producer:
        if (producer := self._producer) is not None:
            return producer
        with self._lock:
            if self._producer is None:
                if self._make is None:
                    raise UsageError("whowrote has no sink. Call whowrote.init() first.")
                self._producer = self._make()
            return self._producer

    @property
    def started(self) -> Producer | None:
        return self._producer

    def close(self) -> None:
        with self._lock:
            producer, self._producer = self._producer, None
        if producer is not None:
            producer.close()

    def after_fork(self) -> None:
        producer, self._producer, self._lock = self._producer, None, threading.Lock()
        if producer is not None:
            producer.disown()


process = Process()
atexit.register(process.close)
os.register_at_fork(after_in_child=process.after_fork)
