"""Asks the worker to rank judged traces whenever judging leaves it time."""

import logging
import time

from whowrote.collector.ingest import Ingest
from whowrote.collector.logs import report
from whowrote.collector.watcher import Watcher
from whowrote.errors import LedgerError

POLL_SECONDS, AFTER_FAILURE_SECONDS = 0.5, 10.0
#: With more events than this waiting to be judged, ranking waits too.
BUSY_EVENTS = 1000
#: Ranking also waits while more events than this arrive each second.
BUSY_PER_SECOND = 10_000
#: While requests arrive or text is indexed, ranking rests this many seconds for each second that it
#: works.
REST_PER_SECOND = 2


class Ranker(Watcher):
    def __init__(self, ingest: Ingest) -> None:
        super().__init__()
        self._ingest = ingest
        self._looked_at, self._arrivals = time.monotonic(), 0

    def _watch(self) -> None:
        pause, is_failing = POLL_SECONDS, False
        while not self._stopped.wait(pause):
            try:
                pause, is_failing = self._step(), False
            except Exception as error:  # the queue keeps its place, whatever went wrong
                if not (is_failing or self._stopped.is_set()):
                    cause = str(error) if isinstance(error, LedgerError) else type(error).__name__
                    report("ranking failed", logging.ERROR, cause=cause)
                pause, is_failing = AFTER_FAILURE_SECONDS, True

    def _step(self) -> float:
        """Rank one batch of the waiting traces, and return how many seconds to rest."""
        if self._is_flooded() or self._ingest.settler.backlog > BUSY_EVENTS:
            return POLL_SECONDS
        began, requests = time.monotonic(), self._ingest.requests[200]
        if not self._ingest.worker.rank():
            return max(POLL_SECONDS, REST_PER_SECOND * (time.monotonic() - began))
        is_needed = self._ingest.requests[200] != requests or self._ingest.settler.is_indexing
        return REST_PER_SECOND * (time.monotonic() - began) if is_needed else 0.0

    def _is_flooded(self) -> bool:
        """Say whether events are arriving so fast that ranking should wait.

        Judging may keep up with a flood, and still have no time to spare.
        """
        before, since = self._arrivals, self._looked_at
        self._arrivals, self._looked_at = self._ingest.settler.arrivals, time.monotonic()
        return self._arrivals - before > BUSY_PER_SECOND * max(
            self._looked_at - since, POLL_SECONDS
        )
