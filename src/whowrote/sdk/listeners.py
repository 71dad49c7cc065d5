"""Lets an adapter hear what the code that runs under it does with any watched store."""

from contextvars import ContextVar
from typing import Protocol


class Listener(Protocol):
    def on_read(self, encoded: bytes | None) -> None:
        """Take a value in its canonical form, or None for a lookup that found nothing."""

    def on_write(self, value: object) -> None:
        """Take a value that is about to be stored, or `MISSING` for a deletion."""


listeners: ContextVar[tuple[Listener, ...]] = ContextVar("whowrote.listeners", default=())
