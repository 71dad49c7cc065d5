"""OTLP over gRPC. Messages stay bytes, and take the same way in as those that come over HTTP."""

import asyncio
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any

import grpc

from whowrote.collector import permissions, replies
from whowrote.collector.ingest import Ingest
from whowrote.collector.permissions import Permissions, bearer
from whowrote.collector.replies import Refusal
from whowrote.errors import UsageError
from whowrote.otlp.requests import MAX_BODY_BYTES, Request
from whowrote.otlp.wire import Signal

CONCURRENT_UPLOADS = 4  # gRPC shows a message's size only once it holds all of it
SERVICES: dict[str, Signal | None] = {
    "opentelemetry.proto.collector.trace.v1.TraceService": "traces",
    "opentelemetry.proto.collector.logs.v1.LogsService": "logs",
    "opentelemetry.proto.collector.metrics.v1.MetricsService": None,
}
_CODES = {code.value[0]: code for code in grpc.StatusCode}


class GrpcServer:
    """Serves OTLP over gRPC.

    Make it on the running event loop. `tls` is a private key and its certificate chain.
    """

    def __init__(
        self,
        ingest: Ingest,
        access: Permissions,
        host: str,
        port: int,
        tls: tuple[bytes, bytes] | None,
    ) -> None:
        self._ingest, self._access = ingest, access
        self._uploads = asyncio.Semaphore(CONCURRENT_UPLOADS)
        options = [("grpc.max_receive_message_length", MAX_BODY_BYTES), ("grpc.so_reuseport", 0)]
        handlers = [self._service(name, signal) for name, signal in SERVICES.items()]
        self._server = grpc.aio.server(handlers=handlers, options=options)
        try:
            if tls is None:
                self.port: int = self._server.add_insecure_port(f"{host}:{port}")
            else:
                credentials = grpc.ssl_server_credentials([tls])
                self.port = self._server.add_secure_port(f"{host}:{port}", credentials)
        except RuntimeError:
            raise UsageError(
                f"gRPC cannot listen on {host}:{port}. Choose another --grpc-port, or --no-grpc."
            ) from None

    async def start(self) -> None:
        await self._server.start()

    async def stop(self, grace: float) -> None:
        await self._server.stop(grace)

    def _service(self, name: str, signal: Signal | None) -> Any:
        async def export(_: object, context: Any) -> bytes:
            try:
                reply = await self._export(signal, context)
            except Refusal as refusal:
                self._ingest.requests[refusal.status.value] += 1
                status = refusal.as_status()
                details = [("grpc-status-details-bin", status.SerializeToString())]
                if refusal.is_temporary:  # where the Python exporter looks
                    details += [
                        ("google.rpc.retryinfo-bin", replies.RETRY_INFO.SerializeToString())
                    ]
                await context.abort(_CODES[status.code], status.message, tuple(details))
            self._ingest.requests[HTTPStatus.OK.value] += 1
            return reply

        # On the wire a unary call is a stream of one. As a stream, it can be refused unread.
        methods = {"Export": grpc.stream_unary_rpc_method_handler(export)}
        return grpc.method_handlers_generic_handler(name, methods)

    async def _export(self, signal: Signal | None, context: Any) -> bytes:
        metadata = dict(context.invocation_metadata())
        if not self._access.may_send(bearer(metadata.get("authorization"))):
            raise Refusal(HTTPStatus.UNAUTHORIZED, permissions.NO_SENDING_TOKEN)
        if signal is None:
            raise Refusal(HTTPStatus.NOT_FOUND, replies.NO_METRICS)
        tally = await self._ingest.accept(Request(signal, b""), self._message(context))
        return replies.acknowledgement(signal, tally).SerializeToString()

    async def _message(self, context: Any) -> AsyncIterator[bytes]:
        async with self._uploads:
            message = await context.read()
        if message is grpc.aio.EOF:
            raise Refusal(HTTPStatus.BAD_REQUEST, "The call carried no whole message.")
        yield message
