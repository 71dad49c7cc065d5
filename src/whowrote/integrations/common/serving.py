"""Hands a store's results over as `Reading.serve_all` has changed them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from whowrote.sdk.access import MISSING

T = TypeVar("T")


def served(items: Iterable[T], changed: Mapping[int, Any], edit: Callable[[T, Any], T]) -> list[T]:
    """Leave out what is withheld. `edit` gives an item with another value in it."""
    return [
        edit(item, changed[at]) if at in changed else item
        for at, item in enumerate(items)
        if changed.get(at) is not MISSING
    ]
