"""Files and judges waiting traces a group at a time, and sets aside those that fail."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from whowrote.evidence.events import Event, ForeignSpan, Watermark
from whowrote.ledger.blobs import unpacked_size
from whowrote.ledger.capacity import capacity
from whowrote.ledger.database import EvidenceError, Session
from whowrote.ledger.indexes import unjudged
from whowrote.ledger.indexes.outlines import too_large
from whowrote.ledger.indexes.producers import record_streams
from whowrote.ledger.indexes.traces import stored_sizes
from whowrote.ledger.judging.admission import admit, touching_tombstones
from whowrote.ledger.judging.filing import Filing
from whowrote.ledger.judging.inbox import CHUNK_EVENTS
from whowrote.ledger.judging.waiting import Parts, WaitingPart, size_of, unpack
from whowrote.ledger.log.blocks import EVIDENCE

#: A group is unpacked at once. Each one reloads its records' recent history, so small groups are
#: slow when one record has many revisions.
GROUP_BYTES = 2 << 20
_PART_CAPACITIES = 2  # storing a part takes less than half the memory of judging it


class GroupFiler:
    """Files traces in groups. Use it in one exclusive transaction, or in a judge's turn to commit.

    With `is_careful`, each group has a savepoint, so that a trace which fails can be found and set
    aside. That is slower, so it is for the second try at a transaction.
    """

    def __init__(
        self, session: Session, filing: Filing, capacity: int, *, is_careful: bool
    ) -> None:
        self._session, self._filing = session, filing
        self._capacity, self._is_careful = capacity, is_careful
        self._reread = 0

    def add(self, parts: Parts, stale: Collection[str]) -> int:
        """File new evidence. Then judge again the `stale` traces, and all that it affects.

        Return how many stored events of the growing traces had to be read again.
        """
        self._reread = 0
        self._filing.stale.update(stale)
        self._in_groups(parts)
        self._rejudge()
        return self._reread

    def take_up_all(self) -> int:
        """File each trace that was set aside and that this process has not tried.

        Return how many stored events had to be read again, as `add` does. A large trace is read
        from its start.
        """
        self._reread = 0
        while aside := unjudged.next_within(self._session, self._capacity):
            if aside.size <= self._capacity:
                self._filing.stale.add(aside.trace)  # in case its parts hold nothing new
                parts = map(WaitingPart.alone, unjudged.take(self._session, aside.trace))
                self._in_groups({aside.trace: [*parts]})
            # This process is an agent, whose own work comes first.
            elif self._capacity < capacity():
                self._set_aside(aside.trace, [], tried=self._capacity)
            else:
                self._file_in_outline(aside.trace, aside.size)
            self._rejudge()
        return self._reread

    def _file_in_outline(self, trace: str, size: int) -> None:
        def parts() -> Iterator[list[Event]]:
            for blob in unjudged.take(self._session, trace):
                if unpacked_size(blob) > _PART_CAPACITIES * self._capacity:
                    raise too_large(trace, size)
                if touching_tombstones(self._session, {trace: (events := EVIDENCE.load(blob))}):
                    raise too_large(trace, size)  # scrubbing needs the whole of it
                yield events

        stale = set(self._filing.stale)
        try:
            with self._session.savepoint():
                self._filing.add_in_outline(trace, parts(), self._capacity)
        except EvidenceError as error:
            self._filing.stale = stale
            self._give_up(trace, [], error.failure)
        self._reread += CHUNK_EVENTS

    def _rejudge(self) -> None:
        while self._filing.stale:
            self._in_groups({trace: [] for trace in sorted(self._filing.stale)})

    def _in_groups(self, parts: Parts) -> None:
        if not parts:
            return
        stored, aside = stored_sizes(self._session, parts), unjudged.among(self._session, parts)
        group: dict[str, list[WaitingPart]] = {}
        total = 0
        for trace, own in parts.items():
            size = stored.get(trace, 0) + size_of(own)
            if size > self._capacity or trace in aside:
                self._set_aside(trace, own)  # to be taken up once the inbox is empty
                continue
            if group and total + size > GROUP_BYTES:
                self._try(group)
                group, total = {}, 0
            group[trace] = own
            total += size
        if group:
            self._try(group)

    def _try(self, group: Parts) -> None:
        if not self._is_careful:
            return self._file(group)
        stale = set(self._filing.stale)
        try:
            with self._session.savepoint():
                return self._file(group)
        except EvidenceError as error:
            failure = error.failure
        self._filing.stale = stale
        traces = list(group.items())
        if half := len(traces) // 2:
            self._try(dict(traces[:half]))
            self._try(dict(traces[half:]))
        else:
            self._give_up(*traces[0], failure)

    def _give_up(self, trace: str, parts: list[WaitingPart], failure: type[Exception]) -> None:
        if issubclass(failure, MemoryError):  # another process may have more memory
            self._set_aside(trace, parts, tried=self._capacity)
        else:
            self._set_aside(trace, parts, error=failure.__name__)

    def _file(self, group: Parts) -> None:
        if arrivals := unpack(group):
            count_in_streams(self._session, chain(*arrivals.values()))
            self._reread += self._filing.add(admit(self._session, self._filing, arrivals))
        if stale := [trace for trace, own in group.items() if not own]:
            self._filing.rejudge_group(stale)

    def _set_aside(
        self, trace: str, parts: list[WaitingPart], error: str | None = None, tried: int = 0
    ) -> None:
        blobs = [part.blob(trace) for part in parts]
        for blob in blobs:  # its events have arrived, so they leave no hole in their streams
            count_in_streams(self._session, EVIDENCE.load(blob))
        unjudged.set_aside(self._session, trace, blobs, error, tried)
        self._filing.stale.discard(trace)


def count_in_streams(session: Session, events: Iterable[Event]) -> None:
    steps = [e for e in events if type(e) is not ForeignSpan and type(e) is not Watermark]
    record_streams(session, steps, [])
