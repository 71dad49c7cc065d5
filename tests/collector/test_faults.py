import os
import resource
import signal
import socket
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import whowrote
from tests.support.collector import Collector, eventually
from tests.support.faults import assert_each_is_there_once, batch, ledger_of, restart_under_load
from whowrote.ledger.intake import backlog
from whowrote.ledger.opening import connect


@pytest.fixture
def collector(tmp_path):
    with Collector(tmp_path / "collector") as running:
        yield running


def test_what_was_acknowledged_survives_kill_9_exactly_once(collector):
    load, statuses = restart_under_load(collector, 2)
    assert statuses == [-signal.SIGKILL] * 2
    assert_each_is_there_once(collector, load.acknowledged)


def test_sigterm_finishes_a_request_that_has_begun(collector):
    message, traces = batch()
    body = message.SerializeToString()
    with socket.create_connection(("127.0.0.1", collector.port)) as sender:
        sender.sendall(
            b"POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n"
            b"Content-Type: application/x-protobuf\r\n\r\n%b" % (len(body), body[:-1])
        )
        eventually(lambda: b"whowrote_queue_bytes 0.0" not in collector.get("/metrics").body)
        collector.process.terminate()
        eventually(lambda: not is_listening(collector.port))
        sender.sendall(body[-1:])
        assert sender.recv(1024).startswith(b"HTTP/1.1 200")
    assert collector.process.wait(30) == 0
    assert_each_is_there_once(collector, [traces])


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_failed_append_gives_a_stock_exporter_503_and_its_retry_is_stored_once(collector):
    def repair():
        eventually(lambda: collector.logged("storage failed"))
        obstacle.unlink()

    (obstacle := collector.home / "ledger.db-spool").touch()
    threading.Thread(target=repair, daemon=True).start()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{collector.url}/v1/traces")))
    provider.get_tracer("agent").start_span("turn").end()
    provider.shutdown()
    assert b'whowrote_requests_total{status="503"} 0.0' not in collector.get("/metrics").body
    with ledger_of(collector) as ledger:
        assert ledger.audit().account.stored == 1


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_ledger_that_cannot_grow_gives_503_and_then_recovers(tmp_path):
    with Collector(tmp_path / "collector", "--grpc-port", 0) as collector:
        limits = resource.prlimit(collector.process.pid, resource.RLIMIT_FSIZE)
        (first, early), (message, late) = batch(), batch()
        assert collector.export(first).status == 200
        resource.prlimit(collector.process.pid, resource.RLIMIT_FSIZE, (100, limits[1]))
        reply = collector.export(message)
        assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
        assert (collector.get("/healthz").status, collector.get("/readyz").status) == (200, 503)
        with grpc.insecure_channel(collector.grpc_url.removeprefix("http://")) as channel:
            with pytest.raises(grpc.RpcError, match="UNAVAILABLE") as caught:
                TraceServiceStub(channel).Export(message)
            delay = dict(caught.value.trailing_metadata())["google.rpc.retryinfo-bin"]
        assert RetryInfo.FromString(delay).retry_delay.seconds == 1

        resource.prlimit(collector.process.pid, resource.RLIMIT_FSIZE, limits)
        assert (collector.export(message).status, collector.get("/readyz").status) == (200, 200)
        assert_each_is_there_once(collector, [early, late])


def test_the_sdks_evidence_waits_out_an_outage_and_a_wrong_token(tmp_path):
    with Collector(tmp_path / "collector", token="right") as collector:
        collector.stop()
        whowrote.init(endpoint=collector.url, token="wrong")
        store = whowrote.watch({}, name="prefs")
        for number in range(100):
            with whowrote.turn():
                store[f"key {number}"] = number
        assert not whowrote.flush(0.1)
        collector.start()
        assert not whowrote.flush(0.3)
        whowrote.init(endpoint=collector.url, token="right")
        assert eventually(whowrote.flush)
        with ledger_of(collector) as ledger:
            audit = eventually(lambda: (audit := ledger.audit()).turns["complete"] == 100 and audit)
    assert (audit.findings, audit.account.missing) == ([], 0)
    assert not (tmp_path / "home/ledger.db").exists()


def worker_of(collector):
    tasks = Path(f"/proc/{collector.process.pid}/task")
    return "".join(file.read_text() for file in tasks.glob("*/children")).strip()


def has_ended(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    return True


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_killed_worker_is_replaced_and_none_outlives_the_collector(collector):
    first = eventually(lambda: worker_of(collector))
    os.kill(int(first), signal.SIGKILL)
    assert collector.export(batch()[0]).status == 200
    with closing(connect(str(collector.home / "ledger.db"))) as database:
        eventually(lambda: backlog(database) == 0)  # with no query to do it
    second = worker_of(collector)
    assert second not in ("", first)
    collector.process.kill()
    eventually(lambda: has_ended(second))


def test_a_long_transaction_holds_up_no_acknowledgement_and_a_kill_loses_none(collector):
    message, traces = batch()
    with closing(connect(str(collector.home / "ledger.db"))) as database, database.write():
        assert collector.export(message).status == 200
        collector.process.kill()
        assert database.spooled()
    assert_each_is_there_once(collector, [traces])


def run_at_start(tmp_path, monkeypatch, code):
    """Each new Python runs it first, as it does a monitoring agent."""
    (tmp_path / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


def test_a_library_that_prints_does_not_stop_the_judging(tmp_path, monkeypatch):
    run_at_start(tmp_path, monkeypatch, "print('Monitoring is on.', flush=True)")
    with Collector(tmp_path / "collector") as collector:
        assert collector.export(batch()[0]).status == 200
        with closing(connect(str(collector.home / "ledger.db"))) as database:
            eventually(lambda: backlog(database) == 0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_both_processes_is_quiet_while_the_worker_starts(tmp_path, monkeypatch, number):
    slow = "import sys, time\nif '-m' in sys.orig_argv: time.sleep(60)"
    run_at_start(tmp_path, monkeypatch, slow)
    with Collector(tmp_path / "collector") as collector:
        worker = eventually(lambda: worker_of(collector))
        assert collector.export(batch()[0]).status == 200
        time.sleep(1.2)  # by now the monitor waits for the worker too
        os.kill(int(worker), number)
        assert collector.stop(number) == 0
    assert [line["event"] for line in collector.lines] == ["listening", "stopped"]
    assert has_ended(worker)


def test_the_worker_finds_whowrote_where_the_collector_did(tmp_path, monkeypatch):
    """As in a zipapp, the interpreter by itself cannot import it."""
    code = f"import sys; sys.path[:] = {sys.path!r}; from whowrote.cli import main; main()"
    monkeypatch.setattr("tests.support.collector.WHOWROTE", [sys._base_executable, "-c", code])
    with Collector(tmp_path / "collector") as collector:
        assert collector.export(batch()[0]).status == 200
        with closing(connect(str(collector.home / "ledger.db"))) as database:
            eventually(lambda: backlog(database) == 0)
