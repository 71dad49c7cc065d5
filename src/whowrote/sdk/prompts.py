"""Finds which of a branch's reads went into a prompt."""

import json

from whowrote.evidence.content import canonical, texts_of
from whowrote.evidence.events import Content

MAX_TRACKED = 4096


class Recall:
    """The newest distinct values that a branch has read. They never leave the process."""

    __slots__ = ("_values", "count")

    def __init__(self) -> None:
        self._values: dict[str, tuple[int, bytes | tuple[str, ...]]] = {}
        self.count = 0

    def add(self, digest: str, encoded: bytes) -> None:
        self._values[digest] = self.count, encoded
        self.count += 1
        if len(self._values) > 2 * MAX_TRACKED:
            self._values = dict(list(self._values.items())[-MAX_TRACKED:])

    def found_in(
        self, prompt: object, *, since: int = 0, shortest: float = 0
    ) -> tuple[str, ...] | None:
        """Return the digests of values whose longest string is in the prompt, plain or as JSON.

        `since` is an earlier `count`: values last read before then are left out, as are those
        with fewer than `shortest` characters.
        """
        try:
            text = "\n".join(texts_of(Content(json=canonical(prompt).decode())))
        except Exception:  # the prompt's own code ran, and may have raised anything
            return None
        found = []
        for digest, (place, value) in list(self._values.items()):
            if place < since:
                continue
            if isinstance(value, bytes):
                value = _spellings(value)
                self._values[digest] = place, value
            if any(len(spelling) >= shortest and spelling in text for spelling in value):
                found.append(digest)
        return tuple(found)


def _spellings(encoded: bytes) -> tuple[str, ...]:
    longest = max(texts_of(Content(json=encoded.decode())), key=len, default="")
    if not longest.strip():
        return ()
    return tuple({longest, canonical(longest).decode()[1:-1], json.dumps(longest)[1:-1]})
