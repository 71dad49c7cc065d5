"""Sends evidence to a collector, as OTLP log records over HTTP.

It uses `http.client`, which OpenTelemetry does not instrument: shipping makes no spans of its own
in the application's traces.
"""

import encodings.idna  # noqa: F401  (or a background thread would, perhaps during a fork)
import http.client
import re
import threading
import time
from binascii import unhexlify
from collections.abc import Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from urllib.parse import urlsplit

from whowrote.connection_errors import out_of_reach
from whowrote.errors import LedgerError, RefusedError, UsageError
from whowrote.evidence.encoding import EVENT_NAME
from whowrote.evidence.suspensions import LIST_PATH, SuspensionList, decode_list
from whowrote.otlp import wire
from whowrote.otlp.wire import PROTOBUF, Signal, sized, varint
from whowrote.proxies import tunnel_to

TIMEOUT_SECONDS, LIST_TIMEOUT_SECONDS = 30.0, 5.0
MAX_RETRY_AFTER_SECONDS = 60.0
MAX_REPLY_BYTES = 1 << 16

RESOURCE = sized(1, sized(1, b"service.name") + sized(2, sized(1, b"whowrote-sdk")))
_NAME = sized(12, EVENT_NAME.encode())
_TRACE = re.compile(rb'"trace":"([0-9a-f]{32})"').search
_HEADER_BYTES = 256
_ADVICE = {
    401: "Set WHOWROTE_TOKEN to the collector's.",
    403: "Set WHOWROTE_TOKEN to the collector's.",
    404: "Check WHOWROTE_ENDPOINT.",
}
_NO_LIST = "Set WHOWROTE_SUSPENSIONS_ENDPOINT to whowrote's own collector."


