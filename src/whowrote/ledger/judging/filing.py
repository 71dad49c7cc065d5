"""Files traces: adds their new evidence to the log, indexes it, and judges all that it affects.

Every index row is a function of the set of evidence. So a trace is always judged whole, and the
order in which its parts arrived cannot show.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from whowrote.evidence.events import Event
from whowrote.evidence.ids import indexed_column
from whowrote.ledger.capacity import capacity
from whowrote.ledger.database import Row, Session
from whowrote.ledger.guard import unranked
from whowrote.ledger.indexes import histories, older_reads, rollups
from whowrote.ledger.indexes.outlines import Outline
from whowrote.ledger.indexes.positions import Positions
from whowrote.ledger.indexes.traces import (
    JUDGEMENT,
    Judgement,
    StoredTrace,
    delete_traces,
    load_events,
    load_judgements,
    load_placements,
    load_traces,
    store_traces,
)
from whowrote.ledger.judging import staleness
from whowrote.ledger.judging.rows import Rows
from whowrote.ledger.log import chunks
from whowrote.ledger.log.blocks import Packed, Placement, append_evidence, remove_evidence
from whowrote.ledger.removal.retention import delete_revisions
from whowrote.ledger.text import passages
from whowrote.ledger.text.texts import add_texts
from whowrote.rules.assembly import assemble, distinct
from whowrote.rules.correlation import Correlation
from whowrote.rules.facts import ReadFact, RotationFact, TurnFacts
from whowrote.rules.history import StoredRevision, revision_of
from whowrote.rules.identity import Rotations
from whowrote.settings import Settings

_REJUDGE_STEP = 1000


class OpenTrace(Struct, gc=False):
    """A trace that is being filed. `before` is what the ledger has of it so far."""

    id: str
    turns: list[TurnFacts]
    before: StoredTrace | None
    texts: list[int]
    placement: Placement

    def grow(self, placement: Placement, texts: list[int]) -> None:
        self.placement.size += placement.size
        self.placement.blocks += placement.blocks
        self.texts += texts


class Filing:
    """Files and judges traces.

    Use it in one exclusive transaction, or in a judge's turn to commit.
    """

    def __init__(self, session: Session, settings: Settings) -> None:
        self._session = session
        self._skew = int(settings.skew * 1e9)
        self._export_delay = int(settings.export_delay * 1e9)
        #: The traces that the work so far has put in question, and that must be judged again.
        self.stale: set[str] = set()

    def add(self, arrivals: Mapping[str, list[Event]]) -> int:
        """Add events to their traces. Return how many stored events had to be read again.

        The caller must then judge the `stale` traces again.
        """
        traces, added, reread = self._arrived(arrivals)
        self._append(traces, added)
        self._file(traces)
        return reread

    def add_in_outline(self, id: str, parts: Iterable[list[Event]], room: int) -> None:
        """File one trace that is too large to hold in memory, storing each part as it arrives.

        The trace is judged from its outline, which lacks long texts. If even the outline takes more
        than `room` bytes, this raises `TraceTooLargeError`.
        """
        session = self._session
        placement = load_placements(session, [id]).get(id, Placement())
        outline, before = Outline(session, id, placement, room), None
        if judgement := load_judgements(session, [id]).get(id):
            before = StoredTrace(outline.events, judgement, placement)
        trace = OpenTrace(id, [], before, [*judgement.texts] if judgement else [], placement)
        for part in parts:
            if new := outline.new_among(distinct(part)):
                known = len(placement.blocks)
                self._append([trace], {id: new})
                outline.add(new, placement.blocks[known:])
        trace.turns = self._turns_of(id, outline.events)
        self._file([trace])

    def _arrived(
        self, arrivals: Mapping[str, list[Event]]
    ) -> tuple[list[OpenTrace], dict[str, list[Event]], int]:
        """Return the traces that gain events, those events, and how many stored ones were read."""
        stored = load_traces(self._session, arrivals)
        traces, added = [], {}
        for id, arrived in arrivals.items():
            if (before := stored.get(id)) is None:
                events = new = arrived if isinstance(arrived, Packed) else distinct(arrived)
            else:
                events = distinct([*before.events, *arrived])
                new = _new_among(events, before.events)
            if new:
                traces.append(self._trace(id, events, before))
                added[id] = new
        return traces, added, sum(len(before.events) for before in stored.values())

    def replace(self, evidence: Mapping[str, list[Event]], operator: str | None = None) -> None:
        """Replace the evidence of stored traces, as erasing does.

        An empty list removes the trace.
        """
        stored = load_traces(self._session, evidence)
        events = {id: distinct(evidence[id]) for id in stored}
        traces = [self._trace(id, events[id], before) for id, before in stored.items()]
        self._session.forget_text([text for trace in traces for text in trace.texts])
        remove_evidence(self._session, {t.id: t.placement for t in traces}, "erase", operator)
        for trace in traces:
            trace.texts, trace.placement = [], Placement()
        with self._releasing_pieces([*stored]):
            self._append(traces, events)
        unranked.forget_ranks(self._session, [*stored])
        callers, self.stale = self.stale, set()
        self._file(traces)
        self.rejudge(())
        self.stale = callers

    def drop(self, ids: list[str], operator: str | None = None) -> None:
        """Prune traces. Their rows in `revisions` stay, so no other judgement changes."""
        judgements = load_judgements(self._session, ids)
        self._forget_judgements(judgements)
        older_reads.forget(self._session, {id: each.older for id, each in judgements.items()})
        self._session.forget_text([text for each in judgements.values() for text in each.texts])
        unranked.forget_ranks(self._session, ids)
        with self._releasing_pieces(ids):
            remove_evidence(self._session, load_placements(self._session, ids), "prune", operator)
        delete_traces(self._session, ids)

    def index(self, placements: Mapping[str, Placement]) -> None:
        """Index and judge traces that are in the log but not yet in the indexes."""
        events = load_events(self._session, placements, or_outlines=True)
        texts = {id: list[int]() for id, it in placements.items() if it.size > capacity()}
        for id, own in texts.items():  # an outline lacks most of the text
            for block in placements[id].blocks:
                part = load_events(self._session, {id: Placement(0, [block])})
                own += add_texts(self._session, part.items(), placements)[id]
        whole = [(id, own) for id, own in events.items() if id not in texts]
        texts |= add_texts(self._session, whole, placements)
        delete_traces(self._session, [*placements])
        self._file(
            [
                OpenTrace(id, self._turns_of(id, events[id]), None, texts[id], placement)
                for id, placement in placements.items()
            ]
        )

    def rejudge(self, ids: Iterable[str]) -> None:
        """Judge these traces again, and any others until none is stale."""
        self.stale.update(ids)
        while ordered := sorted(self.stale):
            for at in range(0, len(ordered), _REJUDGE_STEP):
                self.rejudge_group(ordered[at : at + _REJUDGE_STEP])

    def rejudge_group(self, ids: list[str]) -> None:
        """Judge only these traces again. They are all in memory at once."""
        self.stale.difference_update(ids)
        stored = load_traces(self._session, ids, or_outlines=True)
        traces = [self._trace(id, before.events, before) for id, before in stored.items()]
        self._session.each(
            "UPDATE traces SET judgement = ? WHERE trace = ?",
            [(judgement, trace.id) for trace, judgement in self._judge(traces)],
        )

    def _turns_of(self, id: str, events: list[Event]) -> list[TurnFacts]:
        """Assemble a trace's turns without the dialogue of their spans, which is slow to find."""
        return assemble(id, events, self._export_delay, with_dialogue=False)

    def _trace(self, id: str, events: list[Event], before: StoredTrace | None) -> OpenTrace:
        turns = self._turns_of(id, events)
        if before is None:
            return OpenTrace(id, turns, None, [], Placement())
        return OpenTrace(id, turns, before, list(before.judgement.texts), before.placement)

    def _append(self, traces: list[OpenTrace], new: Mapping[str, list[Event]]) -> None:
        placements = append_evidence(self._session, new)
        texts = add_texts(self._session, new.items(), placements)
        for trace in traces:
            trace.grow(placements[trace.id], texts[trace.id])

    @contextmanager
    def _releasing_pieces(self, traces: list[str]) -> Iterator[None]:
        """Delete the pieces of these traces' large values that no trace holds after the block."""
        chunked = chunks.CHUNKS.release(self._session, traces)
        indexed = passages.PASSAGES.release(self._session, traces)
        yield
        chunks.delete_unheld(self._session, chunked)
        passages.delete_unheld(self._session, indexed)

    def _file(self, traces: list[OpenTrace]) -> None:
        session = self._session
        gone, added = self._index_revisions(traces)
        stale = self.stale
        stale |= staleness.stale_by_revisions(session, [*gone, *added], self._skew)
        if any(revision.clears for revision in (*gone, *added)):
            turns = [turn for trace in traces for turn in trace.turns]
            turns += (u for t in traces if t.before for u in self._turns_of(t.id, t.before.events))
            attempts = (attempt for turn in turns for attempt in turn.attempts)
            stale |= staleness.stale_by_clearings(session, attempts, self._skew)
        stale |= staleness.stale_by_versions(session, gone, added)
        stale |= staleness.stale_by_rotations(session, self._index_rotations(traces), self._skew)
        baselines = [each for t in traces for turn in t.turns for each in turn.baselines]
        stale |= older_reads.add_baselines(session, baselines, self._skew)
        judged = self._judge(traces)
        delete_traces(session, [trace.id for trace in traces if trace.before])
        store_traces(
            session,
            ((t.id, judgement, t.placement) for t, judgement in judged if t.placement.blocks),
        )

    def _index_revisions(
        self, traces: list[OpenTrace]
    ) -> tuple[list[StoredRevision], list[StoredRevision]]:
        """Bring the table `revisions` up to date. Return the revisions removed, and those added."""
        removed, added = self._revision_changes(traces)
        gone = [StoredRevision(*row) for row in removed]
        delete_revisions(self._session, [(each.record, each.ended, each.id) for each in gone])
        self._session.insert("revisions", histories.COLUMNS, added)
        return gone, [StoredRevision(*row) for row in added]

    def _revision_changes(self, traces: list[OpenTrace]) -> tuple[list[Row], list[Row]]:
        """Return the rows to remove from `revisions`, and the rows to add."""
        added: list[Row] = []
        removed: list[Row] = []
        for trace in traces:
            rows = revision_rows(trace.turns)
            if trace.before is not None:
                old = revision_rows(self._turns_of(trace.id, trace.before.events))
                removed += set(old).difference(rows)
                rows = list(set(rows).difference(old))
            added += rows
        return removed, added

    def _index_rotations(self, traces: list[OpenTrace]) -> list[RotationFact]:
        """Bring `rotations` up to date, and return those that came or went."""
        known = [trace.id for trace in traces if trace.before]
        old = self._session.run("SELECT body FROM rotations WHERE trace IN (?*)", known)
        rows = [
            (
                trace.id,
                position,
                indexed_column(rotation.name),
                indexed_column(rotation.to),
                int(rotation.to is not None and rotation.entity != "session"),
                msgspec.msgpack.encode(rotation),
            )
            for trace in traces
            for position, rotation in enumerate([r for t in trace.turns for r in t.rotations])
        ]
        if old:
            self._session.run("DELETE FROM rotations WHERE trace IN (?*)", known)
        self._session.insert("rotations", "trace, position, name, renamed, rekeys, body", rows)
        return decode_rotations({row[-1] for row in old} ^ {row[-1] for row in rows})

    def _rotation_rows(self, turns: list[TurnFacts]) -> set[Row]:
        """Return the trace, position and body of each rotation that may bear on these turns."""
        if not self._session.run("SELECT 1 FROM rotations LIMIT 1"):
            return set()
        identities = [turn.identity for turn in turns if turn.identity]
        given = {name for who in identities for name in (who.credential, who.session, who.tenant)}
        names = [indexed_column(name) for name in given if name is not None]
        select = "SELECT trace, position, body FROM rotations WHERE"
        return {
            *self._session.run(f"{select} name IN (?*)", names),
            *self._session.run(f"{select} renamed IN (?*)", names),
            *self._session.run(f"{select} rekeys = 1"),
        }

    def _rotations(self, rows: set[Row]) -> Rotations:
        return Rotations(decode_rotations(row[2] for row in sorted(rows)), self._skew)

    def _judge(self, traces: list[OpenTrace]) -> list[tuple[OpenTrace, bytes]]:
        self.stale.difference_update(trace.id for trace in traces)
        positions = Positions(self._session, [trace.id for trace in traces if trace.before])
        self._forget_judgements({t.id: t.before.judgement for t in traces if t.before})
        turns = [turn for trace in traces for turn in trace.turns]
        reads = [read for turn in turns for read in turn.reads]
        found = self._correlate(reads)
        ids = (turn.trace for turn in turns for _ in turn.reads)
        before = {t.id: t.before.judgement.older for t in traces if t.before}
        older, stale = older_reads.review(
            self._session, zip(ids, reads, found, strict=True), before, self._skew
        )
        self.stale |= stale
        (rows, judgements), judged = self._conclude(traces, found, self._rotation_rows(turns)), []
        for trace, judgement in zip(traces, judgements, strict=True):
            judgement.texts, judgement.older = trace.texts, older.get(trace.id, [])
            judged.append((trace, JUDGEMENT.dump(judgement)))
        rows.insert(self._session, positions)
        positions.save()
        unranked.queue(self._session, turns)
        return judged

    def _correlate(self, reads: list[ReadFact]) -> list[Correlation]:
        return histories.correlate_all(self._session, reads, self._skew)

    def _conclude(
        self, traces: list[OpenTrace], found: list[Correlation], rotations: set[Row]
    ) -> tuple[Rows, list[Judgement]]:
        """Work out the traces' rows and judgements from their reads' correlations. Store none."""
        rows = Rows(self._rotations(rotations))
        correlations, judgements = iter(found), []
        for trace in traces:
            joins = [[next(correlations) for _ in turn.reads] for turn in trace.turns]
            judgements.append(rows.add(trace.id, trace.turns, joins))
        return rows, judgements

    def _forget_judgements(self, judgements: Mapping[str, Judgement]) -> None:
        if not judgements:
            return
        rollups.count_out(self._session, [*judgements])
        self._session.run("DELETE FROM findings WHERE trace IN (?*) AND ranked = 0", [*judgements])
        for table in ("writes", "turns", "unknown_events"):
            self._session.run(f"DELETE FROM {table} WHERE trace IN (?*)", [*judgements])
        keys = judgements.items()
        self._session.delete(
            "reads",
            "record, until, trace",
            [(record.hex(), until, id) for id, each in keys for record, until in each.reads],
        )
        self._session.delete(
            "awaited_versions",
            "record, number, version, trace",
            [(record.hex(), *rest, id) for id, each in keys for record, *rest in each.awaited],
        )
        self._session.delete(
            "sessions",
            "session, until, trace",
            [(name.hex(), until, id) for id, each in keys for name, until in each.sessions],
        )


def _new_among(events: list[Event], old: list[Event]) -> list[Event]:
    """Return the events that are not in `old`.

    They are compared by identity, which works because `distinct` keeps the first of two equal
    events.
    """
    if len(events) == len(old):
        return []
    known = set(map(id, old))
    return [event for event in events if id(event) not in known]


def revision_rows(turns: list[TurnFacts]) -> list[Row]:
    return [
        astuple(revision_of(turn, attempt))
        for turn in turns
        for attempt in turn.attempts
        if attempt.is_revision
    ]


def decode_rotations(bodies: Iterable[bytes]) -> list[RotationFact]:
    return [msgspec.msgpack.decode(body, type=RotationFact) for body in bodies]
