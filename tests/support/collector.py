"""Runs a real `whowrote serve` process on free loopback ports."""

import http.client
import json
import os
import signal
import subprocess
import sys
import threading
import time
from typing import NamedTuple
from urllib.parse import urlsplit

WHOWROTE = [sys.executable, "-c", "from whowrote.cli import main; main()"]


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def environment(home, **settings):
    """Only these settings, such as `token="…"` for `WHOWROTE_TOKEN`, whatever the caller has."""
    inherited = {name: v for name, v in os.environ.items() if not name.startswith("WHOWROTE_")}
    given = {"home": home, **settings}
    return inherited | {f"WHOWROTE_{name.upper()}": str(v) for name, v in given.items()}


def eventually(condition, seconds=30):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


class Collector:
    """`with Collector(home, "--grpc-port", "0", token="…") as collector:` gives `collector.url`.

    Started again, it takes the same port. `lines` holds its log, parsed.
    """

    def __init__(self, home, *options, **settings):
        self.home, self._options = home, [str(option) for option in options]
        self._environment, self.ledger = environment(home, **settings), settings.get("ledger")
        self.port, self.lines, self.process = 0, [], None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        command = [*WHOWROTE, "serve", "--port", str(self.port), *self._options]
        started = len(self.logged("listening"))
        self.process = subprocess.Popen(
            command, env=self._environment, stderr=subprocess.PIPE, text=True
        )
        self._reader = threading.Thread(target=self._read, args=[self.process], daemon=True)
        self._reader.start()
        try:
            eventually(lambda: self.logged("listening")[started:] or not self._reader.is_alive())
            assert self.logged("listening")[started:], self.lines
        except BaseException:
            self.kill()
            raise
        ready = self.logged("listening")[-1]
        self.url, self.grpc_url = ready["url"], ready.get("grpc_url")
        self.port = urlsplit(self.url).port
        return self

    def _read(self, process):
        with process.stderr as lines:
            for line in lines:
                try:
                    self.lines.append(json.loads(line))
                except ValueError:
                    self.lines.append({"event": "text", "text": line})

    def logged(self, event):
        return [line for line in self.lines if line["event"] == event]

    def stop(self, number=signal.SIGTERM):
        """Return its exit status."""
        self.process.send_signal(number)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()
            self._reader.join(10)

    def kill(self):
        self.stop(signal.SIGKILL)

    def request(self, method, path, body=None, *, token=None, headers=None):
        given = {"Authorization": f"Bearer {token}"} if token else {}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, given | (headers or {}))
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def export(self, message, *, token=None, headers=None):
        """Post an OTLP request, given as a protobuf message."""
        path = "/v1/logs" if hasattr(message, "resource_logs") else "/v1/traces"
        headers = {"Content-Type": "application/x-protobuf", **(headers or {})}
        return self.request("POST", path, message.SerializeToString(), token=token, headers=headers)
