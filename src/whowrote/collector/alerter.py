"""Sends new findings and high suspects to the webhook, each at least once.

Its cursor is in the ledger, and moves only after a post is taken. So a restart misses nothing.
Collectors that share a ledger take a short lease before they post, so that one of them sends it.
"""

import logging
import time
from collections import Counter

import msgspec
from msgspec.structs import replace

from whowrote.collector.alerts import body_of
from whowrote.collector.logs import report
from whowrote.collector.watcher import Watcher
from whowrote.collector.webhook import DeliveryError, Webhook
from whowrote.errors import WhowroteError
from whowrote.evidence.ids import derive
from whowrote.ledger.database import Session, read_meta, write_meta
from whowrote.queries.api import Ledger
from whowrote.queries.guard.suspects import newly_high
from whowrote.queries.new_findings import new_findings

#: Slack takes one post a second.
POLL_SECONDS, LONGEST_PAUSE = 1.0, 30.0
REST_PER_SECOND = 10  # seconds of rest per second of querying, to spare a busy ledger
LEASE_SECONDS = 20.0  # longer than a post can take
FINDINGS_IN_A_POST, SUSPECTS_IN_A_POST = 500, 10


class _AlertPosition(msgspec.Struct):
    findings: str | None = None
    suspects: int = 0
    leased_until: float = 0.0


class Alerter(Watcher):
    def __init__(self, ledger: Ledger, webhook: Webhook, pages: str) -> None:
        super().__init__()
        self._ledger, self._webhook, self._pages = ledger, webhook, pages
        self._name = f"webhook_{derive(webhook.url)}"  # another webhook starts from the beginning
        self._failing_since: float | None = None
        self.posts = Counter[str]()  # by outcome

    @property
    def failing_for(self) -> float:
        since = self._failing_since
        return 0.0 if since is None else time.monotonic() - since

    def _watch(self) -> None:
        pause = POLL_SECONDS
        while not self._stopped.wait(min(pause, LONGEST_PAUSE)):
            try:
                pause = max(POLL_SECONDS, REST_PER_SECOND * self._send_news())
            except Exception as error:  # the cursor keeps its place, whatever went wrong
                self._fail(error)
                pause = max(POLL_SECONDS, self.failing_for / 2)
                continue
            if self._failing_since is not None:
                report("alerting recovered")
                self._failing_since = None

    def _fail(self, error: Exception) -> None:
        if self._failing_since is None and not self._stopped.is_set():
            self._failing_since = time.monotonic()
            is_ours = isinstance(error, DeliveryError | WhowroteError)
            report(
                "alerting failed", logging.ERROR, cause=str(error) if is_ours else repr(type(error))
            )

    def _send_news(self) -> float:
        """Post one alert if there are new findings or suspects.

        Return how many seconds the search for them took.
        """
        began = time.monotonic()
        with self._ledger.snapshot(new_findings) as snapshot:
            before = self._load(snapshot.session)
            news = new_findings(snapshot, before.findings, FINDINGS_IN_A_POST)
            suspects, position = newly_high(snapshot, before.suspects, SUSPECTS_IN_A_POST)
        seconds, after = time.monotonic() - began, _AlertPosition(news.cursor, position)
        if not (news.findings or suspects):
            if position != before.suspects:
                self._swap(before, after)
        elif before.leased_until < time.time():
            self._post(body_of(news.findings, suspects, self._pages), before, after)
        return seconds

    def _post(self, body: bytes, before: _AlertPosition, after: _AlertPosition) -> None:
        leased = replace(before, leased_until=time.time() + LEASE_SECONDS)
        if not self._swap(before, leased):
            return
        try:
            self._webhook.post(body)
        except DeliveryError:
            self.posts["failed"] += 1
            self._swap(leased, before)
            raise
        self.posts["delivered"] += 1
        self._swap(leased, after)

    def _load(self, session: Session) -> _AlertPosition:
        return msgspec.json.decode(read_meta(session, self._name) or "{}", type=_AlertPosition)

    def _swap(self, old: _AlertPosition, new: _AlertPosition) -> bool:
        """Save a cursor, unless another collector has changed it."""
        with self._ledger.database.write() as session:
            if self._load(session) != old:
                return False
            write_meta(session, self._name, msgspec.json.encode(new).decode())
        return True
