import gzip
import json
import re
import socket

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_exporter
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_exporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.support.collector import eventually
from tests.support.spans import as_json, log, operation, records, request, span

PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json; charset=utf-8"}


def turn_of(ledger, item):
    [turn] = ledger.show(item.trace_id.hex()).turns
    return turn


@pytest.mark.parametrize("transport", ["http", "http-gzip", "grpc"])
def test_the_stock_exporters_work_unchanged(collector, stored, transport, monkeypatch):
    url = collector.grpc_url if transport == "grpc" else collector.url
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
    if transport != "http":
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    exporter = (grpc_exporter if transport == "grpc" else http_exporter).OTLPSpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("agent")
    counted = {"mutation_emitted_count": 1, "user.id": "4417"}
    with tracer.start_as_current_span("turn", attributes=counted) as root:
        write = {"gen_ai.operation.name": "create_memory", **records(a=f"sent by {transport}.")}
        tracer.start_span("create_memory", attributes=write).end()
    provider.shutdown()
    [match] = stored.blame(f"sent by {transport}.").matches
    assert (match.trace_id, match.user) == (f"{root.get_span_context().trace_id:032x}", "4417")
    assert stored.show(match.turn).turns[0].status == "complete"


def test_a_resend_in_any_encoding_is_harmless_and_a_changed_one_is_a_conflict(collector, stored):
    root = span({"mutation_emitted_count": 1})
    message = request(root, operation("create_memory", records(a="tea"), parent=root))
    assert collector.export(message)[::2] == (200, b"")
    reply = collector.request(
        "POST",
        "/v1/traces",
        gzip.compress(as_json(message)),
        headers={**JSON, "Content-Encoding": "gzip"},
    )
    assert (reply.status, reply.body) == (200, b"{}")
    assert reply.headers["Content-Type"] == "application/json"
    turn = turn_of(stored, root)
    assert (turn.status, turn.spans, len(turn.writes)) == ("complete", 2, 1)

    root.name = "rewritten"
    assert collector.export(request(root)).status == 200
    assert turn_of(stored, root).status == "quarantined"
    assert "conflict" in {f.rule for f in stored.audit().findings if f.turn == turn.turn}


def test_a_rejected_span_is_reported_and_its_batch_is_stored(collector, stored):
    good = span()
    message = request(good, span(trace_id=b"short"))
    reply = collector.export(message)
    partial = ExportTraceServiceResponse.FromString(reply.body).partial_success
    assert (reply.status, partial.rejected_spans) == (200, 1)
    assert "trace id is not 16 bytes" in partial.error_message
    assert turn_of(stored, good).spans == 1
    reply = collector.request("POST", "/v1/traces", as_json(message), headers=JSON)
    assert json.loads(reply.body)["partialSuccess"]["rejectedSpans"] == "1"


def test_ordinary_logs_get_a_warning_that_they_are_not_stored(collector):
    reply = collector.request("POST", "/v1/logs", as_json(request(log("click"))), headers=JSON)
    assert reply.status == 200
    assert json.loads(reply.body) == {
        "partialSuccess": {
            "errorMessage": "1 log record(s) are not evidence or verdicts: not stored."
        }
    }


@pytest.mark.parametrize(("body", "headers"), [(b"", PROTOBUF), (b"{}", JSON), (b"", JSON)])
def test_an_empty_request_succeeds(collector, body, headers):
    assert collector.request("POST", "/v1/traces", body, headers=headers).status == 200


@pytest.mark.parametrize(
    ("method", "path", "body", "headers", "status", "cause"),
    [
        ("POST", "/v1/traces", b"\x0a\x7f", PROTOBUF, 400, "cut short"),
        ("POST", "/v1/traces", b"{", JSON, 400, "not OTLP JSON"),
        ("POST", "/v1/logs", b"x", {**PROTOBUF, "Content-Encoding": "gzip"}, 400, "gzip"),
        ("POST", "/v1/metrics", b"", PROTOBUF, 404, "not metrics"),
        ("GET", "/v1/traces", None, {}, 405, "POST"),
        ("POST", "/v1/traces", b"", {"Content-Type": "text/plain"}, 415, "Content-Type"),
        ("POST", "/v1/traces", b"", {**JSON, "Content-Encoding": "br"}, 415, "Content-Encoding"),
        ("POST", "/v1/traces", b"", {**PROTOBUF, "Host": "evil.example"}, 421, "--allow-host"),
        ("POST", "/v1/traces", None, {**PROTOBUF, "Content-Length": str(1 << 40)}, 413, "64 MiB"),
    ],
)
def test_a_refusal_is_a_status_in_the_requests_own_type(
    collector, method, path, body, headers, status, cause
):
    reply = collector.request(method, path, body, headers=headers)
    is_json = "json" in headers.get("Content-Type", "")
    message = (
        json.loads(reply.body)["message"] if is_json else Status.FromString(reply.body).message
    )
    assert reply.status == status and cause in message


def test_the_size_limit_holds_for_chunked_and_compressed_bodies(collector):
    chunks = (bytes(1 << 20) for _ in range(65))
    assert collector.request("POST", "/v1/traces", chunks, headers=PROTOBUF).status == 413
    bomb = gzip.compress(bytes(8 << 20), 1) * 500
    headers = {**PROTOBUF, "Content-Encoding": "gzip"}
    assert collector.request("POST", "/v1/traces", bomb, headers=headers).status == 413


def test_a_full_queue_pushes_back_until_there_is_room(collector):
    def post():
        return collector.export(request(span(name="x" * (9 << 20))))

    def queued():
        return float(re.search(rb"\nwhowrote_queue_bytes (.*)", collector.get("/metrics").body)[1])

    with socket.create_connection(("127.0.0.1", collector.port)) as stalled:
        stalled.sendall(
            b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n"
            b"Content-Type: application/x-protobuf\r\n\r\n%b" % (64 << 20, bytes((64 << 20) - 1))
        )
        eventually(lambda: queued() > 64 << 20)
        reply = post()
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    eventually(lambda: not queued())
    assert post().status == 200
