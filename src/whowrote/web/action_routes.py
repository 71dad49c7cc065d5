"""The API's routes for actions. Each takes a POST with the admin token in its header.

A browser sends that header across sites only with the server's permission, which is never given.
"""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from whowrote.collector.permissions import Permissions, bearer
from whowrote.queries.api import Ledger
from whowrote.queries.catalogue import ACTIONS, Query
from whowrote.queries.presenting.display import to_json
from whowrote.web import api, asking
from whowrote.web.asking import Asker
from whowrote.web.forms import read_fields

PATHS = frozenset(action.path for action in ACTIONS)


def routes(asker: Asker, access: Permissions) -> list[Route]:
    return [Route(a.path, partial(_act, asker, access, a), methods=["POST"]) for a in ACTIONS]


async def _act(asker: Asker, access: Permissions, action: Query, request: Request) -> Response:
    access.require_admin(bearer(request.headers.get("authorization")))
    arguments = action.decode(await read_fields(request))

    def act(ledger: Ledger) -> str:
        return to_json(action.function(ledger, **arguments))

    answer = await asker.run(act, asking.API_SECONDS, api.copied_by(request))
    return Response(answer, media_type=api.JSON)
