"""Stores requests in groups, and answers each only once its group is durable.

One thread decodes and commits in turn. In one interpreter more threads would only fight for its
lock, and one thread holds one request's items at most.
"""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import AsyncIterable
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from queue import Empty, SimpleQueue
from typing import NamedTuple

from whowrote.collector.logs import log, report
from whowrote.collector.replies import Refusal, unavailable
from whowrote.collector.settler import Settler
from whowrote.collector.worker import Worker
from whowrote.errors import LedgerError
from whowrote.ledger.database import Database, Parcel
from whowrote.ledger.intake import append, pack, unspool
from whowrote.otlp.requests import MAX_BODY_BYTES, TOO_LARGE, Request
from whowrote.otlp.translate import Item, Tally, Translator
from whowrote.otlp.wire import BATCH_BYTES, BATCH_ITEMS, MalformedError, TooLargeError
from whowrote.settings import Settings

QUEUE_BYTES = MAX_BODY_BYTES + (8 << 20)
REQUEST_OVERHEAD_BYTES = 16 << 10
GROUP_SECONDS = 0.05
UPLOAD_SECONDS = 60.0
PROBE_SECONDS = 5.0


class _QueuedRequest(NamedTuple):
    request: Request
    outcome: "Future[Tally]"


def too_large(cause: object = TOO_LARGE) -> Refusal:
    return Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"The request was refused: {cause}.")


class Ingest:
    def __init__(self, database: Database, settings: Settings) -> None:
        self.database = database
        self._translate = Translator(settings.digest_key)
        self._jobs: SimpleQueue[_QueuedRequest | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="whowrote-ingest", daemon=True)
        self._failed_at: float | None = None
        self._is_stopping = False
        self.worker = Worker(settings)
        self.settler = Settler(self.worker)
        self.queued_bytes = 0
        self.items: Counter[tuple[str, str]] = Counter()  # by signal and outcome
        self.requests: Counter[int] = Counter()  # by HTTP status, or its like for gRPC

    def start(self) -> None:
        self.settler.start()
        self._thread.start()

    def stop(self) -> None:
        """Store what is queued, and return."""
        self._is_stopping = True
        self._jobs.put(None)
        self._thread.join()
        self.settler.stop()
        with suppress(LedgerError):  # spooled evidence is safe where it is
            unspool(self.database)

    @property
    def obstacle(self) -> str | None:
        """The reason why the collector is refusing requests, or None if it accepts them."""
        if self._is_stopping or not self._thread.is_alive():
            return "The collector is stopping."
        if self.settler.is_swamped:
            return "Too much evidence is waiting to be judged."
        return None

    @property
    def storage_has_failed(self) -> bool:
        """Whether storing failed recently.

        This expires, because a load balancer would send no request that could show a recovery.
        """
        return self._failed_at is not None and time.monotonic() - self._failed_at < PROBE_SECONDS

    async def accept(self, request: Request, chunks: AsyncIterable[bytes]) -> Tally:
        """Read a request's body and store it, or raise `Refusal`. Call it on the event loop."""
        held = 0
        parts: list[bytes] = []

        def hold(size: int) -> None:
            nonlocal held
            if held + size > MAX_BODY_BYTES + REQUEST_OVERHEAD_BYTES:
                raise too_large()
            if self.queued_bytes + size > QUEUE_BYTES:
                raise unavailable("The collector's queue is full.")
            held += size
            self.queued_bytes += size

        try:
            if obstacle := self.obstacle:
                raise unavailable(obstacle)
            hold(REQUEST_OVERHEAD_BYTES)
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in chunks:
                    hold(len(chunk))
                    parts.append(chunk)
            outcome: Future[Tally] = Future()
            self._jobs.put(_QueuedRequest(request._replace(body=b"".join(parts)), outcome))
            parts.clear()
            return await asyncio.wrap_future(outcome)
        except TimeoutError:
            raise unavailable("The request's body took too long to arrive.") from None
        finally:
            parts.clear()  # a refusal's traceback keeps this frame
            self.queued_bytes -= held

    def _work(self) -> None:
        while not self._is_stopping or not self._jobs.empty():
            if group := self._gather():
                self._commit(group)

    def _gather(self) -> list[tuple[_QueuedRequest, list[Parcel], Tally]]:
        """Decode the waiting requests as one group, stopping after `GROUP_SECONDS`."""
        group = []
        try:
            job = self._jobs.get()
            deadline = time.monotonic() + GROUP_SECONDS
            while job is not None:
                if job.outcome.set_running_or_notify_cancel():
                    try:
                        group.append((job, *self._decode(job.request)))
                    except Exception as error:
                        job.outcome.set_exception(_refusal_for(error))
                job = self._jobs.get_nowait() if time.monotonic() < deadline else None
        except Empty:
            pass
        return group

    def _decode(self, request: Request) -> tuple[list[Parcel], Tally]:
        parcels, tally, size = [], Tally(), 0
        items: list[Item] = []
        for batch in request.batches():
            items += self._translate(batch, tally)
            if len(items) >= BATCH_ITEMS or (size := size + batch.size) >= BATCH_BYTES:
                parcels.append(pack(items))
                items, size = [], 0
        return [*parcels, pack(items)] if items else parcels, tally

    def _commit(self, group: list[tuple[_QueuedRequest, list[Parcel], Tally]]) -> None:
        parcels = [parcel for _, own, _ in group for parcel in own]
        try:
            append(self.database, parcels, has_judge=True)
        except Exception as error:
            if not self.storage_has_failed:
                report("storage failed", logging.ERROR, cause=str(error))
            self._failed_at = time.monotonic()
            for job, _, _ in group:
                job.outcome.set_exception(unavailable("The ledger cannot be written just now."))
            return
        if parcels and self._failed_at is not None:
            self._failed_at = None
            report("storage recovered")
        for job, _, tally in group:
            self._count(job.request.signal, tally)
            job.outcome.set_result(tally)
        group.clear()
        self.settler.stored(sum(parcel.size for parcel in parcels))

    def _count(self, signal: str, tally: Tally) -> None:
        self.items[signal, "stored"] += tally.spans + tally.logs - tally.rejected - tally.ignored
        self.items[signal, "rejected"] += tally.rejected
        self.items[signal, "ignored"] += tally.ignored
        if tally.rejected:
            report("items rejected", logging.WARNING, signal=signal, count=tally.rejected)


def _refusal_for(error: Exception) -> Refusal:
    if isinstance(error, TooLargeError):
        return too_large(error)
    if isinstance(error, MalformedError):
        return Refusal(HTTPStatus.BAD_REQUEST, f"The request was refused: {error}.")
    # A fault of ours. Senders drop a batch on a 500, and keep it on a 503.
    log.error("decoding failed", exc_info=error)
    return unavailable("The collector failed on this request.")
