"""Who may send, who may read, who may act, and under which host names."""

import hmac
import ipaddress
from collections.abc import Iterable
from hashlib import sha256
from urllib.parse import urlsplit

from whowrote.errors import ForbiddenError, UsageError
from whowrote.settings import Settings

MIN_TOKEN_LENGTH = 16
WRONG_HOST = "This server does not answer to that host name. Start it with --allow-host NAME."
NO_SENDING_TOKEN = "Sending needs the header 'Authorization: Bearer <WHOWROTE_TOKEN>'."
NO_READING_TOKEN = "Reading needs the header 'Authorization: Bearer <WHOWROTE_READ_TOKEN>'."
NO_ADMIN_TOKEN = (
    "This action needs the collector's admin token, in WHOWROTE_ADMIN_TOKEN or in the header "
    "'Authorization: Bearer <WHOWROTE_ADMIN_TOKEN>'. The sending and read tokens change nothing."
)
NO_ACTIONS = (
    "This collector takes no actions. Start it with WHOWROTE_ADMIN_TOKEN set, and give the same "
    "token here; or run the command where the ledger is, without WHOWROTE_ENDPOINT."
)


class Permissions:
    """Checks tokens and host names. With no tokens anyone may send and read, on loopback only."""

    def __init__(
        self, settings: Settings, address: str = "127.0.0.1", hosts: Iterable[str] = ()
    ) -> None:
        self._sending, self._reading = settings.token, settings.read_token
        self._hosts = {_host_name(host) for host in hosts} - {""}
        is_public = not is_loopback(address)
        if is_public and min(len(self._sending or ""), len(self._reading or "")) < MIN_TOKEN_LENGTH:
            raise UsageError(
                f"Listening on {address} needs WHOWROTE_TOKEN for senders and WHOWROTE_READ_TOKEN "
                f"for readers, each of {MIN_TOKEN_LENGTH} characters or more. Make each with "
                "`openssl rand -hex 32`."
            )
        if self._sending and self._sending == self._reading:
            raise UsageError(
                "WHOWROTE_TOKEN and WHOWROTE_READ_TOKEN are the same, so every agent could read "
                "every memory. Give each its own value."
            )
        self._admin = settings.admin_token
        if self._admin and self._admin in (self._sending, self._reading):
            raise UsageError(
                "WHOWROTE_ADMIN_TOKEN is the same as another token, so its holders could suspend "
                "and reinstate memories. Give it its own value."
            )
        if self._admin and is_public and len(self._admin) < MIN_TOKEN_LENGTH:
            raise UsageError(
                f"Listening on {address} needs a WHOWROTE_ADMIN_TOKEN of {MIN_TOKEN_LENGTH} "
                "characters or more, or none. Make one with `openssl rand -hex 32`."
            )
        # With tokens required, checking the host name adds nothing, and a false refusal would lose
        # spans.
        self._takes_any_host = is_public and not self._hosts

    @property
    def guards_reading(self) -> bool:
        return bool(self._sending or self._reading)

    def may_send(self, token: str | None) -> bool:
        return not self._sending or _is_same(token, self._sending)

    def may_read(self, token: str | None) -> bool:
        return not self.guards_reading or _is_same(token, self._reading) or self.may_act(token)

    @property
    def takes_actions(self) -> bool:
        return bool(self._admin)

    def may_act(self, token: str | None) -> bool:
        """Say whether this is the admin token. If none is set, nobody may act, even on loopback."""
        return _is_same(token, self._admin)

    def require_admin(self, token: str | None) -> None:
        if not self.may_act(token):
            raise ForbiddenError(NO_ADMIN_TOKEN if self.takes_actions else NO_ACTIONS)

    def allows_host(self, header: str) -> bool:
        """Say whether a Host header is allowed.

        This stops a web page that points its own name at loopback. IP addresses are allowed, as a
        page cannot pose as one.
        """
        name = _host_name(header)
        is_known = name == "localhost" or name in self._hosts or _address(name) is not None
        return is_known or self._takes_any_host


def bearer(authorization: str | None) -> str | None:
    """Return the token in an Authorization header."""
    scheme, _, token = (authorization or "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" if address is None else address.is_loopback


def _is_same(given: str | None, expected: str | None) -> bool:
    if not given or not expected:
        return False
    one, other = (sha256(text.encode(errors="replace")).digest() for text in (given, expected))
    return hmac.compare_digest(one, other)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _host_name(header: str) -> str:
    try:
        return (urlsplit(f"//{header}").hostname or "").removesuffix(".")
    except ValueError:
        return ""
