"""Fills the templates."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse

from whowrote.queries.catalogue import PREFIX
from whowrote.queries.presenting.display import HOW_IT_WENT, SHORT_ID, count, safe, standing
from whowrote.rules.completeness import STATUSES
from whowrote.rules.correlation import EXPLANATIONS
from whowrote.rules.facts import label
from whowrote.rules.inputs import EXPLAINS
from whowrote.web import links, text


def _as_text(value: object) -> object:
    """Whatever a template prints passes through here, before it is escaped."""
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
    links=links,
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
    prose=text.prose,
    short=lambda id: id[:SHORT_ID],
    when=text.when,
)


def render(template: str, context: Mapping[str, Any], status: int = 200) -> HTMLResponse:
    return HTMLResponse(_environment.get_template(template).render(context), status)
