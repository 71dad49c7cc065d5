"""What could be missing from an answer that depends on absence, and until when it holds."""

from collections.abc import Callable, Collection, Iterator

from whowrote.ledger.capacity import mebibytes_for
from whowrote.ledger.indexes import unjudged
from whowrote.ledger.indexes.acks import findings_of_unfinished
from whowrote.ledger.indexes.criteria import Criteria
from whowrote.ledger.indexes.producers import unfinished_streams
from whowrote.ledger.indexes.traces import read_in_outline
from whowrote.ledger.indexes.unfinished import (
    count_rejected,
    count_unfinished,
    rejected_payloads,
    uncounted_services,
    unfinished_turns,
)
from whowrote.queries.acceptance import gap_id, mark_accepted, sort_out
from whowrote.queries.filters import nanoseconds
from whowrote.queries.nodes import Judged
from whowrote.queries.results import Gap, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.completeness import assess
from whowrote.rules.facts import TurnFacts
from whowrote.rules.finding_ids import stream_finding_id
from whowrote.rules.lazy import lazy
from whowrote.rules.streams import Stream, lost_in

#: Limits on unfinished turns: how many are listed in an audit, how many for one poison or subject,
#: and how many are examined.
LISTED, LISTED_FOR_A_SUBJECT, EXAMINED = 10, 500, 5000


def _holes_id(producer: str, stream: Stream) -> str:
    return gap_id("holes", producer, *((hole.first, hole.last) for hole in stream.holes))


