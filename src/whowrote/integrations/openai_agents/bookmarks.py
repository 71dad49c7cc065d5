"""Remembers how each history's newest items were numbered, so that only new ones are digested."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from whowrote.integrations.openai_agents.history import Digest, NumberedItem, entries_of

REMEMBERED_ENTRIES = 1 << 15


class _Bookmark(NamedTuple):
    """The cached positions and versions of the last items of a chat history.

    They are valid while the history's first `length` items have this fingerprint.
    """

    length: int
    fingerprint: str
    ending: list[NumberedItem]  # without their items


class Bookmarks:
    def __init__(self) -> None:
        self._marks: OrderedDict[str, _Bookmark] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def newest(
        self, namespace: str, items: list[Any], count: int, digest: Digest
    ) -> list[NumberedItem]:
        """Return entries for at least the last `count` items.

        One digest of the whole history shows whether the bookmark is valid, which saves two digests
        for each item.
        """
        try:
            fingerprint = _fingerprint(items, digest)
        except (TypeError, ValueError, OverflowError):  # they are not plain JSON
            return entries_of(items, digest)
        length, expected, ending = self._marks.get(namespace) or (0, "", [])
        start = length - len(ending)
        is_enough = length <= len(items) and start <= max(len(items) - count, 0)
        if not is_enough or expected != (
            fingerprint if length == len(items) else _fingerprint(items[:length], digest)
        ):
            start, length, ending = 0, 0, []
        known = [replace(one, item=item) for one, item in zip(ending, items[start:], strict=False)]
        added = entries_of(items[length:], digest, known)
        if added:
            kept = (ending + added)[-max(count, len(ending)) :]
            bare = [replace(entry, item=None) for entry in kept]
            self._keep(namespace, _Bookmark(len(items), fingerprint, bare))
        return known + added

    def _keep(self, namespace: str, mark: _Bookmark) -> None:
        with self._lock:
            old = self._marks.pop(namespace, None)
            self._marks[namespace] = mark
            self._size += len(mark.ending) - (len(old.ending) if old else 0)
            while self._size > REMEMBERED_ENTRIES:
                self._size -= len(self._marks.popitem(last=False)[1].ending)


def _fingerprint(items: Sequence[Any], digest: Digest) -> str:
    return digest(msgspec.msgpack.encode(items))
