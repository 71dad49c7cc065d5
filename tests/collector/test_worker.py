import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.collector import eventually
from whowrote.collector.worker import Worker
from whowrote.errors import DeadlineError, LedgerError
from whowrote.ledger.database import deadline
from whowrote.ledger.opening import connect
from whowrote.queries.api import Ledger
from whowrote.settings import Settings


@pytest.fixture
def database(tmp_path):
    with closing(connect(str(tmp_path / "ledger.db"))) as database:
        yield database


@pytest.fixture
def worker(database):
    with closing(Worker(Settings(ledger=database.name))) as worker:
        yield worker


def test_a_query_outlives_the_worker_that_it_was_waiting_for(database, worker):
    ledger = Ledger(database, Settings(), settle_elsewhere=worker.settle)
    with ThreadPoolExecutor() as pool:
        with database.write():
            audit = pool.submit(ledger.audit)
            os.kill(eventually(lambda: worker._process).child.pid, signal.SIGKILL)
        assert audit.result().account.stored == 0


def test_a_query_keeps_its_deadline_behind_callers_that_have_none(database, worker):
    def query():
        deadline.set(time.monotonic() + 0.1)
        worker.settle()

    with ThreadPoolExecutor(3) as pool, database.write():
        pool.submit(worker.settle), pool.submit(worker.settle)
        eventually(lambda: worker._process and worker._queue.locked())
        assert isinstance(pool.submit(query).exception(5), DeadlineError)


def test_a_worker_that_cannot_start_says_why(worker, monkeypatch):
    monkeypatch.setattr("sys.executable", "/no/python")
    with pytest.raises(LedgerError, match=r"judges evidence .*/no/python"):
        worker.step()
