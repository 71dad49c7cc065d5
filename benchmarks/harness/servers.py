"""Starts, loads, weighs and stops a server. whowrote and its peers are all treated alike."""

import http.client
import os
import re
import signal
import socket
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from benchmarks.harness.figures import MIB, require

CONNECTIONS = 2
PATIENCE_SECONDS = 180
#: A server may answer before its workers have started. That is not billed to its first load.
STARTING_SECONDS = 1


def wait_until(condition, what, pause=0.005, patience=PATIENCE_SECONDS):
    deadline = time.monotonic() + patience
    while not condition():
        require(time.monotonic() < deadline, f"Gave up waiting until {what}.")
        time.sleep(pause)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def connect(port):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS))


def exchange(connection, path, body=None, headers=None):
    connection.request("GET" if body is None else "POST", path, body, headers or {})
    response = connection.getresponse()
    return response, response.read()


def family(pid):
    """Return a process's id, and those of its descendants."""
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            parent = int(stat.read_text().rpartition(")")[2].split()[1])
            children.setdefault(parent, []).append(int(stat.parent.name))
    found = [pid]
    for member in found:
        found += children.get(member, [])
    return found


def resident(pid, field="VmRSS"):
    """Return a process's resident MiB; with `VmHWM`, the most that it has been."""
    with suppress(OSError):
        if found := re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) * 1024 / MIB
    return 0.0


def files_in(folder):
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


class Server:
    """A subclass gives `command`, `environment`, and `stored`: how many items can be queried."""

    health_path = "/health"
    ingest_path = "/v1/traces"
    content_type = "application/x-protobuf"
    poll_seconds = 0.05

    def __init__(self, folder):
        self.folder, self.log = folder, folder.with_name(f"{folder.name}.log")
        self.port = self.health_port = self.query_port = free_port()
        self.headers = {"Content-Type": self.content_type}
        self._peaks = {}

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        began = time.perf_counter()
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                self.command(),
                env=os.environ | self.environment(),
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            wait_until(self._is_ready, "the server was ready", 0.01)
        except BaseException:
            self.__exit__()
            raise
        self.seconds_to_ready = time.perf_counter() - began
        time.sleep(STARTING_SECONDS)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # its workers
        self.process.wait()

    def _require_running(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"The server ended:\n{self.log.read_text()[-2000:]}")

    def _is_ready(self):
        self._require_running()
        with suppress(OSError), connect(self.health_port) as connection:
            return exchange(connection, self.health_path)[0].status == 200

    def post(self, connection, body, path=None):
        while True:
            response, reply = exchange(connection, path or self.ingest_path, body, self.headers)
            if response.status not in (429, 503):
                return require(response.status < 300, f"Refused: {response.status} {reply[:300]}")
            time.sleep(0.1)  # sooner than asked, so that the server never waits for work

    def ingest(self, corpus, requests):
        """Return the seconds from the first request until all that was sent can be queried."""
        pending, total = iter(requests), corpus.items_before(requests.stop)

        def send():
            with connect(self.port) as connection:
                for request in pending:
                    self.post(connection, corpus[request])

        def has_all():
            self._require_running()
            return self.stored() >= total

        began = time.perf_counter()
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            for sender in [pool.submit(send) for _ in range(CONNECTIONS)]:
                sender.result()
        wait_until(has_all, f"all {total:,} could be queried", self.poll_seconds)
        seconds = time.perf_counter() - began
        require(self.stored() == total, f"{total:,} were sent, and {self.stored():,} stored.")
        self.peak_memory()
        return seconds

    def peak_memory(self):
        """Return the sum, over its processes, of each one's peak resident MiB."""
        self._peaks |= {pid: resident(pid, "VmHWM") for pid in family(self.process.pid)}
        return sum(self._peaks.values())

    def disk(self):
        """Return the bytes allocated to its data, with any write-ahead log checkpointed."""
        for database in self.folder.glob("*.db"):
            with closing(sqlite3.connect(database, timeout=60)) as connection:
                (is_busy, *_) = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                require(not is_busy, f"{database} could not be checkpointed.")
        return sum(file.lstat().st_blocks * 512 for file in files_in(self.folder))

    def sql(self, database, query):
        uri = f"{(self.folder / database).as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=60)) as connection:
            return connection.execute(query).fetchone()[0]
