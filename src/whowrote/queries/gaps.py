"""What could be missing from an answer that depends on absence, and until when it holds."""

from collections.abc import Collection, Iterator

from whowrote.ledger.database import read_meta
from whowrote.ledger.producers import unfinished_streams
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

    def gaps(self, since: int = 0) -> list[Gap]:
        """Return the gaps that could hide something that happened after `since`."""
        since -= self._snapshot.skew
        return [*self._in_streams(since), *self._in_turns(since), *self._in_ledger(since)]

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

    def _in_turns(self, since: int) -> Iterator[Gap]:
        snapshot = self._snapshot
        rows = snapshot.session.run(
            "SELECT trace, turn FROM turns WHERE whole = 0 AND since >= ?"
            " ORDER BY since DESC, turn, trace LIMIT ?",
            since - snapshot.grace,
            LISTED + 1,
        )
        snapshot.load(trace for trace, _ in rows)
        for trace, id in rows[:LISTED]:
            turn = next(judged.turn for judged in snapshot.turns(trace) if judged.turn.id == id)
            cause = next(iter(assess(turn, None).missing), "its evidence contradicts itself")
            yield Gap("unfinished-turn", f"Turn {id} is unfinished: {cause}.", id)
        if len(rows) > LISTED:
            yield Gap("unfinished-turn", "More turns are unfinished; see `whowrote audit`.")

    def _in_ledger(self, since: int) -> Iterator[Gap]:
        session = self._snapshot.session
        if count := session.run("SELECT COUNT(*) FROM rejected WHERE time >= ?", since)[0][0]:
            yield Gap("rejected", f"{count} item(s) were rejected; see `whowrote audit`.")
        pruned = int(read_meta(session, "pruned_before") or 0)
        if self._stores is not None and pruned and since < pruned:
            when = f"{moment(pruned):%Y-%m-%d %H:%M:%S} UTC"
            yield Gap("pruned", f"Turns from before {when} have been pruned.")
