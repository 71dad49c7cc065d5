"""Reads a request's fields."""

from starlette.requests import Request

from whowrote.errors import UsageError
from whowrote.queries.catalogue import FORM, Fields, decode_fields

MAX_BODY_BYTES = 4 << 20


async def read_fields(request: Request, limit: int = MAX_BODY_BYTES) -> Fields:
    """Return the fields of the URL, together with those of a POST's body."""
    body = bytearray()
    if request.method == "POST":
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise UsageError(f"This request's body may have at most {limit:,} bytes.")
        if body and request.headers.get("content-type", "").partition(";")[0].strip() != FORM:
            raise UsageError(f"Content-Type must be {FORM}.")
    return decode_fields(b"&".join(filter(None, [request.scope["query_string"], bytes(body)])))
