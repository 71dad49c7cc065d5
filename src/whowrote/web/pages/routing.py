"""Ties each page to its path."""

from collections.abc import Callable
from functools import partial

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from whowrote.collector.access import Access
from whowrote.queries.api import Ledger
from whowrote.queries.catalogue import single
from whowrote.web import asking
from whowrote.web.asking import Asker
from whowrote.web.forms import read_fields
from whowrote.web.pages import lists, memory, overview, search, turn
from whowrote.web.pages.visit import Page, Redirect, Visit
from whowrote.web.rendering import render

View = Callable[[Ledger, Visit], Page | Redirect]

PAGES: dict[str, View] = {
    "/": overview.overview,
    "/search": search.search,
    "/memory": memory.memory,
    "/revisions/{id}": memory.revision,
    "/turns": lists.turns,
    "/turns/{id}": turn.turn,
    "/findings": lists.findings,
}


def routes(asker: Asker, access: Access) -> list[Route]:
    return [Route(path, partial(_serve, asker, access, view)) for path, view in PAGES.items()]


async def _serve(asker: Asker, access: Access, view: View, request: Request) -> Response:
    id, origin = request.path_params.get("id", ""), str(request.base_url).rstrip("/")
    visit = Visit(request.scope["path"], id, single(await read_fields(request)), origin)

    def respond(ledger: Ledger) -> Response:
        page = view(ledger, visit)
        if isinstance(page, Redirect):
            return RedirectResponse(page.url, 303)
        shared = {"visit": visit, "is_guarded": access.guards_reading}
        return render(page.template, page.context | shared)

    return await asker.run(respond, asking.PAGE_SECONDS)
