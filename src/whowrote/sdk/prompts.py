"""Finds which of a branch's reads went into a prompt."""

import json
import threading

from whowrote.evidence.content import canonical, texts_of, try_canonical
from whowrote.evidence.events import Content
from whowrote.sdk.substrings import Substrings

MAX_TRACKED, MAX_TRACKED_BYTES = 8192, 64 << 20


class Recall:
    """The newest distinct values that a branch has read. They never leave the process."""

    __slots__ = ("_index", "_lock", "_size", "_unindexed", "_values")

    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}
        self._size = 0
        self._lock = threading.RLock()
        # A value is indexed by the first search after it was read, as many branches make none.
        self._unindexed: list[str] = []
        self._index: Substrings | None = None

    @property
    def is_empty(self) -> bool:
        return not self._values

    def add(self, digest: str, encoded: bytes) -> None:
        if digest not in self._values:
            self._values[digest] = encoded
            self._unindexed.append(digest)
            self._size += len(encoded)
            if len(self._values) > MAX_TRACKED or self._size > MAX_TRACKED_BYTES:
                self._forget_older_half()

    def _forget_older_half(self) -> None:
        with self._lock:
            digests = list(self._values)
            for digest in digests[: len(digests) // 2]:
                self._size -= len(self._values.pop(digest, b""))
            self._index = None
            self._unindexed[:] = self._values

    def found_in(self, prompt: object, *, shortest: float = 0) -> tuple[str, ...] | None:
        """Return the digests of values whose longest string is in the prompt, plain or as JSON.

        Strings with fewer than `shortest` characters are left out.
        """
        if (encoded := try_canonical(prompt)) is None:
            return None
        text = "\n".join(texts_in(encoded))
        with self._lock:
            found = self._indexed().find(text)
        return tuple(dict.fromkeys(digest for part, digest in found if len(part) >= shortest))

    def _indexed(self) -> Substrings:
        index = self._index = self._index or Substrings()
        digests = self._unindexed[:]
        del self._unindexed[: len(digests)]  # another thread may be adding
        for digest in digests:
            longest = max(texts_in(self._values.get(digest, b"null")), key=len, default="")
            for spelling in spellings(longest) if longest.strip() else ():
                index.add(spelling, digest)
        return index


def texts_in(encoded: bytes) -> list[str]:
    return texts_of(Content(json=encoded.decode()))


def spellings(text: str) -> tuple[str, ...]:
    """Return the text as it is, and as it looks inside JSON or a formatted Python value."""
    quoted = canonical(text).decode(), json.dumps(text), repr(text)
    return tuple({text, *(spelling[1:-1] for spelling in quoted)})
