"""Runs the collector: listens, serves until it is told to stop, and drains."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from whowrote.collector.alerter import Alerter
from whowrote.collector.ingest import Ingest
from whowrote.collector.logs import log, report
from whowrote.collector.metrics import Metrics
from whowrote.collector.monitor import Monitor
from whowrote.collector.over_http import CollectorApp
from whowrote.collector.permissions import Permissions, is_loopback
from whowrote.collector.ranker import Ranker
from whowrote.collector.webhook import Webhook
from whowrote.errors import UsageError
from whowrote.ledger.database import Database
from whowrote.ledger.guard.policy import adopt_policy
from whowrote.ledger.opening import connect
from whowrote.queries.api import Ledger
from whowrote.settings import Settings, create_home

HTTP_PORT, GRPC_PORT = 4318, 4317
CACHE_MIB = 4  # each commit of the worker empties it
DRAIN_SECONDS = 20
KEEP_ALIVE_SECONDS = 120  # longer than proxies keep theirs, so that they close first

#: Makes the app for every path that is not the collector's. It must check tokens itself.
MakeApp = Callable[[Database, Settings, Permissions, Callable[[], None]], ASGIApp]


@dataclass(frozen=True)
class Listen:
    """Where to listen. A port of 0 is any free one, and a `grpc_port` of None is no gRPC."""

    host: str = "127.0.0.1"
    port: int = HTTP_PORT
    grpc_port: int | None = None
    allowed_hosts: Sequence[str] = ()
    certificate: Path | None = None
    key: Path | None = None
    on_ready: Callable[[str], None] = lambda url: None

    def url(self, port: int) -> str:
        return f"{'https' if self.certificate else 'http'}://{self.bracketed}:{port}"

    @property
    def bracketed(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host


def has_grpc() -> bool:
    return find_spec("grpc") is not None


def run(settings: Settings, listen: Listen, make_app: MakeApp | None = None) -> None:
    """Serve until SIGTERM or SIGINT. Call it on the main thread."""
    access = Permissions(settings, listen.host, listen.allowed_hosts)
    tls = _read_tls(listen)
    if listen.grpc_port is not None and not has_grpc():
        raise UsageError("gRPC is an extra: pip install 'whowrote[grpc]'")
    url = settings.webhook_url
    webhook = Webhook(url, settings.webhook_secret) if url else None
    if tls is None and not is_loopback(listen.host):
        log.warning("Tokens and memories travel in the clear. Use --tls-cert, or a TLS proxy.")
    with _bind(listen) as listener:
        if settings.ledger is None:
            create_home(settings)
        with closing(connect(settings.ledger_url, cache_mib=CACHE_MIB)) as database:
            adopt_policy(database, settings)
            ingest = Ingest(database, settings)
            settle = ingest.worker.settle
            ledger = partial(Ledger, database, settings, settle_elsewhere=settle)
            pages = settings.pages(listen.url(listener.getsockname()[1]))
            monitor = Monitor(ledger())
            alerter = Alerter(ledger(), webhook, pages) if webhook else None
            metrics = Metrics(ingest, monitor, alerter)
            watchers = [monitor, Ranker(ingest), *filter(None, [alerter])]
            make_rest = make_app and partial(make_app, database, settings, access, settle)
            app = CollectorApp(ingest, access, metrics.exposition, make_rest)
            ingest.start()
            for watcher in watchers:
                watcher.start()
            try:
                asyncio.run(_serve(app, ingest, access, listen, listener, tls, database.name))
            finally:
                for watcher in watchers:
                    watcher.stop()
                ingest.stop()
    report("stopped")


async def _serve(
    app: CollectorApp,
    ingest: Ingest,
    access: Permissions,
    listen: Listen,
    listener: socket.socket,
    tls: tuple[bytes, bytes] | None,
    ledger: str,
) -> None:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http="httptools",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
        ssl_certfile=listen.certificate,
        ssl_keyfile=listen.key,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has drained, which would cut the rest short.
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, server.handle_exit)
    urls = {"url": listen.url(listener.getsockname()[1])}
    grpc = None
    if listen.grpc_port is not None:
        from whowrote.collector.over_grpc import GrpcServer

        grpc = GrpcServer(ingest, access, listen.bracketed, listen.grpc_port, tls)
        await grpc.start()
        urls["grpc_url"] = listen.url(grpc.port)
    gc.freeze()  # what is loaded by now lives for ever, and need not be searched for cycles
    gc.set_threshold(50_000)  # a request makes many objects, and frees them all by itself
    sys.setswitchinterval(0.0005)  # or sockets and the worker would wait on the thread that decodes
    report("listening", logging.INFO, **urls, ledger=ledger)
    listen.on_ready(urls["url"])
    try:
        await server.serve([listener])
    finally:
        if grpc is not None:
            await grpc.stop(DRAIN_SECONDS)


def _bind(listen: Listen) -> socket.socket:
    family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
    try:
        listener = socket.create_server((listen.host, listen.port), family=family, backlog=2048)
    except OSError as error:
        raise UsageError(
            f"Cannot listen on {listen.bracketed}:{listen.port}: {error.strerror}. "
            "Choose another --port or --host."
        ) from None
    # Connections inherit it. Without it, each reply waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _read_tls(listen: Listen) -> tuple[bytes, bytes] | None:
    if listen.certificate is None and listen.key is None:
        return None
    if listen.certificate is None or listen.key is None:
        raise UsageError("TLS needs both --tls-cert and --tls-key.")
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(listen.certificate, listen.key, password="")
        return listen.key.read_bytes(), listen.certificate.read_bytes()
    except OSError as error:
        raise UsageError(
            f"{listen.certificate} and {listen.key} must be a certificate and its unencrypted "
            f"key, in PEM: {error.strerror}."
        ) from None
