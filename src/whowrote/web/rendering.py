"""Fills the templates."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse

from whowrote.errors import LedgerError
from whowrote.queries.answers import replies_among
from whowrote.queries.catalogue import PREFIX, STATUS_OF
from whowrote.queries.presenting.display import (
    HOW_IT_WENT,
    SHORT_ID,
    count,
    field_name,
    safe,
    standing,
)
from whowrote.rules.completeness import STATUSES
from whowrote.rules.correlation import EXPLANATIONS
from whowrote.rules.facts import label
from whowrote.rules.inputs import EXPLAINS
from whowrote.web import links, text


def _as_text(value: object) -> object:
    """Spell out unsafe characters in whatever a template prints, before it is escaped."""
    is_plain = isinstance(value, str) and not isinstance(value, Markup)
    return safe(str(value)) if is_plain else value


_environment = Environment(
    loader=PackageLoader("whowrote.web"),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals.update(
    links=links.UNFILTERED,
    FILTERS=links.FILTERS,
    field_name=field_name,
    replies_among=replies_among,
    label=label,
    standing=standing,
    API=PREFIX,
    EXPLAINS=EXPLAINS,
    HOW_IT_WENT=HOW_IT_WENT,
    EXPLANATIONS=EXPLANATIONS,
    STATUSES=STATUSES,
)
_environment.filters.update(
    block=text.block,
    compact=text.compact,
    counted=count,
    diff_rows=text.diff_rows,
    duration=text.duration,
    excerpt=text.excerpt,
    number="{:,}".format,
    passage=text.passage,
    gist=text.gist,
    plain=text.plain,
    verbatim=text.verbatim,
    with_words=text.with_words,
    prose=text.prose,
    short=lambda id: id[:SHORT_ID],
    when=text.when,
)


def fill(template: str, context: Mapping[str, Any]) -> str:
    return _environment.get_template(template).render(context)


def render(template: str, context: Mapping[str, Any], status: int = 200) -> HTMLResponse:
    return HTMLResponse(fill(template, context), status)


def status_of(error: Exception) -> int:
    return STATUS_OF.get(type(error), STATUS_OF[LedgerError])


def render_error(
    error: Exception, status: int | None = None, back: str | None = None
) -> HTMLResponse:
    """Render an error page. `back` is the address of the page whose form was refused."""
    status = status or status_of(error)
    return render("error.html", {"status": status, "message": str(error), "back": back}, status)
