"""Values that are computed when they are first used."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """A cached property.

    `functools.cached_property` gives each instance a dictionary for the garbage collector to walk
    and, before Python 3.12, makes all instances of a class share one lock.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self._compute(instance)
        setattr(instance, self._name, value)
        return value


def once(compute: Callable[[], T]) -> Callable[[], T]:
    """Return a function that computes a value once.

    `functools.cache` takes ten times as long to set up.
    """
    known: list[T] = []

    def get() -> T:
        if not known:
            known.append(compute())
        return known[0]

    return get
