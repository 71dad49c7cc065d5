"""Where LangGraph's own stores differ: what they make of a value, and which database they use."""

import json
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from langgraph.store.base import BaseStore


def _through_sqlite(value: Mapping[str, Any]) -> Any:
    """Use the store's own library: which package it imports as `orjson` depends on its version."""
    library = sys.modules["langgraph.store.sqlite.base"].orjson
    return library.loads(library.dumps(dict(value)))


def _jsonb_number(text: str) -> Any:
    """`jsonb` has no exponents and no negative zero, so 1e16 comes back as an integer."""
    return json.loads(f"{Decimal(text):f}") + 0


_decode_jsonb = json.JSONDecoder(parse_float=_jsonb_number).decode


def _through_jsonb(value: Mapping[str, Any]) -> Any:
    """The driver writes and reads `jsonb` with the standard library."""
    return _decode_jsonb(json.dumps(dict(value)))


class Backend(NamedTuple):
    round_trip: Callable[[Mapping[str, Any]], Any] = dict
    engine: Literal["sqlite", "postgres"] | None = None

    def as_stored(self, value: Mapping[str, Any]) -> Any:
        """Return what a read will give back. If there is no such form, the store will say so."""
        try:
            return self.round_trip(value)
        except Exception:
            return value


_BY_BASE_CLASS = {
    "BaseSqliteStore": Backend(_through_sqlite, "sqlite"),
    "BasePostgresStore": Backend(_through_jsonb, "postgres"),
}


def backend_of(store: BaseStore) -> Backend:
    """Go by name, as each backend is a package of its own that may not be installed."""
    names = (kind.__name__ for kind in type(store).__mro__)
    return next((_BY_BASE_CLASS[name] for name in names if name in _BY_BASE_CLASS), Backend())
