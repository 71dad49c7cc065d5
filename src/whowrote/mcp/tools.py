"""The queries that a model may ask, made from the same catalogue as the HTTP API."""

import time
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from whowrote import runtime
from whowrote.ledger.database import deadline
from whowrote.queries.catalogue import QUERIES, Query, decode_fields, encode_fields
from whowrote.queries.parameters import object_schema
from whowrote.rules.findings import FIXES

QUERY_SECONDS = 60.0

_OFFERED = ("why", "blame", "impact", "show", "log", "suspects", "audit", "undo-plan")
_FOR_PROGRAMS = {"judged", "roots"}  # `undo` passes these from one of its queries to the next
#: A model should read one revision for a line that 500 revisions kept, as a person does.
_DEFAULTS = {"fold": True}


class Tool:
    def __init__(self, query: Query) -> None:
        self._query = query
        self.name, self.description = query.method.__name__, query.help
        self._defaults = {name: _DEFAULTS[name] for name in _DEFAULTS if name in query.parameters}
        self.schema = object_schema(
            {
                name: parameter._replace(default=self._defaults.get(name, parameter.default))
                for name, parameter in query.parameters.items()
                if name not in _FOR_PROGRAMS
            }
        )

    def call(self, given: Mapping[str, Any]) -> Struct:
        """Run the query.

        The ledger is opened for each call, so the server can start without one.
        """
        given = {name: value for name, value in given.items() if name not in _FOR_PROGRAMS}
        fields = decode_fields(encode_fields(self._defaults | given).encode())
        arguments = self._query.decode(fields)
        if where := arguments.pop("where", None):
            arguments |= msgspec.structs.asdict(where)
        deadline.set(time.monotonic() + QUERY_SECONDS)
        with runtime.open() as ledger:
            result: Struct = getattr(ledger, self.name)(**arguments)
        return result


_QUERIES = [query for query in QUERIES if query.name in _OFFERED]
TOOLS = {tool.name: tool for tool in map(Tool, _QUERIES)}


def vocabulary() -> set[str]:
    """Collect the fixed words that results can hold, such as statuses and the names of rules."""
    words: set[str] = set(FIXES)
    waiting: list[Any] = [msgspec.json.schema_components([query.result for query in _QUERIES])[1]]
    while waiting:
        part = waiting.pop()
        if isinstance(part, dict):
            words.update(part.get("enum", ()))
            waiting += part.values()
        elif isinstance(part, list):
            waiting += part
    return words
