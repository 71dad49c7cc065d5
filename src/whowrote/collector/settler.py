"""Decides when the collector judges what it has stored, and slows storing if judging lags."""

import logging
import threading
import time

from whowrote.collector.logs import log, report
from whowrote.collector.worker import Worker
from whowrote.errors import LedgerError
from whowrote.ledger.judging.settle import TRANSACTION_EVENTS

#: With more events than this waiting, storing waits for judging, so that queries stay quick.
BURST_EVENTS = TRANSACTION_EVENTS * 3 // 2
MAX_BACKLOG_EVENTS = 500_000
PATIENCE_SECONDS = 2.0
QUIET_SECONDS = 0.02
#: With fewer events than this waiting, judging waits this long for more.
FEW_EVENTS, LINGER_SECONDS = 2000, 0.05
BUSY_SECONDS = 0.5
POLL_SECONDS = 2.0
#: Judging is stuck after this many failures in a row, or when one step has taken this long.
STUCK_FAILURES, STUCK_SECONDS = 2, 600.0


class Settler:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._thread = threading.Thread(target=self._work, name="whowrote-settler", daemon=True)
        self._changed = threading.Condition()
        self._counted = 0  # the backlog after the last step
        self._arrived = 0  # events that were stored since that step ended
        self.arrivals = 0  # all the events that this collector has stored
        self.is_indexing = False
        self._is_moving = True
        self._has_news = self._is_stopping = False
        self._failures = 0
        self._clear_at = self._step_began = time.monotonic()

    @property
    def backlog(self) -> int:
        return self._counted + self._arrived

    @property
    def lag(self) -> float:
        """Seconds since everything that was stored had been judged."""
        return time.monotonic() - self._clear_at if self.backlog else 0.0

    @property
    def is_swamped(self) -> bool:
        return self.backlog > MAX_BACKLOG_EVENTS

    @property
    def is_stuck(self) -> bool:
        is_hung = time.monotonic() - self._step_began > STUCK_SECONDS
        return self._failures >= STUCK_FAILURES or is_hung

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._changed:
            self._is_stopping = True
            self._changed.notify_all()
        self._worker.close()
        self._thread.join()

    def stored(self, count: int) -> None:
        """Note new events. If the backlog has grown large, wait until as many are judged."""
        with self._changed:
            goal = max(self.backlog, BURST_EVENTS)
            if not self.backlog:
                self._clear_at = time.monotonic()
            self._arrived += count
            self.arrivals += count
            self._has_news = True
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: self.backlog <= goal or not self._is_moving, PATIENCE_SECONDS
            )

    def _work(self) -> None:
        while not self._is_stopping:
            self._step_began = time.monotonic()
            try:
                self._judge_or_rest()
            except Exception as error:  # the evidence is safe in the inbox, whatever went wrong
                self._fail(error)
                self._rest(POLL_SECONDS)

    def _judge_or_rest(self) -> None:
        self._has_news = False
        judged, left = self._worker.step()
        if self._failures >= STUCK_FAILURES:
            report("judging recovered")
        self._failures = 0
        with self._changed:
            self._counted, self._arrived, self._is_moving = left, 0, bool(judged or not left)
            self._changed.notify_all()
        # The worker rests after a huge trace, or another collector is judging.
        if left and not judged:
            self._rest(QUIET_SECONDS)
            self._rest(BUSY_SECONDS, until_news=True)
        elif 0 < left < FEW_EVENTS:  # a transaction costs as much as judging hundreds of events
            self._rest(LINGER_SECONDS, until_many=True)
        elif not left:
            self._rest(QUIET_SECONDS if judged else 0.0)
            if not self._has_news:
                self.is_indexing = self._worker.index_text()
                if not self.is_indexing:
                    self._rest(POLL_SECONDS, until_news=True)  # another process may append too

    def _rest(self, seconds: float, *, until_news: bool = False, until_many: bool = False) -> None:
        def is_over() -> bool:
            has_many = until_many and self.backlog >= FEW_EVENTS
            return self._is_stopping or has_many or (until_news and self._has_news)

        with self._changed:
            self._changed.wait_for(is_over, seconds)

    def _fail(self, error: Exception) -> None:
        if not (self._failures or self._is_stopping):
            if isinstance(error, LedgerError):
                report("judging failed", logging.ERROR, cause=str(error))
            else:
                log.error("judging failed", exc_info=error)
        self._failures, self._is_moving = self._failures + 1, False