class UnavailableError(LedgerError):
    """The collector has not acknowledged a batch, and may do so later."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RejectedItemsError(RefusedError):
    """The collector stored a batch, except for some items that are not valid."""

    def __init__(self, message: str, count: int) -> None:
        super().__init__(message)
        self.count = count


def log_records(bodies: Sequence[bytes]) -> list[bytes]:
    """Wrap encoded events as serialised `LogRecord`s."""
    ending = b"\x59" + time.time_ns().to_bytes(8, "little") + _NAME  # the observed time
    return [
        _body_header(len(body)) + body + _trace_field(_TRACE(body, 0, _HEADER_BYTES)) + ending
        for body in bodies
    ]


@lru_cache(maxsize=1 << 12)
def _body_header(size: int) -> bytes:
    text = b"\x0a" + varint(size)
    return b"\x2a" + varint(len(text) + size) + text


def _trace_field(found: re.Match[bytes] | None) -> bytes:
    return b"\x4a\x10" + unhexlify(found[1]) if found else b""


class CollectorSink:
    """Sends evidence to a collector.

    If `endpoint` is a relay that only passes OTLP on, `lister` is asked for the suspensions
    instead.
    """

    def __init__(
        self, endpoint: str, token: str | None = None, *, lister: "CollectorSink | None" = None
    ) -> None:
        self._endpoint, self._lister = endpoint, lister
        try:
            url = urlsplit(endpoint)
            host, port = url.hostname, url.port
            if url.scheme not in ("http", "https") or not host or url.username or url.query:
                raise ValueError
            kind = (
                http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
            )
            kind(host, port or kind.default_port)
        except (ValueError, http.client.InvalidURL):
            raise UsageError(
                "WHOWROTE_ENDPOINT must be the collector's URL, such as http://127.0.0.1:4318, "
                "with no user name or query. A token goes in WHOWROTE_TOKEN."
            ) from None
        address, tunnel = (host, port or kind.default_port), tunnel_to(endpoint)

        def connection(timeout: float) -> http.client.HTTPConnection:
            if tunnel is None:
                return kind(*address, timeout=timeout)
            tunnelled = kind(tunnel.host, tunnel.port, timeout=timeout)
            tunnelled.set_tunnel(*address, tunnel.headers)
            return tunnelled

        self._connection = connection(TIMEOUT_SECONDS)
        self._list_connection = connection(LIST_TIMEOUT_SECONDS)
        if token and not (token.isascii() and token.isprintable()):
            raise UsageError("WHOWROTE_TOKEN must be printable ASCII, with no line break.")
        self._name = f"The collector at {url.scheme}://{url.netloc}"
        self._path = url.path.rstrip("/").removesuffix("/v1/logs")
        self._headers = {"Content-Type": PROTOBUF, "User-Agent": "whowrote"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        self._lock = threading.Lock()

    def deliver(self, bodies: Sequence[bytes]) -> None:
        self.export("logs", RESOURCE, log_records(bodies))

    def suspensions(self, version: str) -> SuspensionList | None:
        if self._lister is not None:
            return self._lister.suspensions(version)
        if self._list_connection.sock is not None:
            with suppress(UnavailableError):  # the connection may only have gone idle
                return self._fetch_list(version)
        return self._fetch_list(version)

    def _fetch_list(self, version: str) -> SuspensionList | None:
        connection = self._list_connection
        try:
            headers = self._headers | {"If-None-Match": f'"{version}"'}
            connection.request("GET", self._path + LIST_PATH, headers=headers)
            response = connection.getresponse()
            body = response.read()
            if response.status in (200, 304):
                return decode_list(body) if response.status == 200 else None
            advice = _ADVICE[401] if response.status in (401, 403) else _NO_LIST
            cause = f"answered {response.status}. {advice * (response.status < 500)}"
        except (OSError, http.client.HTTPException) as error:
            cause = out_of_reach(error, self._endpoint)
        except ValueError:
            cause = f"gave no list. {_NO_LIST}"
        connection.close()
        raise UnavailableError(f"{self._name} {cause}".strip())

    def idle(self) -> None:
        pass

    def close(self) -> None:
        if self._lister is not None:
            self._lister.close()
        self._list_connection.close()
        with self._lock:
            self._connection.close()

    def export(self, signal: Signal, resource: bytes, items: Sequence[bytes]) -> None:
        """Send serialised items. `RefusedError` is raised only after all the others are stored."""
        response, reply = self._post(signal, wire.encode_request(resource, items))
        status = response.status
        if status == 413 and len(items) > 1:
            refusal = None
            for half in items[: len(items) // 2], items[len(items) // 2 :]:
                try:
                    self.export(signal, resource, half)
                except RefusedError as error:
                    refusal = error
            if refusal is not None:
                raise refusal
            return
        # A proxy's sign-in page also says 200, and its complaint about TLS also says 400.
        is_otlp = response.headers.get_content_type() == PROTOBUF
        try:
            count, message = _read_reply(reply, status) if is_otlp else (0, "")
        except wire.MalformedError:
            is_otlp, count, message = False, 0, ""
        if status == 200 and is_otlp:
            if count:
                raise RejectedItemsError(f"{self._name} rejected {count}: {message!r}", count)
            return
        answer = f"{self._name} answered {status}" + (f": {message!r}." if message else ".")
        if status == 413 or (status == 400 and is_otlp):
            raise RefusedError(answer)
        if status < 400:
            answer += " That is no acknowledgement: set WHOWROTE_ENDPOINT to the collector itself."
        pause = _seconds_until(response.getheader("Retry-After", ""))
        raise UnavailableError(f"{answer} {_ADVICE.get(status, '')}".strip(), pause)

    def _post(self, signal: Signal, body: bytes) -> tuple[http.client.HTTPResponse, bytes]:
        with self._lock:
            while True:
                was_open = self._connection.sock is not None
                try:
                    return self._exchange(f"{self._path}/v1/{signal}", body)
                except (OSError, http.client.HTTPException) as error:
                    self._connection.close()
                    if not was_open or isinstance(error, TimeoutError):  # else it had gone idle
                        cause = out_of_reach(error, self._endpoint)
                        raise UnavailableError(f"{self._name} {cause}") from error

    def _exchange(self, path: str, body: bytes) -> tuple[http.client.HTTPResponse, bytes]:
        if self._connection.sock is None:
            self._connection.connect()
        with suppress(BrokenPipeError, ConnectionResetError):  # a 413 may come before the end
            self._connection.request("POST", path, body, self._headers)
        response = self._connection.getresponse()
        reply = response.read(MAX_REPLY_BYTES)
        if response.length and len(reply) < MAX_REPLY_BYTES:
            raise http.client.IncompleteRead(b"", response.length)
        if response.status != 200 or not response.isclosed():
            self._connection.close()
        return response, reply


def _read_reply(reply: bytes, status: int) -> tuple[int, str]:
    """Return the number rejected and the message, from a `partial_success` or a `Status`."""
    members = {number: (start, end) for number, _, start, end in wire.fields(reply, 0, len(reply))}
    count = 0
    if status == 200 and 1 in members:
        members = {
            number: (start, end) for number, _, start, end in wire.fields(reply, *members[1])
        }
        count = wire.read_varint(reply, members[1][0])[0] if 1 in members else 0
    return count, reply[slice(*members.get(2, (0, 0)))].decode(errors="replace")


def _seconds_until(retry_after: str) -> float:
    try:
        if retry_after.isdecimal():
            seconds = float(retry_after)
        else:
            seconds = parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
    return min(max(seconds, 0.0), MAX_RETRY_AFTER_SECONDS)
