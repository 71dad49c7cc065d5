"""Records what a store returned, at the moment that it did, and keeps back what is suspended."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from logging import ERROR
from time import monotonic
from types import MappingProxyType
from typing import Any, NamedTuple, Self

from msgspec import Struct

from whowrote.evidence.content import try_canonical
from whowrote.evidence.events import Content, ReadEvent, Seen
from whowrote.evidence.ids import mint_trace
from whowrote.evidence.suspensions import hint_of
from whowrote.sdk.access import MISSING
from whowrote.sdk.process import process
from whowrote.sdk.producer import LocalProducer
from whowrote.sdk.screening import Sighted
from whowrote.sdk.sink import log_once
from whowrote.sdk.turns import Turn, active, compactions, listeners, turn_in_context
from whowrote.sdk.withholding import Filtered, Withholding


class Sighting(Struct, frozen=True, gc=False):
    """A value that was read. Pass it in `derived_from` to say that a write was made from it."""

    read: ReadEvent
    position: int


class Served(NamedTuple):
    value: Any  # `MISSING` if the store has none, or if all of it is suspended
    sighting: Sighting | None


_UNCHANGED: Mapping[int, Any] = MappingProxyType({})


class Reading:
    """One call to a store. Make it before the call, and tell it the results straight after."""

    __slots__ = ("_began", "_shared", "_store")

    def __init__(self, store: str, shared: bool) -> None:
        self._store, self._shared = store, shared
        self._began = process.producer().now()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Do nothing, as each result was journalled when it was seen."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """As `__exit__`."""

    def saw(
        self,
        namespace: str,
        key: str | None = None,
        value: object = None,
        *,
        version: object = None,
        partial: bool = False,
        since: str | None = None,
        next: str | None = None,
    ) -> Sighting | None:
        """Record one result. A key with neither value nor version is a miss, and gives None.

        With no key, `version` is the namespace's; with no version either, the store did not say
        which records it returned. `partial` marks a projection or an excerpt. `since` makes it
        the range of keys from there to `key`: `value` is then the last item, and `version` the
        rolling digest that was recorded as that item's version when it was written. If the range
        reaches the end, `next` is the key that one more item would have.
        """
        if key is not None and value is None and version is None and not partial:
            self.saw_nothing(namespace, key)
            return None
        producer, turn = _context()
        token = None if version is None else str(version)
        seen = Seen(str(namespace), None if key is None else str(key), None, token, since, partial)
        seen.next = next
        is_result = since is None and (token is not None or value is not None)
        if is_result and self._store not in producer.unfiltered:
            producer.announce_unfiltered(self._store)
        if value is not None and value is not MISSING:
            seen.content = self._capture(producer, turn, seen, value)
            if seen.key is not None and self._filter(seen.namespace, seen.key, value, partial):
                log_once(
                    ERROR,
                    f"Store {self._store!r} has handed over a suspended memory, because "
                    "read.saw() only records. Use what read.serve() returns instead.",
                )
        return Sighting(self._emit(producer, turn, [seen]), 0)

    def saw_all(
        self,
        results: Iterable[tuple[str, str, Any]],
        *,
        partial: bool = False,
        searched: str | None = None,
        hollow: object = MISSING,
    ) -> Sequence[Sighting]:
        """Record the namespace, key and value of each result as one event. None is a value.

        `searched` is the namespace that was asked, which is recorded if there are no results.
        `hollow` is the value that this store can return for a record that has been deleted.
        """
        producer, turn = _context()
        all_seen = []
        for namespace, key, value in results:
            seen = Seen(namespace, key, None, None, None, partial)
            if value is not MISSING:
                if hollow is not MISSING:
                    seen.hollow = value == hollow
                seen.content = self._capture(producer, turn, seen, value)
            all_seen.append(seen)
        if not all_seen:
            for listener in listeners.get():
                listener.on_read(None)
            if searched is not None:
                self.saw_nothing(searched)
            return ()
        read = self._emit(producer, turn, all_seen)
        if len(all_seen) == 1:
            return (Sighting(read, 0),)
        return [*map(Sighting, repeat(read), range(len(all_seen)))]

    def serve(self, namespace: str, key: str, value: Any) -> Served:
        """Record one result as `saw` does, and return what the caller may be given of it.

        That is the value without its suspended statements, or `MISSING` if nothing is left.
        """
        if value is MISSING:
            self.saw_nothing(namespace, key)
            return Served(MISSING, None)
        changed, (sighting,) = self.serve_all(((str(namespace), str(key), value),))
        return Served(changed.get(0, value), sighting)

    def serve_all(
        self,
        results: Sequence[tuple[str, str, Any]],
        *,
        partial: bool = False,
        searched: str | None = None,
        hollow: object = MISSING,
    ) -> tuple[Mapping[int, Any], Sequence[Sighting | None]]:
        """Record results as `saw_all` does, and say which of them a suspension changes.

        Return a pair. Its first item maps a result's position to the value to hand over in place of
        the store's, or to `MISSING` if the result must be left out. Its second item has a sighting
        for each result that is not left out.
        """
        withholding = self._withholding()
        if hints := withholding.hints:
            filtered = {}
            for at, (namespace, key, value) in enumerate(results):
                if hint_of(key) in hints and value is not MISSING:
                    place, capture = (self._store, namespace, key), process.producer().capture
                    if one := withholding.filter(place, value, capture, partial):
                        filtered[at] = one
            if filtered:
                return self._saw_filtered(results, filtered, partial, hollow)
        return _UNCHANGED, self.saw_all(results, partial=partial, searched=searched, hollow=hollow)

    def allowed(self, namespace: str, key: str | None, value: Any, *, partial: bool = False) -> Any:
        """Return what `serve` would hand over, and record nothing.

        That is the very object if nothing in it is suspended. With no key, the value may be that
        of any record in the namespace, or a part of one.
        """
        filtered = self._filter(namespace, key, value, partial and key is not None)
        return value if filtered is None else filtered.value

    def may_withhold(self, namespace: str | None = None, key: str | None = None) -> bool:
        """Say whether something is suspended in that record, in that namespace, or anywhere."""
        withholding = self._withholding()
        if namespace is None or not withholding.hints:
            return bool(withholding.hints)
        return bool(withholding.marked(self._store, namespace, key))

    def withholds(self, namespace: str, key: str, value: Any) -> bool:
        """Say whether a key's whole value is withheld, for a caller that asks if the key exists."""
        filtered = self._filter(namespace, key, value, partial=False)
        if is_withheld := filtered is not None and filtered.value is MISSING:
            self._missed(_context()[1], Seen(namespace, key, withheld=()))
        return is_withheld

    def _withholding(self) -> Withholding:
        follower = process.producer().follower
        if monotonic() > follower.fresh_until:
            follower.catch_up()
        return follower.withholding

    def _filter(
        self, namespace: str, key: str | None, value: Any, partial: bool
    ) -> Filtered | None:
        withholding = self._withholding()
        place = self._store, namespace, key
        if value is MISSING or not withholding.hints or not withholding.marked(*place):
            return None
        return withholding.filter(place, value, process.producer().capture, partial)

    def _saw_filtered(
        self,
        results: Sequence[tuple[str, str, Any]],
        filtered: Mapping[int, Filtered],
        partial: bool,
        hollow: object,
    ) -> tuple[Mapping[int, Any], Sequence[Sighting | None]]:
        """Finish `serve_all` for results of which some were filtered.

        Each is recorded with the store's whole value, so that it joins to the store's revision.
        """
        producer, turn = _context()
        changed: dict[int, Any] = {}
        all_seen: dict[int, Seen] = {}
        for at, (namespace, key, value) in enumerate(results):
            seen = Seen(namespace, key)
            if one := filtered.get(at):
                changed[at], seen.withheld = one.value, () if partial else one.positions
                if one.value is MISSING:
                    self._missed(turn, seen)
                    continue
            seen.partial = partial
            if value is not MISSING:
                seen.hollow = hollow is not MISSING and value == hollow
                seen.content = self._capture(producer, turn, seen, value, one)
            all_seen[at] = seen
        sightings: list[Sighting | None] = [None] * len(results)
        if all_seen:
            read = self._emit(producer, turn, [*all_seen.values()])
            for position, at in enumerate(all_seen):
                sightings[at] = Sighting(read, position)
        else:
            for listener in listeners.get():
                listener.on_read(None)
        return changed, sightings

    def saw_nothing(self, namespace: str, key: str | None = None) -> None:
        """Record that a search of a namespace, or a lookup of one key, found nothing."""
        self._missed(_context()[1], Seen(str(namespace), None if key is None else str(key)))

    def _missed(self, turn: Turn | None, missed: Seen) -> None:
        if turn is not None and not turn.branch.closed:
            read = ReadEvent(*turn.header, self._store, self._began, [])
            read.missed = missed
            turn.producer.emit(turn.branch, read)

    def _capture(
        self,
        producer: LocalProducer,
        turn: Turn | None,
        seen: Seen,
        value: object,
        filtered: Filtered | None = None,
    ) -> Content:
        if (encoded := try_canonical(value)) is None:
            return Content(absent="unserialisable")
        capture = producer.capture
        digest = capture.digest(encoded)
        if turn is not None:
            given = encoded if filtered is None else try_canonical(filtered.value) or b"null"
            turn.recall.add(digest, given)
            for listener in listeners.get():
                listener.on_read(given)
            if producer.screening:
                place, is_bytes = (seen.namespace, seen.key), isinstance(value, bytes | bytearray)
                producer.screening.remember(
                    turn.views(), Sighted(self._store, given, None, place, is_bytes)
                )
        held = hash((self._store, seen.namespace, seen.key, digest))
        if held in producer.sent:
            alias = "" if type(value) is str else capture.alias(encoded)
            return Content(digest, None, "json", None, alias)
        producer.note_sent(held)
        return capture.of_encoded(value, encoded, digest)

    def _emit(self, producer: LocalProducer, turn: Turn | None, seen: list[Seen]) -> ReadEvent:
        with producer.lock:
            if turn is None or turn.branch.closed:
                read = ReadEvent("", 0, 0, mint_trace(), "", "", 0, self._store, self._began, seen)
                read.shared = self._shared
                producer.append(None, read)
                return read
            read = ReadEvent(*turn.header, self._store, self._began, seen, self._shared)
            if within := compactions.get():
                read.compactions = tuple(compaction.id for compaction in within)
                for compaction in within:
                    compaction.has_read = True
            producer.append(turn.branch, read)
            return read


def _context() -> tuple[LocalProducer, Turn | None]:
    turn = active.get() or turn_in_context()
    if turn is not None and turn.producer.alive:
        return turn.producer, turn
    return process.producer(), None


def cite(turn: Turn, sightings: Iterable[Sighting]) -> tuple[tuple[int, int], ...]:
    """Return how a write refers to these reads.

    A read from another branch is first recorded again in this one.
    """
    return tuple([_cite(turn, sighting) for sighting in sightings])


def _cite(turn: Turn, sighting: Sighting) -> tuple[int, int]:
    read, position = sighting.read, sighting.position
    if read.branch == turn.branch.id:
        return read.seq, position
    again = ReadEvent(*turn.header, read.store, read.began, [read.seen[position]], read.shared)
    again.ended = read.ended or read.time
    turn.producer.emit(turn.branch, again)
    return again.seq, 0
