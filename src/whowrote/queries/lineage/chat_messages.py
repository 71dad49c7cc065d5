"""Finds the messages that a read of a chat history took in. Such a read names only a range."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from operator import attrgetter

from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.queries.nodes import ORDER, Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.copies import CopyIndex
from whowrote.rules.facts import ReadFact
from whowrote.rules.history import StoredRevision
from whowrote.rules.order import latest_time, precedes
from whowrote.rules.statements import Text

_PAGE = 100
_BEGAN, _OLDEST_FIRST = attrgetter("began"), attrgetter("began", "ended", "id")


class ChatMessages:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._in_namespace: dict[str, list[StoredRevision]] = {}
        self._indexes: dict[str, Callable[[Text, int], list[Node]]] = {}
        #: By the read's id(), which is not reused while the snapshot holds its turn.
        self._read: dict[tuple[int, int | None], list[Node]] = {}

    def like(self, namespace: str, new: Text, before: int) -> list[Node]:
        """Return a history's messages from up to `before` that a new text may copy.

        Each read of a history covers nearly all earlier messages, so one index serves them all.
        """
        if namespace not in self._indexes:
            nodes = sorted(self._nodes(self._revisions_in(namespace)), key=ORDER)
            texts = ((node.time, node, self._snapshot.text(node.content)) for node in nodes)
            # A write asks the same for each of the earlier turns of its session.
            self._indexes[namespace] = lru_cache(maxsize=1)(CopyIndex(texts).like)
        return self._indexes[namespace](new, before)

    def read_by(self, read: ReadFact, latest: int | None = None) -> list[Node]:
        """Return the messages that a read took in, or only the `latest` of them, oldest first."""
        if (found := self._read.get(key := (id(read), latest))) is None:
            found = sorted(islice(self._newest_first(read), latest), key=ORDER)
            if latest is not None:  # all of them, for every read, would take too much memory
                self._read[key] = found
        return found

    def is_in(self, read: ReadFact, node: Node) -> bool:
        if not read.covers(node.key):
            return False
        return node.id in [each.id for each in self._snapshot.history(node.record).candidates(read)]

    def _newest_first(self, read: ReadFact) -> Iterator[Node]:
        revisions, skew = self._revisions_in(read.record), self._snapshot.skew
        for end in range(bisect_right(revisions, latest_time(read) + skew, key=_BEGAN), 0, -_PAGE):
            page = revisions[max(0, end - _PAGE) : end]
            nodes = self._nodes([each for each in page if not precedes(read, each, skew)])
            yield from (node for node in reversed(nodes) if self.is_in(read, node))

    def _revisions_in(self, namespace: str) -> list[StoredRevision]:
        if (prefix := namespace[:NAMESPACE_WIDTH]) not in self._in_namespace:
            histories = self._snapshot.histories_in(prefix).values()
            revisions = (revision for history in histories for revision in history.revisions)
            self._in_namespace[prefix] = sorted(revisions, key=_OLDEST_FIRST)
        return self._in_namespace[prefix]

    def _nodes(self, revisions: list[StoredRevision]) -> list[Node]:
        self._snapshot.load(revision.trace for revision in revisions)
        nodes = (self._snapshot.node(revision.id, revision.trace) for revision in revisions)
        return [node for node in nodes if node and node.content]
