"""Where LangGraph's own stores differ: what they make of a value, and which database they use."""

import json
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from langgraph.store.base import BaseStore


def _through_sqlite(value: Mapping[str, Any]) -> Any:
    """Return a value as SQLite's store gives it back, using that store's own JSON library."""
    library = sys.modules["langgraph.store.sqlite.base"].orjson
    return library.loads(library.dumps(dict(value)))


def _jsonb_number(text: str) -> Any:
    """Parse a number as `jsonb` stores it: with no exponent and no negative zero."""
    return json.loads(f"{Decimal(text):f}") + 0


_decode_jsonb = json.JSONDecoder(parse_float=_jsonb_number).decode


def _through_jsonb(value: Mapping[str, Any]) -> Any:
    """Return a value as PostgreSQL's store gives it back."""
    return _decode_jsonb(json.dumps(dict(value)))


class Backend(NamedTuple):
    round_trip: Callable[[Mapping[str, Any]], Any] = dict
    engine: Literal["sqlite", "postgres"] | None = None

    def as_stored(self, value: Mapping[str, Any]) -> Any:
        """Return a value as a read will give it back.

        If it cannot be stored, return it unchanged.
        """
        try:
            return self.round_trip(value)
        except Exception:
            return value


_BY_BASE_CLASS = {
    "BaseSqliteStore": Backend(_through_sqlite, "sqlite"),
    "BasePostgresStore": Backend(_through_jsonb, "postgres"),
}


def backend_of(store: BaseStore) -> Backend:
    """Identify a store's backend by class name, since its package may not be installed."""
    names = (kind.__name__ for kind in type(store).__mro__)
    return next((_BY_BASE_CLASS[name] for name in names if name in _BY_BASE_CLASS), Backend())
