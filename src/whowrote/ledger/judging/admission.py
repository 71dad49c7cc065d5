"""Keeps late or resent evidence from bringing back what was erased or pruned."""

from collections import defaultdict

from whowrote.evidence.events import Event
from whowrote.ledger.database import Session, read_meta
from whowrote.ledger.indexes.histories import traces_touching
from whowrote.ledger.indexes.traces import load_traces
from whowrote.ledger.judging.filing import Filing
from whowrote.ledger.removal import tombstones
from whowrote.ledger.removal.tombstones import Arrivals, Tombstone
from whowrote.rules.assembly import assemble, distinct
from whowrote.rules.erasure import Erasure, EventId, extend, id_of, ids_in
from whowrote.rules.scrubbing import Scrubber


def admit(session: Session, filing: Filing, arrivals: Arrivals) -> Arrivals:
    """Return the arrivals without what was erased or pruned.

    They must already have been counted in their producers' streams.
    """
    if before := int(read_meta(session, tombstones.PRUNED_BEFORE) or 0):
        arrivals = tombstones.unpruned(session, arrivals, before)
    if not read_meta(session, tombstones.HAS_ERASED):
        return arrivals
    late = Latecomers(session, arrivals)
    admitted, rewritten = late.scrubbed()
    if rewritten or admitted != arrivals:
        session.shred()
        tombstones.bury(session, late.new_tombstones())
    if rewritten:
        filing.replace(rewritten)
    return admitted


def touching_tombstones(session: Session, arrivals: Arrivals) -> set[str]:
    """Return the traces that mention what was erased or pruned. The rest need no `admit`."""
    traces = set[str]()
    if read_meta(session, tombstones.PRUNED_BEFORE):
        traces.update(tombstones.pruned_among(session, arrivals))
    if read_meta(session, tombstones.HAS_ERASED):
        mentions = _mentions_in(arrivals)
        traces.update(*(mentions[stone.name] for stone in tombstones.find(session, mentions)))
    return traces


def _mentions_in(arrivals: Arrivals) -> defaultdict[str, set[str]]:
    """Return, for each id that the arrivals mention, the traces that do."""
    mentions = defaultdict[str, set[str]](set)
    for trace, events in arrivals.items():
        for id in (trace, *ids_in(events)):
            mentions[id].add(trace)
    return mentions


class Latecomers:
    """Extends earlier erasures to evidence that arrives late.

    When a write of an erased user arrives late, the reads of that write are scrubbed too, whether
    stored or new, and so are the values derived from those reads.
    """

    def __init__(self, session: Session, arrivals: Arrivals) -> None:
        self._session, self._arrivals = session, arrivals
        self._spared: set[tuple[str, str]] = set()
        self._erasure = Erasure(spared=self._spared)
        self._known: set[Tombstone] = set()
        self._traces: dict[str, tuple[list[Event], list[Event]]] = {}  # stored, and new
        self._mentions = _mentions_in(arrivals)
        ids = {stone.name for stone in tombstones.find(session, self._mentions)}
        level = {trace for id in ids for trace in self._mentions[id]}
        while level:
            self._load([trace for trace in level if trace not in self._traces])
            records = {record for trace in sorted(level) for record in self._extend(trace)}
            level = traces_touching(session, [*records]) if records else set()
            level.update(trace for record in records for trace in self._mentions[record])
            self._spare([*records])

    def _load(self, traces: list[str]) -> None:
        stored, ids = load_traces(self._session, traces), set(traces)
        for trace in traces:
            old = stored[trace].events if trace in stored else []
            # A resent event differs from its scrubbed copy, and that is no conflict.
            known = set(map(id_of, old))
            new = [event for event in self._arrivals.get(trace, ()) if id_of(event) not in known]
            self._traces[trace] = old, new
            ids |= ids_in(old + new)
            for turn in assemble(trace, distinct(old + new), 0):
                self._spared.update(
                    (a.record, a.content.digest) for a in turn.attempts if a.content
                )
        stones = tombstones.find(self._session, ids)
        self._known.update(stones)
        for id, kind, _, at in stones:
            own = getattr(self._erasure, kind)
            own[id] = max(at, own.get(id, 0))
        self._spare([stone.name for stone in stones if stone.kind == "record"])

    def _spare(self, records: list[str]) -> None:
        """Note the values of these records that were not erased.

        An erased write has no digest, so a read that matches a write's digest did not see an erased
        value.
        """
        if records:
            sql = "SELECT DISTINCT record, digest FROM revisions WHERE record IN (?*)"
            self._spared.update(self._session.run(sql, records))

    def _late(self, trace: str) -> set[EventId]:
        return set(map(id_of, self._traces[trace][1]))

    def _extend(self, trace: str) -> set[str]:
        old, new = self._traces[trace]
        return extend(self._erasure, trace, old + new, self._late(trace))

    def scrubbed(self) -> tuple[Arrivals, Arrivals]:
        """Return the arrivals to file, and the new evidence of each stored trace that changes."""
        admitted, rewritten = dict(self._arrivals), Arrivals()
        for trace, (old, new) in self._traces.items():
            scrub = Scrubber(trace, old + new, self._erasure, self._late(trace))
            admitted[trace] = list(map(scrub, new))
            # The trace was never scrubbed, so a difference is a real conflict.
            if trace not in self._erasure.trace:
                known = set(map(id_of, old))
                resent = (e for e in self._arrivals.get(trace, ()) if id_of(e) in known)
                admitted[trace] += (event for event in resent if scrub(event) == event)
            if (events := list(map(scrub, old))) != old:
                rewritten[trace] = events
        return {trace: events for trace, events in admitted.items() if events}, rewritten

    def new_tombstones(self) -> set[Tombstone]:
        """Return the new tombstones, each under every subject that these arrivals touched.

        The next erasure of any of those subjects then finds them.
        """
        known = {(stone.name, stone.kind, stone.time) for stone in self._known}
        return {
            stone
            for subject in {stone.subject for stone in self._known}
            for stone in tombstones.tombstones_of(self._erasure, subject)
            if (stone.name, stone.kind, stone.time) not in known
        }
