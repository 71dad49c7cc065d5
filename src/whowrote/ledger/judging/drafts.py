"""Does most of the work of filing some traces while the judge waits for its turn to commit.

A trace's judgement depends on other traces only through the revisions of the records that it read,
and through rotations. So a draft is judged against the stored revisions and those that earlier
judges have forecast. When the judge's turn comes, it rechecks the reads of each record that differs
from the forecast. A trace that was drafted wrongly is stale, and is judged again before the commit.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

from msgspec import Struct

from whowrote.evidence.ids import NAMESPACE_WIDTH, namespace_id
from whowrote.ledger.database import Row, Session, read_meta
from whowrote.ledger.indexes import histories, unjudged
from whowrote.ledger.indexes.traces import Judgement, load_judgements, stored_sizes
from whowrote.ledger.judging import staleness
from whowrote.ledger.judging.admission import touching_tombstones
from whowrote.ledger.judging.filing import Filing, OpenTrace, decode_rotations
from whowrote.ledger.judging.groups import count_in_streams
from whowrote.ledger.judging.rows import Rows
from whowrote.ledger.judging.waiting import Parts, size_of, unpack
from whowrote.ledger.log.blocks import PART_BYTES, add_blocks, build_blocks
from whowrote.ledger.log.pieces import large_values
from whowrote.ledger.removal.tombstones import HAS_ERASED
from whowrote.ledger.text.texts import insert_texts
from whowrote.rules.correlation import Correlation
from whowrote.rules.facts import ReadFact
from whowrote.rules.history import StoredRevision
from whowrote.settings import Settings

#: A draft is unpacked all at once, so it has at most this many bytes.
DRAFT_BYTES = 32 << 20


class OutdatedError(Exception):
    """An earlier judge has changed the evidence that a draft was made from."""


class Forecast(Struct):
    """What a judge expects to do to `revisions`."""

    added: list[StoredRevision] = []
    unsettled: set[str] = set()  # the records that lose a revision


class DraftFiling(Filing):
    """Files traces in three stages. Call `read`, `judge` and `file` in order, in one transaction.

    Several judges work at once and commit in order. Only `file` has to wait until the judges ahead
    of this one have committed. The private methods give `Filing` the results of `read` and `judge`,
    so that it does not compute them again.
    """

    def __init__(self, session: Session, settings: Settings) -> None:
        super().__init__(session, settings)
        self._erasures = read_meta(session, HAS_ERASED)

    def read(self, parts: Parts, capacity: int) -> tuple[Collection[str], Forecast]:
        """Assemble those of the traces that can be drafted. Return their ids, and a forecast."""
        self._arrivals = arrivals = unpack(self._fitting(parts, min(capacity, DRAFT_BYTES)))
        for trace in touching_tombstones(self._session, arrivals):
            del arrivals[trace]
        for trace in [id for id, events in arrivals.items() if any(large_values(events))]:
            del arrivals[trace]  # it shares pieces with other traces
        self._traces, self._new, self.reread = self._arrived(arrivals)
        self._turns = [turn for trace in self._traces for turn in trace.turns]
        self._changes = gone, added = super()._revision_changes(self._traces)
        unsettled = {StoredRevision(*row).record for row in gone}
        self._forecast = Forecast([StoredRevision(*row) for row in added], unsettled)
        return arrivals.keys(), self._forecast

    def _fitting(self, parts: Parts, room: int) -> Parts:
        # In this order, as an earlier judge may be taking up a trace that was set aside.
        aside, stored = unjudged.among(self._session, parts), stored_sizes(self._session, parts)
        fitting = {}
        for trace, own in parts.items():
            size = stored.get(trace, 0) + size_of(own)
            if size <= min(room, PART_BYTES) and trace not in aside:
                fitting[trace] = own
                room -= size
        return fitting

    def judge(self, earlier: Sequence[Forecast], text_ids: Iterator[int]) -> None:
        """Judge the traces, and store the rows that no other judge can need to change."""
        session, forecasts = self._session, [*earlier, self._forecast]
        self._unsettled = set[str]().union(*(each.unsettled for each in forecasts))
        expected = [revision for each in forecasts for revision in each.added]
        reads = [read for turn in self._turns for read in turn.reads]
        self._found = histories.correlate_all(session, reads, self._skew, expected)
        self._reasons = [correlation.reason for correlation in self._found]
        self._known_rotations = self._rotation_rows(self._turns)
        self._concluded = super()._conclude(self._traces, self._found, self._known_rotations)
        self._concluded[0].insert_apart(session, {t.id for t in self._traces if not t.before})
        self._blocks = build_blocks(session, self._new)
        self._texts = insert_texts(session, self._new.items(), text_ids)

    def file(self, surprises: set[str] | None) -> None:
        """Store the rest of the draft. The caller must then judge the `stale` traces again.

        `surprises` holds the records that earlier judges changed differently from their forecasts.
        None means that any record may have changed.
        """
        session, self._surprises = self._session, surprises
        grown = {trace.id: trace.before for trace in self._traces if trace.before}
        if read_meta(session, HAS_ERASED) != self._erasures or unjudged.among(session, grown):
            raise OutdatedError
        for id, judgement in load_judgements(session, grown).items():
            grown[id].judgement = judgement  # an earlier judge may have judged it again
        count_in_streams(session, chain(*self._arrivals.values()))
        placements = add_blocks(session, *self._blocks)
        for trace in self._traces:
            trace.grow(placements[trace.id], self._texts[trace.id])
        self._file(self._traces)
        changed = decode_rotations(row[2] for row in self._changed_rotations)
        self.stale |= staleness.stale_by_rotations(session, changed, self._skew)

    def _revision_changes(self, traces: list[OpenTrace]) -> tuple[list[Row], list[Row]]:
        return self._changes

    def _correlate(self, reads: list[ReadFact]) -> list[Correlation]:
        doubted = self._doubted(reads)
        found = [*self._found]
        for at, result in zip(
            doubted, super()._correlate([reads[at] for at in doubted]), strict=True
        ):
            found[at] = result
        return found

    def _doubted(self, reads: list[ReadFact]) -> Sequence[int]:
        """Return the positions of the reads to check again.

        A read depends on its record, and on writes to its namespace or store that named no record.
        """
        if self._surprises is None:
            return range(len(reads))
        records = self._unsettled | self._surprises
        reached = records | {record[:NAMESPACE_WIDTH] for record in records}
        return [
            at
            for at, read in enumerate(reads)
            if read.record in reached
            or read.record[:NAMESPACE_WIDTH] in records
            or namespace_id(read.store, "") in records
        ]

    def _conclude(
        self, traces: list[OpenTrace], found: list[Correlation], rotations: set[Row]
    ) -> tuple[Rows, list[Judgement]]:
        self._changed_rotations = rotations ^ self._known_rotations
        owners = (turn.trace for turn in self._turns for _ in turn.reads)
        for trace, now, then, reason in zip(owners, found, self._found, self._reasons, strict=True):
            if now.reason != reason or (now is not then and now != then):
                self.stale.add(trace)
        return self._concluded


class NotingFiling(Filing):
    """Files in the usual way, and notes the records whose revisions change."""

    def __init__(self, session: Session, settings: Settings) -> None:
        super().__init__(session, settings)
        self.records: set[str] = set()

    def _index_revisions(
        self, traces: list[OpenTrace]
    ) -> tuple[list[StoredRevision], list[StoredRevision]]:
        gone, added = super()._index_revisions(traces)
        self.records.update(revision.record for revision in (*gone, *added))
        return gone, added
