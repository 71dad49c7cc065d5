"""`HTTPS_PROXY` and `NO_PROXY`, against a proxy on loopback that refuses every tunnel."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import whowrote
from whowrote.otlp.exporter import CollectorSink


class Refusing(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.asked.append((self.path, self.headers["Proxy-Authorization"]))
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture
def asked(monkeypatch):
    for name in "no_proxy", "NO_PROXY", "https_proxy":
        monkeypatch.delenv(name, raising=False)
    with HTTPServer(("127.0.0.1", 0), Refusing) as proxy:
        proxy.asked = []
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@127.0.0.1:{proxy.server_port}")
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        yield proxy.asked
        proxy.shutdown()


@pytest.fixture
def address():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{closed.getsockname()[1]}"


def ship(endpoint):
    CollectorSink(endpoint).deliver([])


def ask(endpoint):
    whowrote.open(endpoint=endpoint).audit()


@pytest.mark.parametrize("call", [ship, ask])
def test_only_an_https_collector_that_is_not_exempt_is_reached_by_the_proxy(
    asked, address, monkeypatch, call
):
    for scheme, exempt in ("https", ""), ("https", "127.0.0.1"), ("http", ""):
        monkeypatch.setenv("NO_PROXY", exempt)
        with pytest.raises(whowrote.LedgerError, match="out of reach"):
            call(f"{scheme}://{address}")

    assert asked == [(address, "Basic bWU6cEBzcw==")]


def test_a_proxy_that_cannot_be_used_is_named(asked, address, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://me:secret@127.0.0.1")
    with pytest.raises(whowrote.UsageError, match="HTTPS_PROXY must be an http URL"):
        ship(f"https://{address}")
