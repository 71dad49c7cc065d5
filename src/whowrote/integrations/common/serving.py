"""Applies the changes that `Reading.serve_all` asks for to a store's results."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from whowrote.sdk.access import MISSING

T = TypeVar("T")


def served(items: Iterable[T], changed: Mapping[int, Any], edit: Callable[[T, Any], T]) -> list[T]:
    """Return the items without those that are withheld. `edit` gives an item a new value."""
    return [
        edit(item, changed[at]) if at in changed else item
        for at, item in enumerate(items)
        if changed.get(at) is not MISSING
    ]
