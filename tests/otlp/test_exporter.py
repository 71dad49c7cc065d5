"""The SDK's sink, against servers that are not a healthy collector."""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest import mock

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)

from whowrote.errors import RefusedError, UsageError
from whowrote.otlp.exporter import CollectorSink, UnavailableError

OTLP = {"Content-Type": "application/x-protobuf"}
OK = (200, OTLP, b"")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        [group] = ExportLogsServiceRequest.FromString(body).resource_logs
        bodies = [record.body.string_value.encode() for record in group.scope_logs[0].log_records]
        self.server.calls.append((self.path, self.headers["Authorization"]))
        status, headers, reply = self.server.answer(bodies)
        self.send_response(status)
        for name, value in {"Content-Length": len(reply), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)
        self.close_connection = True  # unannounced, as when a connection goes idle

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.sink = CollectorSink(f"{server.url}/otlp/", "secret")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.sink.close()
        server.shutdown()


def test_it_sends_its_token_and_reconnects_after_an_idle_close(server):
    server.answer = lambda bodies: OK
    server.sink.deliver([b"{}"])
    server.sink.deliver([b"{}"])
    assert server.calls == [("/otlp/v1/logs", "Bearer secret")] * 2


def test_a_batch_is_split_until_it_fits_and_only_the_oversized_event_is_refused(server):
    stored = []

    def answer(bodies):
        if sum(map(len, bodies)) > 10:
            return 413, {}, b""
        stored.extend(bodies)
        return OK

    server.answer = answer
    small = [b"%03d" % number for number in range(9)]
    with pytest.raises(RefusedError, match="413"):
        server.sink.deliver([b"x" * 11, *small])
    assert stored == small


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        ((307, {"Location": "/elsewhere", **OTLP}, b""), "no acknowledgement"),
        ((200, {"Content-Type": "text/html"}, b"<p>Sign in"), "no acknowledgement"),
        ((200, OTLP, b"\xff"), "no acknowledgement"),
        ((200, {**OTLP, "Content-Length": 9}, b""), "out of reach"),
        ((400, {"Content-Type": "text/html"}, b"plain HTTP sent to an HTTPS port"), "400"),
        ((401, OTLP, b""), "WHOWROTE_TOKEN"),
        ((404, {}, b""), "WHOWROTE_ENDPOINT"),
        ((500, {}, b""), "500"),
    ],
)
def test_anything_but_an_acknowledgement_or_a_final_refusal_is_retried(server, answer, advice):
    server.answer = lambda bodies: answer
    with pytest.raises(UnavailableError, match=advice):
        server.sink.deliver([b"{}"])
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("99999", 60), ("Fri, 01 Jan 2100 00:00:00 GMT", 60), ("?", 0)],
)
def test_retry_after_is_honoured_within_reason(server, header, seconds):
    server.answer = lambda bodies: (503, {"Retry-After": header}, b"")
    with pytest.raises(UnavailableError) as caught:
        server.sink.deliver([b"{}"])
    assert caught.value.retry_after == seconds


def test_a_reset_while_connecting_is_named_and_retried(server):
    with (
        mock.patch("socket.socket.connect", side_effect=ConnectionResetError("reset by peer")),
        pytest.raises(UnavailableError, match="out of reach: reset by peer"),
    ):
        server.sink.deliver([b"{}"])


def test_bad_data_and_rejected_records_are_refusals_and_a_warning_is_not(server):
    def partial(count):
        success = {"rejected_log_records": count, "error_message": "why"}
        return 200, OTLP, ExportLogsServiceResponse(partial_success=success).SerializeToString()

    for answer in partial(300), (400, OTLP, Status(code=3, message="why").SerializeToString()):
        server.answer = lambda bodies, answer=answer: answer
        with pytest.raises(RefusedError, match="why"):
            server.sink.deliver([b"{}"])
    server.answer = lambda bodies: partial(0)
    server.sink.deliver([b"{}"])


@pytest.mark.parametrize("url", ["localhost:4318", "http://", "http://h:x", "http://u:secret@h"])
def test_a_bad_endpoint_is_named_at_once_without_quoting_it(url):
    with pytest.raises(UsageError, match="WHOWROTE_ENDPOINT") as caught:
        CollectorSink(url)
    assert "secret" not in str(caught.value)


def test_an_agent_does_not_load_protobuf():
    code = "import sys, whowrote.otlp.exporter; sys.exit('google.protobuf' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
