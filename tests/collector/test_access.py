import socket
import ssl
import urllib.request

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

import whowrote
from tests.support.collector import Collector
from tests.support.spans import request, span
from whowrote.collector.permissions import Permissions, bearer
from whowrote.collector.server import Listen, run
from whowrote.errors import LedgerError, UsageError
from whowrote.otlp.exporter import CollectorSink, UnavailableError
from whowrote.settings import Settings, load_settings

SEND, READ = "s" * 16, "r" * 16
BOTH = Settings(token=SEND, read_token=READ)


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "", "192.0.2.1", "example.com"])
@pytest.mark.parametrize(
    "tokens", [{}, {"token": SEND}, {"read_token": READ}, {"token": "a", "read_token": "b"}]
)
def test_any_address_but_loopback_needs_both_tokens(address, tokens):
    with pytest.raises(UsageError, match="WHOWROTE_READ_TOKEN"):
        Permissions(Settings(**tokens), address)


def test_the_two_tokens_differ_and_neither_does_the_others_job():
    with pytest.raises(UsageError, match="the same"):
        Permissions(Settings(token=SEND, read_token=SEND))
    access = Permissions(BOTH)
    tokens = [SEND, READ, None, "", SEND + "x", "é\ud800"]
    assert [token for token in tokens if access.may_send(token)] == [SEND]
    assert [token for token in tokens if access.may_read(token)] == [READ]
    assert not any(map(Permissions(Settings(token=SEND)).may_read, tokens))
    assert (bearer(f"bearer  {SEND}"), bearer(f"Basic {SEND}")) == (SEND, None)


def test_a_host_is_an_address_or_localhost_or_a_name_that_was_allowed():
    access = Permissions(Settings(), hosts=["Ledger.example"])
    assert all(map(access.allows_host, ["localhost:1", "[::1]:4318", "LEDGER.example.:443"]))
    assert not any(map(access.allows_host, ["", "[", "evil.example", "localhost.evil.example"]))
    assert Permissions(BOTH, "0.0.0.0").allows_host("collector:4318")
    assert not Permissions(BOTH, "0.0.0.0", ["other"]).allows_host("collector:4318")


def test_other_paths_check_the_host_too(collector):
    assert collector.get("/metrics", headers={"Host": "evil.example"}).status == 421
    assert collector.get("/", headers={"Host": "evil.example"}).status == 421


def test_a_taken_port_or_a_bad_certificate_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match="--port"):
        run(load_settings(), Listen(port=taken.getsockname()[1]))
    with pytest.raises(UsageError, match="PEM"):
        run(load_settings(), Listen(port=0, certificate=tmp_path / "a", key=tmp_path / "b"))
    assert not (tmp_path / "home").exists()


def test_senders_and_queries_are_told_how_to_mend_a_mistake_with_tls(tmp_path, certificate):
    cert, key = certificate
    with (
        Collector(tmp_path / "plain") as plain,
        Collector(tmp_path / "tls", "--tls-cert", cert, "--tls-key", key) as tls,
    ):
        for endpoint, advice in {
            tls.url: "SSL_CERT_FILE",
            tls.url.replace("https:", "http:"): "with https://",
            plain.url.replace("http:", "https:"): "with http://",
        }.items():
            with pytest.raises(UnavailableError, match=advice):
                CollectorSink(endpoint).deliver([])
            with pytest.raises(UnavailableError, match=advice):
                CollectorSink(endpoint).suspensions("")
            with whowrote.open(endpoint=endpoint) as api, pytest.raises(LedgerError, match=advice):
                api.audit()


def test_tls_and_tokens_guard_http_and_grpc(tmp_path, certificate, monkeypatch):
    cert, key = certificate
    options = "--tls-cert", cert, "--tls-key", key, "--grpc-port", 0
    with Collector(tmp_path / "ledger", *options, token=SEND, read_token=READ) as collector:
        items = [span().SerializeToString()]
        with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
            CollectorSink(collector.url, SEND).export("traces", b"", items)
        monkeypatch.setenv("SSL_CERT_FILE", str(cert))
        for token in None, READ:
            with pytest.raises(UnavailableError, match="401"):
                CollectorSink(collector.url, token).export("traces", b"", items)
        CollectorSink(collector.url, SEND).export("traces", b"", items)

        address = collector.grpc_url.removeprefix("https://")
        with grpc.secure_channel(address, grpc.ssl_channel_credentials(cert.read_bytes())) as tls:
            export = TraceServiceStub(tls).Export
            export(request(span()), metadata=[("authorization", f"Bearer {SEND}")])
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                export(request(span()), metadata=[("authorization", f"Bearer {READ}")])

        def get(path, token):
            call = urllib.request.Request(collector.url + path, None, {"Authorization": token})
            with urllib.request.urlopen(call, context=ssl.create_default_context()) as reply:
                return reply.read().decode()

        assert get("/healthz", "") == get("/readyz", "") == "ok\n"
        assert '{outcome="stored",signal="traces"} 2.0' in get("/metrics", f"Bearer {READ}")
        with pytest.raises(urllib.error.HTTPError, match="401"):
            get("/metrics", f"Bearer {SEND}")
    assert SEND not in str(collector.lines)
