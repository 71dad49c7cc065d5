"""Trades the read token for a cookie, which is signed with it so that no server keeps sessions."""

import hmac
import re
import time

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from whowrote.collector.access import Access, bearer
from whowrote.queries.catalogue import encode_fields, single
from whowrote.settings import Settings
from whowrote.web.forms import read_fields
from whowrote.web.rendering import render

PATH, OUT, COOKIE = "/sign-in", "/sign-out", "whowrote"
LIFETIME_SECONDS = 12 * 3600
_FORM_BYTES = 1 << 17
# Browsers take `//host` and `/\host` for another site, and skip white space to get there.
_IS_LOCAL = re.compile(r"/(?![/\\])[!-~]*").fullmatch


class SignIn:
    def __init__(self, access: Access, settings: Settings) -> None:
        self._access, self._token = access, settings.read_token

    def routes(self) -> list[Route]:
        return [
            Route(PATH, self._sign_in, methods=["GET", "POST"]),
            Route(OUT, self._sign_out, methods=["POST"]),
        ]

    def admits(self, request: Request) -> bool:
        if self._access.may_read(bearer(request.headers.get("authorization"))):
            return True
        cookie = request.cookies.get(COOKIE, "")
        expiry = cookie.partition(".")[0]
        is_ours = self._token and hmac.compare_digest(cookie.encode(), self._sign(expiry).encode())
        return bool(is_ours) and time.time() < int(expiry)

    def invite(self, request: Request) -> Response:
        wanted = b"?".join(filter(None, [request.scope["raw_path"], request.scope["query_string"]]))
        return RedirectResponse(f"{PATH}?{encode_fields({'next': wanted.decode('latin-1')})}", 303)

    def _sign(self, expiry: str) -> str:
        key = (self._token or "").encode(errors="replace")
        return f"{expiry}.{hmac.digest(key, f'signed in until {expiry}'.encode(), 'sha256').hex()}"

    async def _sign_in(self, request: Request) -> Response:
        fields = single(await read_fields(request, _FORM_BYTES))
        wanted = fields["next"] if _IS_LOCAL(fields.get("next", "")) else "/"
        response = RedirectResponse(wanted, 303)
        is_attempt = request.method == "POST"
        if is_attempt and self._access.may_read(fields.get("token", "").strip()):
            response.set_cookie(
                COOKIE,
                self._sign(str(int(time.time()) + LIFETIME_SECONDS)),
                max_age=LIFETIME_SECONDS,
                httponly=True,
                samesite="lax",  # so that a link from a chat or an alert opens at once
                secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto")),
            )
        elif is_attempt or not self.admits(request):
            context = {"next": wanted, "is_wrong": is_attempt, "has_token": bool(self._token)}
            return render("sign_in.html", context, 403 if is_attempt else 200)
        return response

    async def _sign_out(self, _: Request) -> Response:
        response = RedirectResponse(PATH, 303)
        response.delete_cookie(COOKIE)
        return response
