"""Posts JSON to the user's webhook, signed as the Standard Webhooks specification says."""

import hmac
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from hashlib import sha256
from urllib.parse import unquote

import urllib3

from whowrote.errors import UsageError
from whowrote.proxies import tunnel_to

_TIMEOUT = urllib3.Timeout(connect=5, read=10)
_SECRET_PREFIX, _SHORTEST_KEY = "whsec_", 16


class DeliveryError(Exception):
    """The webhook did not take a post. The message never quotes its URL, which may be a secret."""


class Webhook:
    def __init__(self, url: str, secret: str | None) -> None:
        self._key = None if secret is None else _key_of(secret)
        self._headers = {"content-type": "application/json", "user-agent": "whowrote"}
        address = _parse(url)
        self.url = address._replace(auth=None).url
        if address.auth:
            self._headers |= urllib3.make_headers(basic_auth=unquote(address.auth))
        self._pool = urllib3.PoolManager(timeout=_TIMEOUT, retries=False)
        if tunnel := tunnel_to(self.url):
            proxy = urllib3.util.Url("http", host=tunnel.host, port=tunnel.port).url
            self._pool = urllib3.ProxyManager(
                proxy, proxy_headers=tunnel.headers, timeout=_TIMEOUT, retries=False
            )

    def post(self, body: bytes) -> None:
        """Post a body, and raise `DeliveryError` unless the reply is a 2xx.

        A redirect is not followed, and the reply's body is not read.
        """
        id, now = f"msg_{sha256(body).hexdigest()[:32]}", str(int(time.time()))
        headers = self._headers | {"webhook-id": id, "webhook-timestamp": now}
        if self._key is not None:
            signature = hmac.digest(self._key, f"{id}.{now}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{b64encode(signature).decode()}"
        try:
            reply = self._pool.request(
                "POST", self.url, body=body, headers=headers, redirect=False, preload_content=False
            )
        except urllib3.exceptions.HTTPError as error:
            cause = type(error.__cause__ or error).__name__
            raise DeliveryError(
                f"The webhook could not be reached ({cause}). Check its URL and that it is running."
            ) from None
        reply.close()
        if not 200 <= reply.status < 300:
            raise DeliveryError(
                f"The webhook answered {reply.status}, so the alert was not delivered. "
                "Check its URL and its log."
            )


def _parse(url: str) -> urllib3.util.Url:
    with suppress(urllib3.exceptions.LocationParseError):
        address = urllib3.util.parse_url(url.strip())
        if address.scheme in ("http", "https") and address.host:
            return address
    raise UsageError("WHOWROTE_WEBHOOK_URL must be an http or https URL, such as Slack gives you.")


def _key_of(secret: str) -> bytes:
    with suppress(ValueError):
        key = b64decode(secret.strip().removeprefix(_SECRET_PREFIX), validate=True)
        if len(key) >= _SHORTEST_KEY:
            return key
    raise UsageError(
        f"WHOWROTE_WEBHOOK_SECRET must be at least {_SHORTEST_KEY} bytes in base64. Make one with "
        "`echo whsec_$(openssl rand -base64 32)`."
    )
