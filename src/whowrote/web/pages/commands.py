"""Adds settings to the commands that a page shows, so that they work in any terminal."""

import shlex

from starlette.requests import Request

from whowrote.collector.permissions import is_loopback
from whowrote.queries.api import Ledger


def variables_for(ledger: Ledger, request: Request, origin: str) -> str:
    """Return the variables to put before `whowrote`.

    A shared ledger is named by its collector, as its URL may hold a password.
    """
    settings = ledger.settings
    is_here = is_loopback(request.url.hostname or "") and "x-forwarded-for" not in request.headers
    if ledger.database.is_shared or not is_here:
        variables = {"ENDPOINT": settings.pages_url or origin}
    else:
        variables = {"HOME": settings.home, "LEDGER": settings.ledger or ""}
    return "".join(f"WHOWROTE_{name}={shlex.quote(to)} " for name, to in variables.items() if to)
