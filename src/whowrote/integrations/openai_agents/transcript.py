"""Records the reads and changes of one chat history, at a cost that does not grow with it."""

from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import lru_cache
from typing import Any, TypeVar

from msgspec.structs import replace

from whowrote.integrations.common.attempts import together
from whowrote.integrations.openai_agents.history import (
    NumberedItem,
    in_place_of,
    key_at,
    ranges_in,
    records_in,
)
from whowrote.sdk.memory import Memory
from whowrote.sdk.process import process
from whowrote.sdk.producer import LocalProducer
from whowrote.sdk.reads import Reading, Sighting
from whowrote.sdk.scopes import compaction
from whowrote.sdk.writes import WriteAttempt

T = TypeVar("T")
REMEMBERED_HISTORIES = 1 << 16


@lru_cache(maxsize=1)
def _sent_by(producer: LocalProducer) -> OrderedDict[tuple[str, str], tuple[int, str]]:
    """Return a cache of the items that a producer has already sent from each chat history.

    It holds their first position and last version. The producer's own cache has an entry for each
    item, so a few long chats would overflow that one.
    """
    return OrderedDict()


class Transcript:
    def __init__(self, memory: Memory, namespace: str) -> None:
        self.memory, self.namespace = memory, namespace
        self._id = memory.name, namespace
        self._sent = _sent_by(process.producer())

    def serve(self, reading: Reading, entries: Sequence[NumberedItem]) -> dict[int, Any]:
        """Record a read as a range. Items that this process has yet to send also go one by one.

        Return, by its place among `entries`, what to give in place of each suspended item.
        """
        replacements = self.replacements(reading, entries)
        if replacements:
            withheld = (entries[at] for at in replacements)
            reading.serve_all([(self.namespace, entry.key, entry.item) for entry in withheld])
            entries = [  # a range must not cover withheld items
                replace(entry, is_stand_in=True) if at in replacements else entry
                for at, entry in enumerate(entries)
            ]
        self._introduce(reading, entries)
        self._saw_ranges(reading, entries)
        return replacements

    def replacements(self, reading: Reading, entries: Sequence[NumberedItem]) -> dict[int, Any]:
        if not reading.may_withhold(self.namespace):
            return {}
        given = (reading.allowed(self.namespace, entry.key, entry.item) for entry in entries)
        return {
            at: in_place_of(entry.item, item)
            for at, (entry, item) in enumerate(zip(entries, given, strict=True))
            if item is not entry.item
        }

    def _saw_ranges(self, reading: Reading, entries: Sequence[NumberedItem]) -> None:
        for run in ranges_in(entries):
            first, last = run[0], run[-1]
            end = key_at(last.position + 1) if last is entries[-1] else None
            place = self.namespace, last.key
            reading.saw(*place, last.item, since=first.key, version=last.version, next=end)

    def _saw_each(self, reading: Reading, entries: Sequence[NumberedItem]) -> Sequence[Sighting]:
        return reading.saw_all((self.namespace, entry.key, entry.item) for entry in entries)

    def _introduce(self, reading: Reading, entries: Sequence[NumberedItem]) -> None:
        if not (records := records_in(entries)):
            return
        first, version = self._sent.get(self._id, (0, ""))
        start = records[0].position
        known = next((entry.position for entry in records if entry.version == version), None)
        if known is None:
            known = start - 1
            first = first if records[0].before == version else start
        if news := [one for one in records if not first <= one.position <= known]:
            self._saw_each(reading, news)
        self._remember(min(first, start), records[-1].version)

    def _remember(self, first: int, version: str) -> None:
        self._sent.pop(self._id, None)
        self._sent[self._id] = first, version
        if len(self._sent) > REMEMBERED_HISTORIES:
            self._sent.popitem(last=False)

    def _moved(self, old: str, new: str) -> None:
        first, version = self._sent.get(self._id, (0, ""))
        if version == old:
            self._remember(first, new)

    def _put(self, entry: NumberedItem, parents: Sequence[Sighting] | None = None) -> WriteAttempt:
        options = {"before": entry.before}
        return self.memory.write(
            self.namespace, entry.key, entry.item, derived_from=parents, options=options
        )

    async def add(self, added: Sequence[NumberedItem], call: Callable[[], Awaitable[T]]) -> T:
        records = records_in(added)
        attempts = [*map(self._put, records)]
        with together(attempts):
            result = await call()
            for attempt, entry in zip(attempts, records, strict=True):
                attempt.version = entry.version
        if added:
            self._moved(added[0].before, added[-1].version)
        return result

    @contextmanager
    def removing(self, removed: Sequence[NumberedItem]) -> Iterator[list[WriteAttempt]]:
        attempts = [self.memory.delete(self.namespace, one.key) for one in records_in(removed)]
        with together(attempts):
            yield attempts
        if removed:
            self._moved(removed[-1].version, removed[0].before)

    @contextmanager
    def rewriting(
        self, old: Sequence[NumberedItem], new: Sequence[NumberedItem], *, is_past: bool = False
    ) -> Iterator[list[WriteAttempt]]:
        """Record the replacement of a history's last items, `old`, by `new`.

        If the replacement did not happen, the caller sets the state of the attempts. An item that
        was kept derives from itself alone, so that a user's message is not tainted by its
        neighbours. Any other item, such as a summary, derives from all the items that were
        replaced.
        """
        reading = self.memory.read()
        self._introduce(reading, old)
        was = {entry.position: entry for entry in records_in(old)}
        changed = [
            entry
            for entry in records_in(new)
            if entry.position not in was or was[entry.position].version != entry.version
        ]
        origins = self._origins(reading, old, changed)
        gone = was.keys() - {entry.position for entry in records_in(new)}
        attempts = [self._put(entry, origins.get(entry.key)) for entry in changed] + [
            self.memory.delete(self.namespace, was[position].key, derived_from=())
            for position in sorted(gone)
        ]
        for attempt in attempts:
            attempt.is_past = is_past
        with compaction() if was else nullcontext(), ExitStack() as stack:
            self.serve(reading, old)
            stack.enter_context(together(attempts))
            yield attempts
            for attempt, entry in zip(attempts, changed, strict=False):
                attempt.version = None if attempt.state else entry.version
        if old and new and not any(attempt.state for attempt in attempts):
            self._moved(old[-1].version, new[-1].version)

    def _origins(
        self, reading: Reading, old: Sequence[NumberedItem], changed: Sequence[NumberedItem]
    ) -> dict[str, list[Sighting]]:
        """Pair each item that only moved with where it was. Of equal items, the newest are kept."""
        places = defaultdict(list)
        for entry in records_in(old):
            places[entry.digest].append(entry)
        moved = {one.key: places[one.digest].pop() for one in changed[::-1] if places[one.digest]}
        sightings = self._saw_each(reading, list(moved.values()))
        return {key: [sighting] for key, sighting in zip(moved, sightings, strict=True)}
