"""A ledger that is asked through a collector's API, and gives the same answers and errors."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar, cast

import msgspec
import urllib3

from whowrote.connection_errors import out_of_reach
from whowrote.errors import LedgerError, UsageError
from whowrote.proxies import tunnel_to
from whowrote.queries.api import Ledger, require_limit
from whowrote.queries.catalogue import (
    ACTIONS,
    COPIED,
    FORM,
    QUERIES,
    STATUS_OF,
    Problem,
    Query,
    encode_fields,
)
from whowrote.queries.presenting.display import safe
from whowrote.queries.results import Show
from whowrote.settings import Settings

T = TypeVar("T")

_TIMEOUT = urllib3.Timeout(connect=10, read=120)  # longer than the server's own deadline
_BY_FUNCTION = {query.function: query for query in (*QUERIES, *ACTIONS)}
_ERRORS = {error.__name__: error for error in STATUS_OF}


def _headers(token: str | None, variable: str) -> dict[str, str]:
    if token and not (token.isascii() and token.isprintable()):
        raise UsageError(f"{variable} must be printable ASCII, with no line break.")
    headers = {"content-type": FORM, "user-agent": "whowrote"}
    return headers | {"authorization": f"Bearer {token}"} if token else headers


class RemoteLedger(Ledger):
    """Sends each query to a collector.

    It uses POST, to keep searched text out of logs and spans.
    """

    def __init__(
        self, endpoint: str, settings: Settings, catch_up: Callable[[], Mapping[str, int]] = dict
    ) -> None:
        self.settings, self._catch_up = settings, catch_up
        self._endpoint = endpoint.rstrip("/").removesuffix("/v1/logs")
        self._acting = _headers(settings.admin_token, "WHOWROTE_ADMIN_TOKEN")
        reading = settings.read_token or settings.admin_token or settings.token
        self._reading = _headers(reading, "WHOWROTE_READ_TOKEN")
        self._pool = urllib3.PoolManager(timeout=_TIMEOUT, retries=False)
        if tunnel := tunnel_to(endpoint):
            proxy = urllib3.util.Url("http", host=tunnel.host, port=tunnel.port).url
            self._pool = urllib3.ProxyManager(
                proxy, proxy_headers=tunnel.headers, timeout=_TIMEOUT, retries=False
            )

    def close(self) -> None:
        self._pool.clear()

    @property
    def database(self) -> NoReturn:  # type: ignore[override]
        self._refuse()

    def show(self, id: str) -> Show:
        """Describe a turn or a trace. A local `WHOWROTE_TRACE_URL` overrides the collector's."""
        shown = super().show(id)
        for turn in shown.turns:
            turn.trace_url = self.settings.page_of_trace(turn.trace_id) or turn.trace_url
        return shown

    def _refuse(self) -> NoReturn:
        raise UsageError(
            f"This needs the ledger itself, and not only the API at {self._endpoint}. Unset "
            "WHOWROTE_ENDPOINT, and set WHOWROTE_HOME or WHOWROTE_LEDGER as the collector has them."
        )

    def _ask(self, query: Callable[..., T], /, **arguments: Any) -> T:
        require_limit(arguments)
        return cast(
            T, self._post(_BY_FUNCTION.get(query) or self._refuse(), arguments, self._reading)
        )

    def _run(self, action: Callable[..., T], arguments: Mapping[str, Any]) -> T:
        return cast(T, self._post(_BY_FUNCTION[action], arguments, self._acting))

    def _post(self, asked: Query, arguments: Mapping[str, Any], headers: dict[str, str]) -> Any:
        headers = headers | {COPIED: encode_fields(self._catch_up())}
        try:
            response = self._pool.request(
                "POST", self._endpoint + asked.path, body=asked.encode(arguments), headers=headers
            )
        except urllib3.exceptions.HTTPError as error:
            wrapped = (each for each in error.args if isinstance(each, Exception))
            cause = out_of_reach(error.__cause__ or next(wrapped, error), self._endpoint)
            raise LedgerError(f"The collector at {self._endpoint} {cause}") from error
        if response.status == 200:
            return self._read(response, asked.result)
        problem = self._read(response, Problem)
        raise _ERRORS.get(problem.error, LedgerError)(problem.message)

    def _read(self, response: urllib3.BaseHTTPResponse, kind: type[T]) -> T:
        try:
            return msgspec.convert(json.loads(response.data), kind)  # json allows lone surrogates
        except ValueError:
            is_text = response.headers.get("content-type", "").startswith("text/plain")
            said = safe(response.data.decode(errors="replace").strip(), 200) if is_text else ""
            raise LedgerError(
                f"{self._endpoint} answered {response.status}, but not as this version's API does. "
                f"{said or 'Set WHOWROTE_ENDPOINT to the collector itself.'}"
            ) from None
