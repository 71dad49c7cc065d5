"""Says what to do about a failed connection to a collector."""

import http.client
import ssl


def _advice_on(error: BaseException, endpoint: str) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            "Use a host name that its certificate lists. If a private authority signed that, set "
            "SSL_CERT_FILE to the authority's certificate."
        )
    if isinstance(error, ssl.SSLError):
        return "If it does not serve TLS, start its address with http://."
    is_hung_up = isinstance(error, ConnectionResetError | http.client.BadStatusLine)
    if is_hung_up and endpoint.startswith("http:"):
        return "If it serves TLS, start its address with https://."
    return "Start it, or check WHOWROTE_ENDPOINT."


def out_of_reach(error: BaseException, endpoint: str) -> str:
    """Finish a sentence about the collector with the error, and add what to try next."""
    return f"is out of reach: {error}. {_advice_on(error, endpoint)}"
