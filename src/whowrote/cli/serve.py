"""The commands that keep running for other programs: `serve` and `mcp`."""

import logging
import sys
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from whowrote.cli.options import parse_age
from whowrote.errors import UsageError


def serve(
    host: Annotated[
        str, Option(help="The address to listen on. Any but loopback needs both tokens.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="For HTTP. 0 is any free port.")] = 4318,
    grpc_port: Annotated[
        int | None,
        Option(min=0, max=65535, help="For gRPC. Without it, 4317 is used beside port 4318."),
    ] = None,
    no_grpc: Annotated[bool, Option("--no-grpc", help="Do not listen for gRPC.")] = False,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A host name to answer to. Repeatable.")
    ] = None,
    tls_cert: Annotated[Path | None, Option(help="A certificate chain, in PEM.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key, in PEM.")] = None,
    retention: Annotated[
        timedelta | None,
        Option(parser=parse_age, metavar="AGE", help="Keep pruning what is older, such as 90d."),
    ] = None,
) -> None:
    """Receive OTLP from agents in any language, and serve the pages and the API."""
    from whowrote.collector import server
    from whowrote.collector.logs import log_to_standard_error, report
    from whowrote.settings import load_settings

    if grpc_port is None and port == server.HTTP_PORT and server.has_grpc():
        grpc_port = server.GRPC_PORT
    listen = server.Listen(
        host, port, None if no_grpc else grpc_port, allow_host or (), tls_cert, tls_key
    )
    log_to_standard_error()
    settings = load_settings()
    if sys.stderr.isatty():
        from whowrote.cli.views.serving import PlainFormatter

        logging.root.handlers[0].setFormatter(PlainFormatter(settings))
    pruning: AbstractContextManager[None] = nullcontext()
    if retention is not None:
        from whowrote.remedy.prune.background import retaining

        pruning = retaining(settings, retention, report)
    with pruning:
        server.run(settings, listen, _make_web_app)


def _make_web_app(*parts: Any) -> Any:
    """Import and make the web app. This waits for the first page request, to start up sooner."""
    from whowrote.web.app import make_app

    return make_app(*parts)


def mcp() -> None:
    """Serve the queries to a model as read-only MCP tools, over standard input and output."""
    if find_spec("mcp") is None:
        raise UsageError("The MCP server is an extra: pip install 'whowrote[mcp]'")
    from whowrote.mcp.server import run

    run()
