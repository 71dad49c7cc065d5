"""What could be missing from an answer that depends on absence, and until when it holds."""

from collections.abc import Callable, Collection, Iterator
from itertools import filterfalse, islice

from whowrote.ledger.producers import unfinished_streams
from whowrote.queries.filters import nanoseconds
from whowrote.queries.nodes import Judged
from whowrote.queries.results import Gap, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.completeness import assess
from whowrote.rules.lazy import lazy
from whowrote.rules.streams import Stream

LISTED = 10


class Coverage:
    """With `stores`, only the producers that may touch one of them count."""

    def __init__(self, snapshot: Snapshot, stores: Collection[str] | None = None) -> None:
        self._snapshot, self._stores = snapshot, stores
        self.streams = unfinished_streams(snapshot.session)

    def _is_current(self, id: str, stream: Stream) -> bool:
        """Its journal was read just now, and has dropped nothing since its newest event."""
        return stream.emitted >= self._snapshot.copied.get(id, stream.emitted + 1)

    def is_silent(self, id: str, stream: Stream) -> bool:
        silence = int(self._snapshot.settings.silence * 1e9) + self._snapshot.skew
        return stream.is_silent(self._snapshot.now, silence) and not self._is_current(id, stream)

    def _matters(self, stream: Stream) -> bool:
        return self._stores is None or stream.may_touch(self._stores)

    @lazy
    def as_of(self) -> int:
        """Every live producer has sent all that it emitted before this time."""
        behind = [
            stream.newest
            for id, stream in self.streams.items()
            if self._matters(stream) and not stream.final
            if not self._is_current(id, stream) and not self.is_silent(id, stream)
        ]
        return min([self._snapshot.now, *behind])

    @lazy
    def heard_until(self) -> int:
        """As `as_of`, and no later than any event that was overtaken and may still arrive."""
        holes = (hole for stream in self.streams.values() for hole in stream.holes)
        awaited = (hole.began for hole in holes if not self._snapshot.is_overdue(hole.ended))
        return min([self.as_of, *awaited])

    def running_in(self, judged: Judged) -> list[Stream]:
        """Return the streams of a turn that lacks only its end, if they are live and whole."""
        turn, known = judged.turn, assess(judged.turn, None)
        is_running = not turn.foreign and turn.body is not None and turn.body.count is None
        if not is_running or len(known.outstanding) > 1 or known.lost or known.is_contradictory:
            return []
        streams = []
        for id in self._snapshot.producers(turn):
            stream = self.streams.get(id)
            if stream is None or stream.final or stream.holes or self.is_silent(id, stream):
                return []
            streams.append(stream)
        return streams

    def gaps(
        self, since: int = 0, is_harmless: Callable[[Judged], bool] = lambda _: False
    ) -> list[Gap]:
        """Return the gaps that could hide something that happened after `since`.

        `is_harmless` is asked of each unfinished turn, and must prove that it hides nothing.
        """
        since -= self._snapshot.skew
        in_turns = self._in_turns(since, is_harmless)
        return [*self._in_streams(since), *in_turns, *self._in_ledger(since)]

    def _in_streams(self, since: int) -> Iterator[Gap]:
        for id, stream in self.streams.items():
            # A hole may hide the very watermark that named another store.
            if lost := sum(h.last - h.first + 1 for h in stream.holes if h.ended >= since):
                yield Gap("lost-evidence", f"{lost} event(s) of producer {id} are missing.")
            if id in self._snapshot.copied and not self._is_current(id, stream):
                yield Gap("lost-evidence", f"The journal of producer {id} is dropping events.")
            if self._matters(stream) and self.is_silent(id, stream):
                when = f"{moment(stream.newest):%Y-%m-%d %H:%M:%S} UTC"
                message = f"Producer {id} fell silent at {when}, without a final count."
                yield Gap("silent-producer", message)

    def _in_turns(self, since: int, is_harmless: Callable[[Judged], bool]) -> Iterator[Gap]:
        harmful = filterfalse(is_harmless, self._unfinished(since))
        for judged in islice(harmful, LISTED):
            turn = judged.turn
            cause = next(iter(assess(turn, None).missing), "its evidence contradicts itself")
            yield Gap("unfinished-turn", f"Turn {turn.id} is unfinished: {cause}.", turn.id)
        if next(harmful, None):
            yield Gap("unfinished-turn", "More turns are unfinished; see `whowrote audit`.")

    def _unfinished(self, since: int) -> Iterator[Judged]:
        """Newest first, in pages that grow: most often, the first is enough."""
        snapshot, done, size = self._snapshot, 0, LISTED + 1
        while rows := snapshot.session.run(
            "SELECT trace, turn FROM turns WHERE whole = 0 AND since >= ?"
            " ORDER BY since DESC, turn, trace LIMIT ? OFFSET ?",
            since - snapshot.grace,
            size,
            done,
        ):
            yield from snapshot.judged(rows)
            done, size = done + size, 2 * size

    def _in_ledger(self, since: int) -> Iterator[Gap]:
        session = self._snapshot.session
        if count := session.run("SELECT COUNT(*) FROM rejected WHERE time >= ?", since)[0][0]:
            yield Gap("rejected", f"{count} item(s) were rejected; see `whowrote audit`.")
        pruned = self._snapshot.pruned_before
        if self._stores is not None and pruned and since < nanoseconds(pruned):
            when = f"{pruned:%Y-%m-%d %H:%M:%S} UTC"
            yield Gap("pruned", f"Turns from before {when} have been pruned.")
