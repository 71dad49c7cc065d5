"""Ties each page to its path."""

from collections.abc import Callable
from functools import partial

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from whowrote.collector.permissions import Permissions
from whowrote.queries.api import Ledger
from whowrote.queries.catalogue import single
from whowrote.queries.gc_pause import in_bulk
from whowrote.web import asking
from whowrote.web.asking import Asker
from whowrote.web.forms import read_fields
from whowrote.web.pages import acting, incident, lists, memory, overview, revision, search, turn
from whowrote.web.pages.commands import variables_for
from whowrote.web.pages.visit import Download, Page, Redirect, Visit
from whowrote.web.rendering import render
from whowrote.web.sign_in import SignIn, is_secure

View = Callable[[Ledger, Visit], Page | Redirect | Download]

PAGES: dict[str, View] = {
    "/": overview.overview,
    "/search": search.search,
    "/incidents/{id}": incident.incident,
    "/incidents/{id}/report": incident.report,
    "/suspects": lists.suspects,
    "/memory": memory.memory,
    "/compare": memory.compare,
    "/revisions/{id}": revision.revision,
    "/revisions/{id}/lines": revision.lines,
    "/revisions/{id}/text": revision.whole_value,
    "/turns": lists.turns,
    "/turns/{id}": turn.turn,
    "/turns/{id}/text": turn.whole_text,
    "/findings": lists.findings,
}


def routes(asker: Asker, access: Permissions, door: SignIn) -> list[Route]:
    return [
        *(Route(path, partial(_serve, asker, access, door, view)) for path, view in PAGES.items()),
        Route(acting.PATH, partial(acting.act, asker, door), methods=["POST"]),
    ]


async def _serve(
    asker: Asker, access: Permissions, door: SignIn, view: View, request: Request
) -> Response:
    origin = f"{'https' if is_secure(request) else 'http'}://{request.url.netloc}"
    id, fields = request.path_params.get("id", ""), single(await read_fields(request))
    visit = Visit(request.scope["path"], id, fields, origin)

    @in_bulk()
    def respond(ledger: Ledger) -> Response:
        page = view(ledger, visit)
        if isinstance(page, Redirect):
            return RedirectResponse(page.url, 303)
        if isinstance(page, Download):
            attached = {"content-disposition": f'attachment; filename="{page.name}"'}
            return HTMLResponse(page.html, headers=attached)
        shared = {
            "visit": visit,
            "links": visit.links,
            "is_guarded": access.guards_reading,
            "takes_actions": access.takes_actions,
            "operator": door.operator(request),
            "variables": variables_for(ledger, request, origin),
            "news": acting.news_in(request),
        }
        response = render(page.template, shared | page.context)
        if shared["news"]:
            response.delete_cookie(acting.NEWS_COOKIE)
        return response

    seconds = asking.API_SECONDS if view is incident.report else asking.PAGE_SECONDS
    return await asker.run(respond, seconds)
