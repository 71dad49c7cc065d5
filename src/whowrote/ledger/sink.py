"""The sink for a process that keeps its own ledger, with no collector between."""

import threading
from collections.abc import Sequence

from whowrote.evidence.encoding import decode_event
from whowrote.ledger.database import Database, connect
from whowrote.ledger.intake import append, pack
from whowrote.ledger.settle import settle
from whowrote.settings import Settings


class LedgerSink:
    def __init__(self, settings: Settings, database: Database | None = None) -> None:
        self._settings, self._database = settings, database
        self._lock = threading.Lock()
        self._has_work = False

    def deliver(self, bodies: Sequence[bytes]) -> None:
        with self._lock:
            if self._database is None:  # not before: a process with no evidence creates nothing
                self._database = connect(self._settings.ledger_url)
        append(self._database, [pack(map(decode_event, bodies))])
        self._has_work = True

    def idle(self) -> None:
        """Judge a little now, so that the first query does not have to judge it all."""
        if self._has_work and self._database is not None:
            did_settle = settle(self._database, self._settings, chunks=1)
            self._has_work = bool(did_settle) or self._database.index_text()

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
