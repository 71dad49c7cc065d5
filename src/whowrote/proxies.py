"""The proxy that `HTTPS_PROXY` and `NO_PROXY` choose for a collector."""

import os
from base64 import b64encode
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from whowrote.errors import UsageError


class Tunnel(NamedTuple):
    host: str
    port: int
    headers: dict[str, str]  # for the proxy alone


def tunnel_to(endpoint: str) -> Tunnel | None:
    """Return the proxy for an `https` endpoint, if any.

    An `http` endpoint is always reached directly, since a proxy could read its evidence.
    """
    url, given = urlsplit(endpoint), os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")
    if url.scheme != "https" or not given:
        return None
    from urllib.request import proxy_bypass

    if proxy_bypass(url.netloc):
        return None
    try:
        proxy = urlsplit(given if "://" in given else f"http://{given}")
        if proxy.scheme != "http" or not proxy.hostname:
            raise ValueError
        tunnel = Tunnel(proxy.hostname, proxy.port or 80, {})
    except ValueError:
        raise UsageError(
            "HTTPS_PROXY must be an http URL, such as http://proxy:3128. To reach the collector "
            "directly, add its host to NO_PROXY."
        ) from None
    if proxy.username:
        secret = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        tunnel.headers["Proxy-Authorization"] = f"Basic {b64encode(secret.encode()).decode()}"
    return tunnel
