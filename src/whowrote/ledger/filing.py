"""Files traces: stores their evidence, indexes it, and judges them and all that they affect.

Every row but the evidence is a function of the set of evidence. So a trace is always filed whole,
and the order in which its parts arrived cannot show.
"""

from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from whowrote.evidence.events import Event, Span
from whowrote.evidence.ids import indexed_column
from whowrote.ledger import histories, older_reads, risks, rollups, staleness, unranked
from whowrote.ledger.blobs import unpacked_size
from whowrote.ledger.database import Row, Session, read_meta, write_meta
from whowrote.ledger.positions import Positions
from whowrote.ledger.retention import delete_revisions
from whowrote.ledger.rows import Rows
from whowrote.ledger.search import text_of
from whowrote.ledger.traces import (
    JUDGEMENT,
    Judgement,
    Packed,
    StoredTrace,
    load_judgements,
    load_traces,
    stored_form,
)
from whowrote.rules.assembly import assemble, distinct
from whowrote.rules.facts import Rotation, Turn
from whowrote.rules.history import Revision, revision_of
from whowrote.rules.identity import Rotations
from whowrote.settings import Settings

_REJUDGE_STEP = 1000
#: A row of `texts` is indexed and searched whole, so a large trace gets several.
_TEXT_CHARACTERS = 1 << 20


class _Trace(Struct, gc=False):
    id: str
    events: list[Event]
    turns: list[Turn]
    before: StoredTrace | None
    texts: list[int]
    size: int


