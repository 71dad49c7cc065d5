"""Faults that a collector must survive. Tests run them briefly, and a benchmark at length."""

import http.client
import math
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.spans import operation, records, request, span
from whowrote.runtime import open_with
from whowrote.settings import load_settings

TURNS_PER_REQUEST = 32


def batch():
    """Return a request of whole turns, each with one write, and their trace ids."""
    roots = [span({"mutation_emitted_count": 1}) for _ in range(TURNS_PER_REQUEST)]
    traces = [root.trace_id.hex() for root in roots]
    writes = [
        operation("create_memory", records(**{trace: f"value of {trace}"}), parent=root)
        for root, trace in zip(roots, traces, strict=True)
    ]
    return request(*writes, *roots), traces


def ledger_of(collector):
    return open_with(load_settings({}, home=collector.home, ledger=collector.ledger))


class Load:
    """Senders that keep receipts. What was acknowledged is never sent again."""

    def __init__(self, collector, pause=0.0):
        self._collector, self._pause, self._stop = collector, pause, threading.Event()
        self.acknowledged, self.statuses, self.interrupted = [], Counter(), 0
        self.limit = math.inf  # they begin no request once so many are acknowledged

    @contextmanager
    def running(self, senders=3):
        with ThreadPoolExecutor(senders) as pool:
            futures = [pool.submit(self._send) for _ in range(senders)]
            try:
                yield self
            finally:
                self._stop.set()
            for future in futures:
                future.result()

    def _send(self):
        while not self._stop.wait(self._pause):
            if len(self.acknowledged) >= self.limit:
                continue
            message, traces = batch()
            deadline = time.monotonic() + 60
            while not self.try_to_send(message):
                assert time.monotonic() < deadline, "the collector never came back"
                time.sleep(0.05)
            self.acknowledged.append(traces)

    def try_to_send(self, message):
        try:
            status = self._collector.export(message).status
        except ConnectionRefusedError:
            return False
        except (OSError, http.client.HTTPException):
            self.interrupted += 1
            return False
        self.statuses[status] += 1
        return status == 200


def restart_under_load(collector, times, number=signal.SIGKILL):
    """Return the load's receipts, and each exit status."""
    statuses, chance = [], random.Random(0)
    with Load(collector).running() as load:
        for _ in range(times):
            goal, deadline = len(load.acknowledged) + chance.randint(5, 40), time.monotonic() + 60
            while len(load.acknowledged) < goal and time.monotonic() < deadline:
                time.sleep(chance.random() / 50)
            statuses.append(collector.stop(number))
            collector.start()
    return load, statuses


def assert_each_is_there_once(collector, acknowledged):
    turns = sum(map(len, acknowledged))
    with ledger_of(collector) as ledger:
        found = {turn.trace_id: len(turn.writes) for turn in ledger.export()}
        audit = ledger.audit()
    assert turns and found == {trace: 1 for traces in acknowledged for trace in traces}
    assert (audit.account.stored, audit.findings) == (2 * turns, [])
