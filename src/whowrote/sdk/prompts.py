"""Finds which of a branch's reads went into a prompt."""

import json

from whowrote.evidence.content import canonical, texts_of
from whowrote.evidence.events import Content

MAX_TRACKED, MAX_TRACKED_BYTES = 8192, 64 << 20


class Recall:
    """The newest distinct values that a branch has read. They never leave the process."""

    __slots__ = ("_size", "_sizes", "_values")

    def __init__(self) -> None:
        self._values: dict[str, bytes | tuple[str, ...]] = {}
        self._sizes: dict[str, int] = {}
        self._size = 0

    def add(self, digest: str, encoded: bytes) -> None:
        if digest not in self._values:
            self._values[digest], self._sizes[digest] = encoded, len(encoded)
            self._size += len(encoded)
            if len(self._values) > MAX_TRACKED or self._size > MAX_TRACKED_BYTES:
                self._forget_older_half()

    def _forget_older_half(self) -> None:
        digests = list(self._values)
        for digest in digests[: len(digests) // 2]:
            self._values.pop(digest, None)
            self._size -= self._sizes.pop(digest, 0)

    def found_in(self, prompt: object, *, shortest: float = 0) -> tuple[str, ...] | None:
        """Return the digests of values whose longest string is in the prompt, plain or as JSON.

        Strings with fewer than `shortest` characters are left out.
        """
        try:
            text = "\n".join(texts_in(canonical(prompt)))
        except Exception:  # the prompt's own code ran, and may have raised anything
            return None
        found = []
        for digest, value in list(self._values.items()):
            if isinstance(value, bytes):
                longest = max(texts_in(value), key=len, default="")
                value = self._values[digest] = spellings(longest) if longest.strip() else ()
            if any(len(spelling) >= shortest and spelling in text for spelling in value):
                found.append(digest)
        return tuple(found)


def texts_in(encoded: bytes) -> list[str]:
    return texts_of(Content(json=encoded.decode()))


def spellings(text: str) -> tuple[str, ...]:
    """Return the text as it is, and as it looks inside JSON or a formatted Python value."""
    quoted = canonical(text).decode(), json.dumps(text), repr(text)
    return tuple({text, *(spelling[1:-1] for spelling in quoted)})
