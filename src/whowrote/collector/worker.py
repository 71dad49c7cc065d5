"""A second process that does the collector's judging, so that it has a core of its own.

It answers one pickled request at a time, and ends when its standard input does. All that it does is
in transactions, so it can be killed at any moment.
"""

import gc
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from functools import cached_property
from typing import IO, Any, NamedTuple, cast

from whowrote.errors import LedgerError, WhowroteError
from whowrote.ledger.database import Database, connect, deadline, seconds_left
from whowrote.ledger.intake import backlog
from whowrote.ledger.settle import Background, settle
from whowrote.settings import Settings

CACHE_MIB = 36  # about what a whole transaction changes


class Progress(NamedTuple):
    judged: int
    backlog: int


class Worker:
    """The collector's end. It starts the process when it is needed, and again if it has died."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: subprocess.Popen[bytes] | None = None
        self._queue, self._lock = threading.Lock(), threading.Lock()
        self._is_closed = False

    def step(self) -> Progress:
        return Progress(*self._call("step"))

    def index_text(self) -> bool:
        return bool(self._call("index_text"))

    def settle(self) -> None:
        self._call("settle")

    def close(self) -> None:
        self._is_closed = True
        if (process := self._process) is not None:
            process.kill()
        with self._lock:
            self._reap()

    def _call(self, job: str) -> Any:
        with self._queue:  # or the thread that steps would take the lock again at once
            while not self._lock.acquire(timeout=seconds_left(1)):
                pass
        try:
            result = self._exchange(job)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self._reap()
            raise LedgerError(f"The process that judges evidence stopped: {error}.") from error
        finally:
            self._lock.release()
        if isinstance(result, Exception):
            raise result
        return result

    def _exchange(self, job: str) -> Any:
        if self._is_closed:
            raise LedgerError("The collector is stopping.")
        if self._process is None or self._process.poll() is not None:
            self._reap()
            command = [sys.executable, "-P", "-m", __name__]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            _send(self._settings, cast(IO[bytes], self._process.stdin))
        _send((job, deadline.get()), cast(IO[bytes], self._process.stdin))
        return pickle.load(cast(IO[bytes], self._process.stdout))

    def _reap(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(BrokenPipeError), process:
                process.kill()


class _Jobs:
    """The process's end."""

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

    def settle(self) -> None:
        settle(self._database, self._settings)

    def run(self, job: str) -> object:
        try:
            return getattr(self, job)()
        except WhowroteError as error:
            return error
        except Exception:
            return RuntimeError(traceback.format_exc())


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _work() -> None:
    for number in signal.SIGINT, signal.SIGTERM:  # they reach the whole group, which must drain
        signal.signal(number, signal.SIG_IGN)
    gc.freeze()  # what is loaded by now lives for ever, and need not be searched for cycles
    gc.set_threshold(50_000)  # a chunk makes many objects, and frees them all by itself
    with suppress(EOFError, BrokenPipeError):
        jobs = _Jobs(pickle.load(sys.stdin.buffer))
        while True:
            job, limit = pickle.load(sys.stdin.buffer)
            deadline.set(limit)
            _send(jobs.run(job), sys.stdout.buffer)


if __name__ == "__main__":
    _work()
