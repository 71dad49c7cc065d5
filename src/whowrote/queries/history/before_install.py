"""Values that are older than the install: no write left them, so only reads tell of them."""

from collections.abc import Iterable
from typing import NamedTuple

from whowrote.ledger.indexes.reads import (
    UnverifiedRead,
    unverified_in_namespace,
    unverified_in_records,
)
from whowrote.queries.nodes import ORDER, Node
from whowrote.queries.snapshot import Snapshot


class Unwritten(NamedTuple):
    """A value that was read, and that no recorded write left. It may be older than the install."""

    time: int  # it was first read no later than this
    id: str
    record: str


class OlderValues:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._unwritten: dict[str, list[Unwritten]] = {}

    def in_records(self, records: Iterable[str]) -> list[Unwritten]:
        wanted: dict[str, list[Unwritten]] = {record: [] for record in records}
        found = self._unwritten_among(unverified_in_records(self._snapshot.session, wanted))
        for value in found:
            wanted[value.record].append(value)
        self._unwritten |= wanted
        return found

    def in_namespace(self, namespace: str) -> list[Unwritten]:
        return self._unwritten_among(unverified_in_namespace(self._snapshot.session, namespace))

    def _unwritten_among(self, reads: list[UnverifiedRead]) -> list[Unwritten]:
        snapshot, found = self._snapshot, [Unwritten(*read) for read in reads]
        snapshot.load_histories({value.record for value in found})
        return [v for v in found if v.id not in snapshot.history(v.record).by_beginning[1]]

    def node(self, value: Unwritten) -> Node | None:
        node = self._snapshot.unrecorded(value.record, value.id)
        return node if node and node.is_older else None

    def of(self, record: str) -> list[Node]:
        """Return a record's values from before the install, in the order first read."""
        if record not in self._unwritten:
            self.in_records([record])
        return sorted(filter(None, map(self.node, self._unwritten[record])), key=ORDER)
