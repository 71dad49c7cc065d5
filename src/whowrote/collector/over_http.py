"""The collector's HTTP paths, as plain ASGI. Every other path goes to the app that it is given."""

import asyncio
from collections.abc import AsyncIterator, Callable
from http import HTTPStatus

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from starlette.types import ASGIApp, Receive, Scope, Send

from whowrote.collector import permissions, replies
from whowrote.collector.ingest import Ingest, too_large
from whowrote.collector.permissions import Permissions, bearer
from whowrote.collector.replies import Refusal
from whowrote.collector.suspension_list import ServedList
from whowrote.errors import LedgerError
from whowrote.evidence.suspensions import LIST_PATH
from whowrote.otlp.requests import ENCODINGS, MAX_BODY_BYTES, Request
from whowrote.otlp.wire import JSON, PROTOBUF, Signal

SIGNALS: dict[str, Signal] = {"/v1/traces": "traces", "/v1/logs": "logs"}
TEXT = "text/plain; charset=utf-8"
PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"
_EXTRA_HEADERS = {
    HTTPStatus.UNAUTHORIZED: [(b"www-authenticate", b"Bearer")],
    HTTPStatus.METHOD_NOT_ALLOWED: [(b"allow", b"POST")],
    HTTPStatus.SERVICE_UNAVAILABLE: [(b"retry-after", b"%d" % replies.RETRY_SECONDS)],
}
Reply = tuple[HTTPStatus, str, bytes]


class CollectorApp:
    """The collector's ASGI app.

    `make_rest` makes the app for all other paths, off the event loop, when one is first requested.
    """

    def __init__(
        self,
        ingest: Ingest,
        access: Permissions,
        metrics: Callable[[], bytes],
        make_rest: Callable[[], ASGIApp] | None = None,
    ) -> None:
        self._ingest, self._access, self._metrics = ingest, access, metrics
        self._make_rest, self._suspensions = make_rest, ServedList(ingest.database)
        self._rest: ASGIApp | None = None
        self._making = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = {name.decode("latin-1"): v.decode("latin-1") for name, v in scope["headers"]}
        path = scope["path"]
        if path in SIGNALS or path == "/v1/metrics":
            reply = await self._export(scope, headers, receive)
            self._ingest.requests[reply[0].value] += 1
        elif not self._access.allows_host(headers.get("host", "")):
            reply = _text(HTTPStatus.MISDIRECTED_REQUEST, permissions.WRONG_HOST)
        elif path == "/healthz":
            reply = _text(HTTPStatus.OK, "ok")
        elif path == "/readyz":
            reply = self._readiness()
        elif path == "/metrics":
            reply = await self._scrape(headers)
        elif path == LIST_PATH:
            reply = await self._list_suspensions(headers)
        elif self._make_rest is None:
            reply = _text(HTTPStatus.NOT_FOUND, "OTLP goes to /v1/traces and /v1/logs.")
        else:
            async with self._making:
                self._rest = self._rest or await asyncio.to_thread(self._make_rest)
            return await self._rest(scope, receive, send)
        status, media_type, body = reply
        fields = [
            (b"content-type", media_type.encode()),
            (b"content-length", b"%d" % len(body)),
            *_EXTRA_HEADERS.get(status, ()),
        ]
        await send({"type": "http.response.start", "status": status.value, "headers": fields})
        await send({"type": "http.response.body", "body": body})

    async def _export(self, scope: Scope, headers: dict[str, str], receive: Receive) -> Reply:
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            request = self._admit(scope, headers, media_type)
            tally = await self._ingest.accept(request, _chunks(receive))
        except Refusal as refusal:
            return _otlp(refusal.status, media_type, refusal.as_status())
        return _otlp(HTTPStatus.OK, media_type, replies.acknowledgement(request.signal, tally))

    def _admit(self, scope: Scope, headers: dict[str, str], media_type: str) -> Request:
        """Check all that can be checked before the body is read."""
        if not self._access.allows_host(headers.get("host", "")):
            raise Refusal(HTTPStatus.MISDIRECTED_REQUEST, permissions.WRONG_HOST)
        if not self._access.may_send(bearer(headers.get("authorization"))):
            raise Refusal(HTTPStatus.UNAUTHORIZED, permissions.NO_SENDING_TOKEN)
        if scope["path"] not in SIGNALS:
            raise Refusal(HTTPStatus.NOT_FOUND, replies.NO_METRICS)
        if scope["method"] != "POST":
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "OTLP is sent with POST.")
        if media_type not in (PROTOBUF, JSON):
            message = f"Content-Type must be {PROTOBUF} or {JSON}."
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, message)
        encoding = headers.get("content-encoding", "").strip().lower() or "identity"
        if encoding not in ENCODINGS:
            message = f"Content-Encoding must be one of {', '.join(ENCODINGS)}."
            raise Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, message)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large()
        return Request(SIGNALS[scope["path"]], b"", media_type, encoding)

    def _readiness(self) -> Reply:
        obstacle = self._ingest.obstacle
        if obstacle is None and self._ingest.storage_has_failed:
            obstacle = "The ledger cannot be written."
        if obstacle is None and self._ingest.settler.is_stuck:
            obstacle = "Judging is stuck. Evidence is still stored; `whowrote audit` has the cause."
        return _text(
            HTTPStatus.SERVICE_UNAVAILABLE if obstacle else HTTPStatus.OK, obstacle or "ok"
        )

    async def _list_suspensions(self, headers: dict[str, str]) -> Reply:
        if not self._access.may_send(bearer(headers.get("authorization"))):
            return _text(HTTPStatus.UNAUTHORIZED, permissions.NO_SENDING_TOKEN)
        try:
            body = await self._suspensions.unless(headers.get("if-none-match", "-").strip('"'))
        except LedgerError:
            return _text(HTTPStatus.SERVICE_UNAVAILABLE, "The ledger cannot be read.")
        return HTTPStatus.NOT_MODIFIED if body is None else HTTPStatus.OK, JSON, body or b""

    async def _scrape(self, headers: dict[str, str]) -> Reply:
        if not self._access.may_read(bearer(headers.get("authorization"))):
            return _text(HTTPStatus.UNAUTHORIZED, permissions.NO_READING_TOKEN)
        return HTTPStatus.OK, PROMETHEUS, await asyncio.to_thread(self._metrics)


async def _chunks(receive: Receive) -> AsyncIterator[bytes]:
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise Refusal(HTTPStatus.BAD_REQUEST, "The sender left before the end of the body.")
        yield message.get("body", b"")
        if not message.get("more_body"):
            return


def _text(status: HTTPStatus, text: str) -> Reply:
    return status, TEXT, f"{text}\n".encode()


def _otlp(status: HTTPStatus, media_type: str, message: Message) -> Reply:
    if media_type == JSON:
        return status, JSON, MessageToJson(message, indent=None).encode()
    return status, PROTOBUF, message.SerializeToString()
