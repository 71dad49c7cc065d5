"""Decides when the collector judges what it has stored."""

import logging
import time

from whowrote.collector.logs import log, report
from whowrote.errors import LedgerError
from whowrote.ledger.database import Database
from whowrote.ledger.intake import backlog
from whowrote.ledger.settle import Background
from whowrote.settings import Settings

BURST_EVENTS = 20_000  # up to here, storing comes before judging
MAX_BACKLOG_EVENTS = 500_000
PATIENCE_SECONDS = 1.0
QUIET_SECONDS = 0.02
BUSY_SECONDS = 0.5
POLL_SECONDS = 2.0


class Settler:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._background = database, Background(database, settings)
        self.backlog = 0
        self.is_failing = False
        self._has_more = True
        self._is_put_off = False
        self._stepped_at = self._clear_at = time.monotonic()

    @property
    def lag(self) -> float:
        """Seconds since everything that was stored had been judged."""
        return time.monotonic() - self._clear_at if self.backlog else 0.0

    @property
    def is_swamped(self) -> bool:
        return self.backlog > MAX_BACKLOG_EVENTS

    @property
    def pause(self) -> float:
        """How long no request must come before the next step."""
        if self.is_failing or not (self.backlog or self._has_more):
            return POLL_SECONDS  # another process may append to this ledger too
        if self._is_put_off:
            return BUSY_SECONDS
        return 0.0 if self._has_more else QUIET_SECONDS

    def stored(self, count: int) -> None:
        """Note new events, and judge as many if the backlog has grown large or old."""
        if not self.backlog:
            self._stepped_at = self._clear_at = time.monotonic()
        self.backlog += count
        goal = max(self.backlog - count, BURST_EVENTS)
        if time.monotonic() - self._stepped_at > PATIENCE_SECONDS:
            self.step()
        while self.backlog > goal and not self.is_failing and self.step():
            pass
        self._has_more = False

    def step(self) -> int:
        """Judge one chunk, and index some text if it was the last. Return its number of events."""
        done = 0
        try:
            done = self._background.step()
            self.backlog = backlog(self._database)
            self._is_put_off = bool(self.backlog) and not done
            self._has_more = bool(self.backlog) or self._database.index_text()
            self.is_failing = False
        except Exception as error:  # the evidence is safe in the inbox, whatever went wrong
            if not self.is_failing and isinstance(error, LedgerError):
                report("judging failed", logging.ERROR, cause=str(error))
            elif not self.is_failing:
                log.exception("judging failed")
            self.is_failing = True
        self._stepped_at = time.monotonic()
        return done
