"""A thread of the collector that looks at the ledger again and again."""

import threading
from abc import ABC, abstractmethod

_JOIN_SECONDS = 0.5


class Watcher(ABC):
    """A background thread. It writes only in transactions, so shutdown need not wait for it."""

    def __init__(self) -> None:
        self._stopped = threading.Event()
        name = f"whowrote-{type(self).__name__.lower()}"
        self._thread = threading.Thread(target=self._watch, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(_JOIN_SECONDS)

    @abstractmethod
    def _watch(self) -> None:
        """Work until `_stopped` is set, whatever goes wrong."""