class Coverage:
    """Finds the gaps in the evidence.

    With `stores`, only the producers that may touch one of them count. A rejected item then counts
    only if it mentions one of the stores or `names`.
    """

    def __init__(
        self, snapshot: Snapshot, stores: Collection[str] | None = None, names: Collection[str] = ()
    ) -> None:
        self._snapshot, self._stores, self._names = snapshot, stores, names
        self.streams = unfinished_streams(snapshot.session)

    def _is_current(self, id: str, stream: Stream) -> bool:
        """Say whether a producer's journal was read just now, and has dropped nothing lately."""
        return stream.emitted >= self._snapshot.copied.get(id, stream.emitted + 1)

    def is_silent(self, id: str, stream: Stream) -> bool:
        silence = int(self._snapshot.settings.silence * 1e9) + self._snapshot.skew
        return stream.is_silent(self._snapshot.now, silence) and not self._is_current(id, stream)

    def _matters(self, stream: Stream) -> bool:
        return self._stores is None or stream.may_touch(self._stores)

    @lazy
    def as_of(self) -> int:
        """The time before which every live producer has sent all that it emitted."""
        behind = [
            stream.newest
            for id, stream in self.streams.items()
            if self._matters(stream) and not stream.final
            if not self._is_current(id, stream) and not self.is_silent(id, stream)
        ]
        return min([self._snapshot.now, *behind])

    @lazy
    def heard_until(self) -> int:
        """Return `as_of`, or the earlier time from which an out-of-order event may still arrive."""
        holes = (hole for stream in self.streams.values() for hole in stream.holes)
        awaited = (hole.began for hole in holes if not self._snapshot.is_overdue(hole.ended))
        return min([self.as_of, *awaited])

    def gaps(self, since: int = 0) -> list[Gap]:
        """Return the gaps that nobody has accepted."""
        return sort_out(self.all_gaps(since))[0]

    def all_gaps(
        self, since: int = 0, is_harmless: Callable[[Judged], bool] = lambda _: False
    ) -> list[Gap]:
        """Return the gaps that could hide something that happened after `since`.

        `is_harmless` is asked of each unfinished turn, and must prove that it hides nothing.
        """
        since -= self._snapshot.skew
        others = [*self._in_streams(since), *self._in_ledger(since), *self._unjudged(since)]
        if self._stores is None:
            others += self._in_pipelines(since - self._snapshot.grace)
        same = {
            _holes_id(id, stream): [stream_finding_id(lost_in(id, hole)) for hole in stream.holes]
            for id, stream in self.streams.items()
            if stream.holes
        }
        mark_accepted(self._snapshot, others, same)
        return [*others, *self._in_turns(since - self._snapshot.grace, is_harmless)]

    def _in_streams(self, since: int) -> Iterator[Gap]:
        for id, stream in self.streams.items():
            # A hole may hide the very watermark that named another store.
            if lost := sum(h.last - h.first + 1 for h in stream.holes if h.ended >= since):
                message = f"{lost} event(s) of producer {id} are missing."
                yield Gap("lost-evidence", message, gap=_holes_id(id, stream))
            if id in self._snapshot.copied and not self._is_current(id, stream):
                yield Gap("lost-evidence", f"The journal of producer {id} is dropping events.")
            if self._matters(stream) and self.is_silent(id, stream):
                when = f"{moment(stream.newest):%Y-%m-%d %H:%M:%S} UTC"
                message = f"Producer {id} fell silent at {when}, without a final count."
                yield Gap("silent-producer", message, gap=gap_id("silent", id, stream.emitted))

    def _in_pipelines(self, since: int) -> Iterator[Gap]:
        """Yield one gap for each service whose turns lack only a count of their writes."""
        for service in uncounted_services(self._snapshot.session, Criteria(), since):
            message = f"Service {service.name} does not count its writes, so some may be missing."
            yield Gap("uncounted-pipeline", message, gap=gap_id("uncounted", service.name))

    def _in_turns(self, since: int, is_harmless: Callable[[Judged], bool]) -> Iterator[Gap]:
        """Yield a gap for each unfinished turn, newest first.

        Pages start small, as one is usually enough.
        """
        snapshot, done, size, standing = self._snapshot, 0, LISTED, 0
        most = LISTED if self._stores is None else LISTED_FOR_A_SUBJECT
        session, each = snapshot.session, self._stores is not None
        while rows := unfinished_turns(session, since, size, done, with_uncounted=each):
            harmful = [judged.turn for judged in snapshot.judged(rows) if not is_harmless(judged)]
            gaps, same = list(map(self._of_turn, harmful)), dict[str, list[str]]()
            ids = {turn.id: gap.gap or "" for turn, gap in zip(harmful, gaps, strict=True)}
            traces = {turn.trace for turn in harmful}
            for turn, finding in findings_of_unfinished(snapshot.session, traces) if gaps else ():
                same.setdefault(ids.get(turn, ""), []).append(finding)
            mark_accepted(snapshot, gaps, same)
            yield from gaps
            standing += sum(gap.accepted is None for gap in gaps)
            done, size = done + len(rows), min(2 * size, LISTED_FOR_A_SUBJECT)
            if standing >= most or done >= EXAMINED:
                if rest := count_unfinished(session, since, with_uncounted=each) - done:
                    message = f"{rest:,} more turn(s) are unfinished, and were not examined."
                    yield Gap("unfinished-turn", message)
                return

    def _of_turn(self, turn: TurnFacts) -> Gap:
        known = assess(turn, None)
        cause = next(iter(known.missing), "its evidence contradicts itself")
        message, id = f"Turn {turn.id} is unfinished: {cause}.", gap_id("turn", turn.trace, turn.id)
        is_open = known.status(overdue=self._snapshot.is_overdue(known.since)) == "open"
        return Gap("unfinished-turn", message, turn.id, id, may_close=is_open, trace_id=turn.trace)

    def _in_ledger(self, since: int) -> Iterator[Gap]:
        count = count_rejected(self._snapshot.session, since)
        if count and self._may_be_about_subject(since, count):
            message = f"{count} item(s) were rejected; see `whowrote audit`."
            yield Gap(
                "rejected",
                message,
                gap=gap_id("rejected", count_rejected(self._snapshot.session, 0)),
            )
        pruned = self._snapshot.pruned_before
        if self._stores is not None and pruned and since < nanoseconds(pruned):
            message = f"Turns from before {pruned:%Y-%m-%d %H:%M:%S} UTC have been pruned."
            yield Gap("pruned", message, gap=gap_id("pruned", pruned))

    def _unjudged(self, since: int) -> Iterator[Gap]:
        if self._snapshot.stuck:
            message = f"Judging is stuck, so newer evidence is left out. {self._snapshot.stuck}"
            yield Gap("stuck", message)
        traces = unjudged.since(self._snapshot.session, since)
        for each in traces[:LISTED_FOR_A_SUBJECT]:
            if each.error:
                why = f"judging it raised {each.error}. Report this; an upgrade tries it again"
            else:
                need = mebibytes_for(max(each.size, each.tried + 1))
                why = f"it is too large. Run any query in a process with {need:,} MiB of memory"
            message = f"Trace {each.trace} is stored and not judged, because {why}."
            yield Gap("unjudged", message, gap=gap_id("unjudged", each.trace, each.time))
        if (rest := len(traces) - LISTED_FOR_A_SUBJECT) > 0:
            yield Gap("unjudged", f"{rest:,} more trace(s) are stored and not judged.")
        for trace, size in read_in_outline(self._snapshot.session, since):
            message = (
                f"Trace {trace} is judged, but this process has no room to read its long values "
                f"and sources. Ask in a process with {mebibytes_for(size):,} MiB of memory."
            )
            yield Gap("outlined", message, gap=gap_id("outlined", trace, size))

    def _may_be_about_subject(self, since: int, count: int) -> bool:
        """Say whether a rejected item may concern these stores or names.

        A rejected event of the SDK also leaves a hole in its stream, which is reported as a gap
        anyway.
        """
        if self._stores is None or count > EXAMINED:
            return True
        names = [name.encode(errors="replace") for name in (*self._stores, *self._names)]
        payloads = rejected_payloads(self._snapshot.session, since, count)
        return any(name in payload for payload in payloads for name in names)