class Filing:
    """Use it inside one exclusive transaction."""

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
        stored = load_traces(self._session, arrivals)
        traces, texts = [], []
        for id, arrived in arrivals.items():
            before = stored.get(id)
            events = [*before.events, *arrived] if before else arrived
            if not isinstance(events, Packed):
                events = distinct(events)
            if before is None or len(events) > len(before.events):
                traces.append(self._trace(id, events, before))
                texts.append((traces[-1], arrived))
        self._add_texts(texts)
        self._file(traces)
        return sum(len(before.events) for before in stored.values())

    def replace(self, evidence: Mapping[str, list[Event]]) -> None:
        """Give stored traces other evidence, as erasing does. An empty list removes the trace."""
        stored = load_traces(self._session, evidence)
        traces = [self._trace(id, distinct(evidence[id]), before) for id, before in stored.items()]
        self._session.forget_text([text for trace in traces for text in trace.texts])
        for trace in traces:
            trace.texts = []
        self._add_texts((trace, trace.events) for trace in traces)
        callers, self.stale = self.stale, set()
        self._file(traces)
        self.rejudge(())
        self.stale = callers

    def drop(self, ids: list[str]) -> None:
        """Prune traces. Their rows in `revisions` stay, so no other judgement changes."""
        judgements = load_judgements(self._session, ids)
        self._forget_judgements(judgements)
        older_reads.forget(self._session, {id: each.older for id, each in judgements.items()})
        self._session.forget_text([text for each in judgements.values() for text in each.texts])
        risks.forget_traces(self._session, ids)
        self._session.run("DELETE FROM traces WHERE trace IN (?*)", ids)

    def rejudge(self, ids: Iterable[str]) -> None:
        """Judge these traces again, and any others until none is stale."""
        self.stale.update(ids)
        while ordered := sorted(self.stale):
            for at in range(0, len(ordered), _REJUDGE_STEP):
                self.rejudge_group(ordered[at : at + _REJUDGE_STEP])

    def rejudge_group(self, ids: list[str]) -> None:
        """Judge only these traces again. They are all in memory at once."""
        self.stale.difference_update(ids)
        stored = load_traces(self._session, ids)
        traces = [self._trace(id, before.events, before) for id, before in stored.items()]
        self._session.each(
            "UPDATE traces SET judgement = ? WHERE trace = ?",
            [(judgement, trace.id) for trace, judgement in self._judge(traces)],
        )

    def _trace(self, id: str, events: list[Event], before: StoredTrace | None) -> _Trace:
        texts, size = (list(before.judgement.texts), before.judgement.size) if before else ([], 0)
        return _Trace(id, events, assemble(id, events, self._export_delay), before, texts, size)

    def _file(self, traces: list[_Trace]) -> None:
        session, evidence = self._session, {t.id: stored_form(t.events) for t in traces}
        for trace in traces:
            trace.size = unpacked_size(evidence[trace.id])
        gone, added = self._index_revisions(traces)
        stale = self.stale
        stale |= staleness.stale_by_revisions(session, [*gone, *added], self._skew)
        stale |= staleness.stale_by_versions(session, gone, added)
        stale |= staleness.stale_by_rotations(session, self._index_rotations(traces), self._skew)
        baselines = [each for t in traces for turn in t.turns for each in turn.baselines]
        stale |= older_reads.add_baselines(session, baselines, self._skew)
        judged = self._judge(traces)
        session.run("DELETE FROM traces WHERE trace IN (?*)", [t.id for t in traces if t.before])
        rows = ((t.id, judgement, evidence[t.id]) for t, judgement in judged if t.events)
        session.insert("traces", "trace, judgement, evidence", rows)

    def _add_texts(self, additions: Iterable[tuple[_Trace, list[Event]]]) -> None:
        last = int(read_meta(self._session, "last_text") or 0)
        rows = []
        for trace, events in additions:
            for began, text in _texts(events):
                trace.texts.append(last := last + 1)
                rows.append((last, trace.id, began, text))
        if rows:
            self._session.insert("texts", "id, trace, began, body", rows)
            write_meta(self._session, "last_text", last)

    def _index_revisions(self, traces: list[_Trace]) -> tuple[list[Revision], list[Revision]]:
        """Bring `revisions` up to date. Return those that went, and those that came."""
        added: list[Row] = []
        removed: list[Row] = []
        for trace in traces:
            rows = _revision_rows(trace.turns)
            if trace.before is not None:
                old = _revision_rows(assemble(trace.id, trace.before.events, self._export_delay))
                removed += set(old).difference(rows)
                rows = list(set(rows).difference(old))
            added += rows
        gone = [Revision(*row) for row in removed]
        delete_revisions(self._session, [(each.record, each.ended, each.id) for each in gone])
        self._session.insert("revisions", histories.COLUMNS, added)
        return gone, [Revision(*row) for row in added]

    def _index_rotations(self, traces: list[_Trace]) -> list[Rotation]:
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
        return _decode_rotations({row[-1] for row in old} ^ {row[-1] for row in rows})

    def _rotations(self, turns: list[Turn]) -> Rotations:
        if not self._session.run("SELECT 1 FROM rotations LIMIT 1"):
            return Rotations((), self._skew)
        identities = [turn.identity for turn in turns if turn.identity]
        given = {name for who in identities for name in (who.credential, who.session, who.tenant)}
        names = [indexed_column(name) for name in given if name is not None]
        select = "SELECT trace, position, body FROM rotations WHERE"
        rows = {
            *self._session.run(f"{select} name IN (?*)", names),
            *self._session.run(f"{select} renamed IN (?*)", names),
            *self._session.run(f"{select} rekeys = 1"),
        }
        return Rotations(_decode_rotations(row[2] for row in sorted(rows)), self._skew)

    def _judge(self, traces: list[_Trace]) -> list[tuple[_Trace, bytes]]:
        self.stale.difference_update(trace.id for trace in traces)
        positions = Positions(self._session, [trace.id for trace in traces if trace.before])
        self._forget_judgements({t.id: t.before.judgement for t in traces if t.before})
        turns = [turn for trace in traces for turn in trace.turns]
        reads = [read for turn in turns for read in turn.reads]
        found = histories.correlate_all(self._session, reads, self._skew)
        ids = (turn.trace for turn in turns for _ in turn.reads)
        before = {t.id: t.before.judgement.older for t in traces if t.before}
        older, stale = older_reads.review(
            self._session, zip(ids, reads, found, strict=True), before, self._skew
        )
        self.stale |= stale
        correlations = iter(found)
        rows, judged = Rows(self._rotations(turns), positions), []
        for trace in traces:
            joins = [[next(correlations) for _ in turn.reads] for turn in trace.turns]
            judgement: Judgement = rows.add(trace.id, trace.turns, joins)
            judgement.texts, judgement.older = trace.texts, older.get(trace.id, [])
            judgement.size = trace.size
            judged.append((trace, JUDGEMENT.dump(judgement)))
        rows.insert(self._session)
        positions.save()
        unranked.queue(self._session, turns)
        rollups.count_in(self._session, [trace.id for trace in traces])
        return judged

    def _forget_judgements(self, judgements: Mapping[str, Judgement]) -> None:
        if not judgements:
            return
        rollups.count_out(self._session, [*judgements])
        for table in ("writes", "turns", "findings", "unknown_events"):
            self._session.run(f"DELETE FROM {table} WHERE trace IN (?*)", [*judgements])
        self._session.each(
            "DELETE FROM reads WHERE record = ? AND until = ? AND trace = ?",
            [(*key, id) for id, judgement in judgements.items() for key in judgement.reads],
        )
        self._session.each(
            "DELETE FROM awaited_versions WHERE record = ? AND version = ? AND trace = ?",
            [(*key, id) for id, judgement in judgements.items() for key in judgement.awaited],
        )
        self._session.each(
            "DELETE FROM sessions WHERE session = ? AND until = ? AND trace = ?",
            [(*key, id) for id, each in judgements.items() for key in each.sessions.items()],
        )


def _texts(events: list[Event]) -> Iterator[tuple[int, str]]:
    """Yield the text of some events, in parts of a bounded size, each with its earliest time."""
    text = text_of(events)
    if len(text) > _TEXT_CHARACTERS and (half := len(events) // 2):
        del text
        yield from _texts(events[:half])
        yield from _texts(events[half:])
    elif text:
        yield min([e.began if type(e) is Span else e.time for e in events]), text


def _revision_rows(turns: list[Turn]) -> list[Row]:
    return [
        astuple(revision_of(turn, attempt))
        for turn in turns
        for attempt in turn.attempts
        if attempt.is_revision
    ]


def _decode_rotations(bodies: Iterable[bytes]) -> list[Rotation]:
    return [msgspec.msgpack.decode(body, type=Rotation) for body in bodies]
