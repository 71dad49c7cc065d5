"""Trades a token for a cookie, which is signed with that token so that no server keeps sessions."""

import hmac
import re
import time
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from whowrote.collector.permissions import Permissions, bearer
from whowrote.errors import ForbiddenError
from whowrote.queries.catalogue import encode_fields, single
from whowrote.settings import Settings
from whowrote.web.forms import read_fields
from whowrote.web.rendering import render

PATH, OUT = "/sign-in", "/sign-out"
COOKIE, ADMIN_COOKIE = "whowrote", "whowrote-admin"
LIFETIME_SECONDS, ADMIN_LIFETIME_SECONDS = 12 * 3600, 3600
MOST_NAME_CHARACTERS = 100
_FORM_BYTES = 1 << 17
# Browsers take `//host` and `/\host` for another site, and skip white space to get there.
_IS_LOCAL = re.compile(r"/(?![/\\])[!-~]*").fullmatch


class Operator(NamedTuple):
    """Someone who has signed in with the admin token."""

    name: str
    proof: str  # each of their forms holds it, and no other site's page can read it


def local_address(wanted: str) -> str:
    return wanted if _IS_LOCAL(wanted) else "/"


def is_secure(request: Request) -> bool:
    return "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))


def require_own_form(request: Request) -> None:
    """Refuse a form from another origin. `SameSite` cannot, as it counts all ports as one site."""
    if request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        raise ForbiddenError("That form was sent by another site's page, so nothing was done.")


def _signature(key: str, text: str) -> str:
    return hmac.digest(key.encode(errors="replace"), text.encode(errors="replace"), "sha256").hex()


def _cookie(key: str, expiry: str, name: str) -> str:
    """Return a signed cookie's value. `name` is in hex, and empty for a reader."""
    return f"{expiry}.{name}.{_signature(key, f'{name} is signed in until {expiry}')}"


def _name_in(cookie: str, key: str | None) -> str | None:
    """Return the name in a cookie, or None if it has expired or was not signed with this key."""
    expiry, name, *_ = *cookie.split("."), ""
    if not key or not hmac.compare_digest(cookie.encode(), _cookie(key, expiry, name).encode()):
        return None
    return bytes.fromhex(name).decode() if time.time() < int(expiry) else None


class SignIn:
    def __init__(self, access: Permissions, settings: Settings) -> None:
        self._access, self._token, self._admin = access, settings.read_token, settings.admin_token

    def routes(self) -> list[Route]:
        return [
            Route(PATH, self._sign_in, methods=["GET", "POST"]),
            Route(OUT, self._sign_out, methods=["POST"]),
        ]

    def admits(self, request: Request) -> bool:
        return (
            self._access.may_read(bearer(request.headers.get("authorization")))
            or _name_in(request.cookies.get(COOKIE, ""), self._token) is not None
            or self.operator(request) is not None
        )

    def operator(self, request: Request) -> Operator | None:
        cookie = request.cookies.get(ADMIN_COOKIE, "")
        name = _name_in(cookie, self._admin)
        return Operator(name, _signature(self._admin or "", f"form of {cookie}")) if name else None

    def require_operator(self, request: Request, proof: str) -> Operator:
        """Return the operator who sent a form, or raise.

        The form's `proof` is always checked, since browsers report a form's origin only over TLS or
        loopback.
        """
        require_own_form(request)
        if (operator := self.operator(request)) is None:
            raise ForbiddenError(
                "Actions need the admin token, and a sign-in with it lasts an hour. Nothing was "
                "recorded. Go back, and sign in to act."
            )
        if not hmac.compare_digest(proof.encode(errors="replace"), operator.proof.encode()):
            raise ForbiddenError(
                "That form is from an earlier sign-in, or from another site. Nothing was "
                "recorded. Load the page again."
            )
        return operator

    def invite(self, request: Request) -> Response:
        wanted = b"?".join(filter(None, [request.scope["raw_path"], request.scope["query_string"]]))
        return RedirectResponse(f"{PATH}?{encode_fields({'next': wanted.decode('latin-1')})}", 303)

    async def _sign_in(self, request: Request) -> Response:
        fields = single(await read_fields(request, _FORM_BYTES))
        response = RedirectResponse(local_address(fields.get("next", "")), 303)
        to_act = "act" in fields and self._access.takes_actions
        if request.method == "POST":
            require_own_form(request)
            refusal = self._admit(request, response, fields, to_act=to_act)
            if refusal is None:
                return response
        elif self.operator(request) if to_act else self.admits(request):
            return response
        else:
            refusal = None
        context = {
            "refusal": refusal,
            "to_act": to_act or refusal == "no-name",
            "has_token": bool(self._token or self._admin),
            "name": fields.get("name", ""),
            "most": MOST_NAME_CHARACTERS,
        }
        return render("sign_in.html", context, 403 if refusal else 200)

    def _admit(
        self, request: Request, response: Response, fields: dict[str, str], *, to_act: bool
    ) -> str | None:
        """Set the cookies that the token earns, or say why it earns none."""
        token, name = fields.get("token", "").strip(), fields.get("name", "").strip()
        is_admin = self._access.may_act(token)
        if not is_admin and (to_act or not self._access.may_read(token)):
            return "wrong-token"
        if is_admin and not 0 < len(name) <= MOST_NAME_CHARACTERS:
            return "no-name"
        for cookie, key, holder, seconds in (
            (COOKIE, self._token, "", LIFETIME_SECONDS),
            (ADMIN_COOKIE, self._admin if is_admin else None, name, ADMIN_LIFETIME_SECONDS),
        ):
            if key:
                expiry = str(int(time.time()) + seconds)
                response.set_cookie(
                    cookie,
                    _cookie(key, expiry, holder.encode(errors="replace").hex()),
                    max_age=seconds,
                    httponly=True,
                    samesite="lax",  # so that a link from a chat or an alert opens at once
                    secure=is_secure(request),
                )
        return None

    async def _sign_out(self, request: Request) -> Response:
        require_own_form(request)
        response = RedirectResponse(PATH, 303)
        response.delete_cookie(COOKIE)
        response.delete_cookie(ADMIN_COOKIE)
        return response
