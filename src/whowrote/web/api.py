"""The JSON API: one route for each query in the catalogue."""

from functools import cache, partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from whowrote.queries.api import Ledger
from whowrote.queries.catalogue import (
    COPIED,
    PREFIX,
    QUERIES,
    Query,
    convert,
    decode_fields,
    single,
)
from whowrote.queries.presenting.display import to_json
from whowrote.web import asking, openapi
from whowrote.web.asking import Asker
from whowrote.web.forms import read_fields

JSON = "application/json"


def routes(asker: Asker) -> list[Route]:
    return [
        Route(f"{PREFIX}/openapi.json", _describe),
        *(Route(q.path, partial(_answer, asker, q), methods=["GET", "POST"]) for q in QUERIES),
    ]


async def _answer(asker: Asker, query: Query, request: Request) -> Response:
    arguments = query.decode(await read_fields(request))
    copied = copied_by(request)

    def ask(ledger: Ledger) -> str:
        with ledger.snapshot(query.function) as snapshot:
            result = query.function(snapshot, **arguments)
        return to_json(result)

    return Response(await asker.run(ask, asking.API_SECONDS, copied), media_type=JSON)


def copied_by(request: Request) -> dict[str, int]:
    """Map each running producer whose journal the client has shipped to the last event's number."""
    shipped = single(decode_fields(request.headers.get(COPIED, "").encode()))
    return {producer: convert(COPIED, seq, int) for producer, seq in shipped.items()}


async def _describe(_: Request) -> Response:
    return Response(_document(), media_type=JSON)


@cache
def _document() -> str:
    return to_json(openapi.document(), indent=1)
