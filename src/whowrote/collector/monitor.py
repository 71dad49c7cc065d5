"""Watches the ledger for the collector: logs each new finding, and keeps counts for the metrics."""

import logging
import threading
import time
from typing import NamedTuple

import msgspec

from whowrote.collector.logs import report
from whowrote.collector.watcher import Watcher
from whowrote.errors import LedgerError
from whowrote.ledger.database import read_meta, write_meta
from whowrote.ledger.guard import suspensions, unranked
from whowrote.queries.api import Ledger
from whowrote.queries.guard.suspects import count_high
from whowrote.queries.results import Audit, Overview
from whowrote.queries.snapshot import Snapshot

POLL_SECONDS = 1.0
REST_PER_SECOND = 30  # after a query, so that a large ledger is asked less often
LISTED_PER_RULE = 1000
_LOGGED = "logged_findings"


class _Logged(msgspec.Struct):
    """The findings logged so far.

    The ledger keeps this, so no restart or other collector repeats them.
    """

    newest: list[str] = []
    counts: dict[str, int] = {}


class Guarded(NamedTuple):
    high: int  # suspects that nobody has dismissed or suspended
    suspended: int
    unranked: int


class Monitor(Watcher):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self._database, self._ledger = ledger.database, ledger
        ledger.most_ranked = 0  # it leaves ranking to the worker
        self._counting = threading.Lock()
        self._overview: Overview | None = None
        self._stale_at = 0.0
        # Kept here if it cannot be saved, so a full disk repeats nothing.
        self._unsaved: _Logged | None = None
        self.audit: Audit | None = None  # the latest, without its findings
        self.guarded: Guarded | None = None

    def overview(self) -> Overview | None:
        """Return recent counts, or None if the ledger cannot be read."""
        with self._counting:
            if (began := time.monotonic()) >= self._stale_at:
                try:
                    self._overview = self._ledger.overview()
                except LedgerError:
                    self._overview = None
                self._stale_at = time.monotonic() + _rest(began)
            return self._overview

    def _watch(self) -> None:
        pause, is_failing = POLL_SECONDS, False
        while not self._stopped.wait(pause):
            began = time.monotonic()
            try:
                audit = self._ledger.audit(limit=LISTED_PER_RULE)
                self.guarded = self._count_guarded()
                self.audit = msgspec.structs.replace(audit, findings=[])
                self._log_news(audit)
                is_failing = False
            except Exception as error:  # the watcher must outlive whatever it meets
                if not (is_failing or self._stopped.is_set()):
                    report("audit failed", logging.ERROR, cause=str(error))
                is_failing = True
            pause = max(POLL_SECONDS, _rest(began))

    def _count_guarded(self) -> Guarded:
        with self._database.read() as session:
            high = count_high(Snapshot(session, self._ledger.settings, {}))
            return Guarded(high, suspensions.count_standing(session), unranked.count(session))

    def _log_news(self, audit: Audit) -> None:
        with self._database.read() as session:
            saved = msgspec.json.decode(read_meta(session, _LOGGED) or "{}", type=_Logged)
        before = self._unsaved or saved
        now = _Logged([finding.finding for finding in audit.findings], audit.rules)
        if now == before == saved:
            return
        known = set(before.newest)
        unlisted = {rule: n - before.counts.get(rule, 0) for rule, n in audit.rules.items()}
        for finding in audit.findings:
            if finding.finding not in known:
                unlisted[finding.rule] -= 1
                names = "finding", "rule", "trace_id", "turn", "tenant", "message", "fix"
                report("finding", logging.WARNING, **{n: getattr(finding, n) for n in names})
        for rule, count in unlisted.items():
            if count > 0:
                report("more findings", logging.WARNING, rule=rule, count=count)
        self._unsaved = now
        with self._database.write(exclusive=False) as session:
            write_meta(session, _LOGGED, msgspec.json.encode(now).decode())
        self._unsaved = None


def _rest(began: float) -> float:
    return min(REST_PER_SECOND * (time.monotonic() - began), 300.0)
