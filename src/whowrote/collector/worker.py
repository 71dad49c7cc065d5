"""A second process that does the collector's judging, so that judging has a core of its own.

It answers one request at a time on its standard input, a socket, and exits when that closes. All
its work is in transactions, so it can be killed at any moment.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from functools import cached_property
from multiprocessing.connection import Connection, Pipe
from typing import Any, NamedTuple

from whowrote.errors import LedgerError, WhowroteError
from whowrote.ledger.database import Database, TransientError, deadline, seconds_left
from whowrote.ledger.intake import backlog
from whowrote.ledger.judging.settle import Background, settle
from whowrote.ledger.opening import connect
from whowrote.ledger.sqlite.session import bind_quickly
from whowrote.settings import Settings

CACHE_MIB = 16  # enough for the newest segment, and the upper levels of the other indexes


class _Child(NamedTuple):
    child: "subprocess.Popen[bytes]"
    channel: Connection


class Worker:
    """The collector's handle on the worker process.

    It starts the process when needed, and again after a crash.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: _Child | None = None
        self._queue, self._lock = threading.Lock(), threading.Lock()
        self._is_closed = False

    def step(self) -> tuple[int, int]:
        """Judge some evidence. Return how many events were judged, and how many are left."""
        judged, left = self._call("step")
        return judged, left

    def index_text(self) -> bool:
        return bool(self._call("index_text"))

    def rank(self) -> bool:
        """Rank one share of the judged traces, and say whether more are waiting."""
        return bool(self._call("rank"))

    def settle(self) -> None:
        self._call("settle")

    def close(self) -> None:
        self._is_closed = True
        if (process := self._process) is not None:
            process.child.kill()
        with self._lock:
            self._reap()

    def _call(self, job: str) -> Any:
        _acquire(self._queue)  # or the thread that steps would take the lock again at once
        try:
            _acquire(self._lock)
        finally:
            self._queue.release()
        try:
            result = self._exchange(job)
        except (OSError, EOFError) as error:
            status = self._reap()
            cause = error if status is None else f"exit status {status}"
            raise TransientError(
                f"The process that judges evidence stopped: {cause}. It restarts by itself, so try "
                "again."
            ) from error
        finally:
            self._lock.release()
        if isinstance(result, Exception):
            raise result
        return result

    def _exchange(self, job: str) -> Any:
        if self._is_closed:
            raise LedgerError("The collector is stopping.")
        if self._process is None or self._process.child.poll() is not None:
            self._reap()
            self._process = _start()
            self._process.channel.send(self._settings)
        self._process.channel.send((job, deadline.get()))
        return self._process.channel.recv()

    def _reap(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        process.child.kill()
        process.channel.close()
        return process.child.wait()


def _acquire(lock: threading.Lock) -> None:
    while not lock.acquire(timeout=seconds_left(1)):
        pass


def _start() -> _Child:
    """Start the worker process with SIGINT and SIGTERM blocked.

    Those signals reach the whole process group, and the worker must keep running while the
    collector drains.
    """
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # as a zipapp changes it
    ours, theirs = Pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
    try:
        return _Child(subprocess.Popen(command, stdin=theirs.fileno(), env=environment), ours)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()


class _WorkerJobs:
    """The jobs that the worker process runs for the collector."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def _database(self) -> Database:
        return connect(self._settings.ledger_url, create=False, cache_mib=CACHE_MIB)

    @cached_property
    def _background(self) -> Background:
        return Background(self._database, self._settings)

    def step(self) -> tuple[int, int]:
        return self._background.step(), backlog(self._database)

    def index_text(self) -> bool:
        return self._database.index_text()

    def rank(self) -> bool:
        from whowrote.queries.guard.ranking import rank_share  # judging alone needs no query

        return not rank_share(self._database, self._settings, is_frugal=True).is_last

    def settle(self) -> None:
        settle(self._database, self._settings)

    def run(self, job: str) -> object:
        try:
            return getattr(self, job)()
        except WhowroteError as error:
            return error
        except Exception:
            return RuntimeError(traceback.format_exc())


def _work() -> None:
    gc.freeze()  # what is loaded by now lives for ever, and need not be searched for cycles
    gc.set_threshold(50_000)  # a chunk makes many objects, and frees them all by itself
    bind_quickly()
    with suppress(EOFError, ConnectionError), Connection(os.dup(sys.stdin.fileno())) as channel:
        jobs = _WorkerJobs(channel.recv())
        while True:
            job, limit = channel.recv()
            deadline.set(limit)
            channel.send(jobs.run(job))


if __name__ == "__main__":
    _work()
