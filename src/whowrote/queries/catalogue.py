"""The queries that can be asked over HTTP, and their form there.

The server's routes, its OpenAPI document, the remote ledger and the MCP tools all come from this
one list. A query's parameters are those of its function, and its name and help are those of its
method on `Ledger`.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, get_type_hints
from urllib.parse import parse_qs, urlencode

import msgspec
from msgspec import Struct

from whowrote.errors import (
    DeadlineError,
    ForbiddenError,
    LedgerError,
    NotFoundError,
    StaleError,
    UsageError,
)
from whowrote.queries import audit, export, grounding, listings, log, new_findings, show, totals
from whowrote.queries.acting import actions, suspending
from whowrote.queries.api import Ledger
from whowrote.queries.filters import Filter
from whowrote.queries.guard import suspects
from whowrote.queries.history import holdings
from whowrote.queries.incident import incident
from whowrote.queries.lineage import blame, impact
from whowrote.queries.parameters import parameters_of
from whowrote.queries.undo import undo_plan
from whowrote.queries.why import causes

PREFIX = "/api/v1"
FORM = "application/x-www-form-urlencoded"
#: The header in which a client names the running producers whose journals it has just shipped.
COPIED = "whowrote-copied"
STATUS_OF: dict[type[Exception], int] = {
    UsageError: 400,
    ForbiddenError: 403,
    NotFoundError: 404,
    StaleError: 409,
    LedgerError: 503,
    DeadlineError: 504,
}

Fields = Mapping[str, list[str]]


class Problem(Struct):
    """Why a query has no answer. `error` is the name of the exception that Python raises."""

    error: str
    message: str


class Query:
    """One query or action, as the API offers it. A `Filter`'s fields become plain parameters."""

    def __init__(self, function: Callable[..., Any], method: Callable[..., Any]) -> None:
        self.function, self.method = function, method
        self.name = method.__name__.replace("_", "-")
        self.help = inspect.getdoc(method) or ""
        self.summary = self.help.partition("\n")[0]
        self.path = f"{PREFIX}/{self.name}"
        self.result = get_type_hints(function)["return"]
        # The first parameter is the snapshot. Those after a `*` are for other queries to give.
        named = inspect.getfullargspec(inspect.unwrap(function)).args[1:]
        self.parameters = {k: v for k, v in parameters_of(function).items() if k in named}
        self._is_filtered = self.parameters.pop("where", None) is not None
        if self._is_filtered:
            self.parameters |= parameters_of(Filter)

    def encode(self, arguments: Mapping[str, Any]) -> str:
        flat = dict(arguments)
        if self._is_filtered:
            flat |= msgspec.structs.asdict(flat.pop("where", Filter()))
        return encode_fields(flat)

    def decode(self, fields: Fields) -> dict[str, Any]:
        if unknown := sorted(fields.keys() - self.parameters.keys()):
            known = ", ".join(self.parameters)
            raise UsageError(f"{self.name} has no parameter {unknown[0][:40]!r}. It has: {known}.")
        arguments: dict[str, Any] = {}
        for name, parameter in self.parameters.items():
            if name in fields and parameter.type == Sequence[str]:
                arguments[name] = fields[name]
            elif name in fields:
                arguments[name] = convert(name, single({name: fields[name]})[name], parameter.type)
            elif parameter.is_required:
                raise UsageError(f"{self.name} needs the parameter {name!r}.")
        if self._is_filtered:
            where = {name: arguments.pop(name, None) for name in Filter.__struct_fields__}
            arguments["where"] = Filter(**where)
        return arguments


def convert(name: str, text: str, kind: Any) -> Any:
    if kind in (str, str | None):
        return text  # as it is: a key may well be "null"
    try:
        return msgspec.convert(text, kind, strict=False)
    except ValueError as error:
        raise UsageError(f"{name} cannot be {text[:40]!r}: {error}.") from None


def encode_fields(fields: Mapping[str, Any]) -> str:
    """Encode fields as a form, leaving out None and repeating the name of a list.

    Any string survives, even one with a lone surrogate.
    """
    given = [
        (name, _spelt(item))
        for name, value in fields.items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if item is not None
    ]
    return urlencode(given, errors="surrogatepass")


def _spelt(value: object) -> str:
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.astimezone()).isoformat()
    return str(value).lower() if isinstance(value, bool) else str(value)


def decode_fields(encoded: bytes) -> Fields:
    try:
        return parse_qs(encoded.decode(), keep_blank_values=True, errors="surrogatepass")
    except ValueError:
        raise UsageError("Parameters must be in UTF-8.") from None


def single(fields: Fields) -> dict[str, str]:
    """Return the one value of each field."""
    for name, values in fields.items():
        if len(values) > 1:
            raise UsageError(f"Give the parameter {name[:40]!r} only once.")
    return {name: value for name, (value,) in fields.items()}


QUERIES = (
    Query(causes.why, Ledger.why),
    Query(blame.blame, Ledger.blame),
    Query(impact.impact, Ledger.impact),
    Query(incident.incident, Ledger.incident),
    Query(log.log, Ledger.log),
    Query(show.show, Ledger.show),
    Query(audit.audit, Ledger.audit),
    Query(suspects.suspects, Ledger.suspects),
    Query(grounding.grounding, Ledger.grounding),
    Query(export.export_page, Ledger.export),
    Query(undo_plan.undo_plan, Ledger.undo_plan),
    Query(totals.overview, Ledger.overview),
    Query(listings.list_turns, Ledger.turns),
    Query(listings.list_findings, Ledger.findings),
    Query(new_findings.new_findings, Ledger.new_findings),
    Query(listings.list_readers, Ledger.readers),
    Query(holdings.holdings, Ledger.holdings),
    Query(holdings.recorded, Ledger.recorded),
    Query(suspending.list_suspensions, Ledger.suspended),
)

#: These change the ledger, so each is a function of the ledger itself, and needs the admin token.
ACTIONS = (
    Query(actions.ack, Ledger.ack),
    Query(actions.review, Ledger.review),
    Query(actions.suspend, Ledger.suspend),
    Query(actions.reinstate, Ledger.reinstate),
)
