"""A service under real servers, each of which is stopped as a container is: by SIGTERM."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from websockets.sync.client import connect

import whowrote
from whowrote.testing import assert_clean

ROOT = Path(__file__).parents[2]
APP = "tests.support.service:app"
#: An embedded uvicorn takes SIGTERM over first, and only then imports the application.
EMBEDDED = (
    f"import sys, uvicorn; uvicorn.Server(uvicorn.Config({APP!r}, fd=int(sys.argv[1]))).run()"
)
GUNICORN = ["-m", "gunicorn", APP, "-k", "uvicorn.workers.UvicornWorker", "--bind", "fd://{}"]
SERVERS = {
    "uvicorn": ["-m", "uvicorn", APP, "--fd", "{}"],
    "embedded uvicorn": ["-c", EMBEDDED, "{}"],
    "gunicorn": [*GUNICORN, "--no-control-socket"],
    "gunicorn --preload": [*GUNICORN, "--no-control-socket", "--preload"],
}


@contextmanager
def serving(arguments, **environment):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, *(part.format(listener.fileno()) for part in arguments)]
        options = {"cwd": ROOT, "env": os.environ | environment, "pass_fds": [listener.fileno()]}
        with subprocess.Popen(command, **options) as server:
            try:
                yield f"127.0.0.1:{listener.getsockname()[1]}"
            finally:
                server.terminate()
    assert server.returncode in (0, -signal.SIGTERM)


def exercise(address):
    with httpx.Client(base_url=f"http://{address}", timeout=120, trust_env=False) as client:
        replies = [client.get("/health"), client.post("/seed", params={"text": "Within 30 days"})]
        for user, text in ("ann", "I like tea"), ("bob", "I like figs"), ("ann", "And cake"):
            replies.append(client.post("/chat", params={"user": user, "text": text}))
    with connect(f"ws://{address}/socket", proxy=None) as connection:
        for text in "one", "two":
            connection.send(text)
            assert connection.recv(60) == "stored"
    return [(reply.status_code, reply.text) for reply in replies]


@pytest.fixture(scope="module")
def unwatched():
    with serving(SERVERS["uvicorn"], WATCH="no") as address:
        return exercise(address)


@pytest.mark.parametrize("server", SERVERS)
def test_only_watch_is_added_and_sigterm_loses_nothing(unwatched, server, tmp_path):
    pod, kept = tmp_path / "pod", str(tmp_path / "ledger.db")
    with serving(SERVERS[server], WHOWROTE_HOME=str(pod), WHOWROTE_LEDGER=kept) as address:
        assert exercise(address) == unwatched
    assert not list(pod.glob("journal/*"))  # a journal is removed once its final count is shipped
    shutil.rmtree(pod)

    with whowrote.open(ledger=kept) as ledger:
        written = ledger.log().revisions
        assert len(written) == 12
        users = [each.user for each in written if each.namespace.startswith("memories")]
        assert users == ["ann", "bob", "ann"]
        assert len({each.turn for each in written if each.namespace == "socket"}) == 2
        assert_clean(ledger)
