"""Puts the pages and the API together, behind one guard."""

from collections.abc import Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whowrote.collector.permissions import NO_READING_TOKEN, Permissions
from whowrote.errors import UsageError, WhowroteError
from whowrote.ledger.database import Database
from whowrote.queries.catalogue import PREFIX, Problem
from whowrote.queries.presenting.display import to_json
from whowrote.settings import Settings
from whowrote.web import action_routes, api, sign_in
from whowrote.web.asking import Asker
from whowrote.web.pages import acting, routing
from whowrote.web.rendering import render_error, status_of
from whowrote.web.sign_in import SignIn

STATIC = "/static"
HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}
_NO_PATH = (
    f"Nothing is at this address. Queries are listed in {PREFIX}/openapi.json, and OTLP goes to "
    "/v1/traces and /v1/logs."
)
_NO_TOKEN = f"{NO_READING_TOKEN} The sending token, WHOWROTE_TOKEN, reads nothing."


def make_app(
    database: Database,
    settings: Settings,
    access: Permissions,
    settle: Callable[[], None] | None = None,
) -> ASGIApp:
    asker, door = Asker(database, settings, settle), SignIn(access, settings)
    inner = Starlette(
        routes=[
            *routing.routes(asker, access, door),
            *api.routes(asker),
            *action_routes.routes(asker, access),
            *door.routes(),
            Mount(STATIC, StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        exception_handlers={WhowroteError: _on_error, HTTPException: _on_error},
    )
    inner.router.redirect_slashes = False

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        """Require a token or a sign-in, except for static files and paths that check their own."""
        request, is_static = Request(scope), scope["path"].startswith(f"{STATIC}/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"cache-control": "no-cache" if is_static else "no-store"}
                MutableHeaders(scope=message).update(HEADERS | caching)
            await send(message)

        app: ASGIApp
        checks_its_own = scope["path"] in (
            sign_in.PATH,
            sign_in.OUT,
            acting.PATH,
            *action_routes.PATHS,
        )
        if is_static or checks_its_own or door.admits(request):
            app = inner
        elif _wants_json(request):
            app = _failure(request, 401, UsageError(_NO_TOKEN))
            app.headers["www-authenticate"] = "Bearer"
        else:
            app = door.invite(request)
        await app(scope, receive, send_with_headers)

    return guarded


async def _on_error(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return _failure(request, status_of(error), error)
    # Never a NotFoundError: a client with a wrong endpoint would take that for "no match".
    cause = UsageError(_NO_PATH if error.status_code == 404 else f"{error.detail}.")
    response = _failure(request, error.status_code, cause)
    response.headers.update(error.headers or {})
    return response


def _failure(request: Request, status: int, error: Exception) -> Response:
    if _wants_json(request):
        body = to_json(Problem(type(error).__name__, str(error)))
        return Response(body, status, media_type=api.JSON)
    return render_error(error, status)


def _wants_json(request: Request) -> bool:
    """Say whether to answer in JSON: for the API, or for a POST that is not from a page's form."""
    path: str = request.scope["path"]
    is_form = path in (sign_in.PATH, sign_in.OUT, acting.PATH)
    return path.startswith("/api/") or (request.method not in ("GET", "HEAD") and not is_form)
