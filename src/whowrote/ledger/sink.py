"""The sink for a process that keeps its own ledger, with no collector between."""

import threading
from collections.abc import Sequence

from whowrote.evidence.encoding import decode_event
from whowrote.evidence.suspensions import SuspensionList
from whowrote.ledger.database import Database
from whowrote.ledger.guard.suspensions import list_unless
from whowrote.ledger.intake import append, pack
from whowrote.ledger.judging.settle import Background
from whowrote.ledger.opening import connect
from whowrote.settings import Settings


class LedgerSink:
    def __init__(self, settings: Settings, database: Database | None = None) -> None:
        self._settings, self._database = settings, database
        self._lock = threading.Lock()
        self._background: Background | None = None
        self._has_work = False

    def _opened(self) -> Database:
        with self._lock:
            if self._database is None:  # not before: a process with no evidence creates nothing
                self._database = connect(self._settings.ledger_url)
            self._background = self._background or Background(
                self._database, self._settings, in_agent=True
            )
            return self._database

    def deliver(self, bodies: Sequence[bytes]) -> None:
        append(self._opened(), [pack(map(decode_event, bodies))])
        self._has_work = True

    def suspensions(self, version: str) -> SuspensionList | None:
        return list_unless(self._opened(), version)

    def idle(self) -> None:
        """Judge a little of the waiting evidence now, so that the first query has less to judge."""
        if self._has_work and self._background and self._database:
            has_more = self._background.is_resting or self._background.step() > 0
            self._has_work = has_more or self._database.index_text()

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
