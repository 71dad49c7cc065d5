"""Bounds the ledger: removes old traces, but for the provenance of what is still live."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from whowrote import runtime
from whowrote.errors import UsageError
from whowrote.evidence.encoding import MAX_TIME
from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.ledger import tombstones
from whowrote.ledger.database import Row
from whowrote.ledger.filing import Filing
from whowrote.ledger.traces import load_judgements, stored_among
from whowrote.queries.ancestry import Ancestry
from whowrote.queries.api import Ledger
from whowrote.queries.filters import nanoseconds
from whowrote.queries.nodes import unrecorded_id
from whowrote.queries.results import moment
from whowrote.queries.snapshot import Snapshot
from whowrote.remedy.steps import Progress, unseen
from whowrote.rules.correlation import UNRECORDED
from whowrote.rules.history import DELETED, Revision
from whowrote.rules.order import NEVER

BATCH = 500
REST_PER_SECOND = 3.0  # of work, which leaves ingest three quarters of the ledger's time
#: For so long, a resend of a pruned trace is known for what it is.
REMEMBERED = timedelta(days=30)


class Pruned(Struct, kw_only=True):
    before: datetime
    removed: int = 0  # traces
    kept: int = 0  # older traces that a live record's provenance needs
    finished: bool = False


def prune(
    older_than: timedelta | datetime, *, dry_run: bool = False, progress: Progress = unseen
) -> Pruned:
    """Remove the traces that ended before an age or a time. It is safe to interrupt."""
    with runtime.open() as ledger:
        return Pruner(ledger, older_than, progress).run(dry_run=dry_run)


class Pruner:
    """Each batch is a short transaction, and is followed by a rest."""

    def __init__(
        self,
        ledger: Ledger,
        older_than: timedelta | datetime,
        progress: Progress = unseen,
        stop: threading.Event | None = None,
    ) -> None:
        now = datetime.now(UTC)
        if isinstance(older_than, timedelta):
            older_than = now - min(older_than, now - moment(0))
        if not isinstance(older_than, datetime) or older_than.astimezone() > now:
            raise UsageError("Prune by an age, such as timedelta(days=90), or a time in the past.")
        self._ledger, self._database = ledger, ledger.database
        self._progress, self._stop = progress, stop or threading.Event()
        self._before = nanoseconds(older_than)
        self._needed: set[str] = set()  # traces
        self._walked: set[str] = set()  # revisions

    def run(self, *, dry_run: bool = False) -> Pruned:
        result = Pruned(before=moment(self._before))
        with self._ledger.snapshot():
            pass  # take in and judge what is waiting
        for records in self._pages("Finding what is live", "revisions", "record"):
            with self._read() as snapshot:
                self._keep_provenance(snapshot, records)
        for traces in self._pages("Removing traces", "traces", "trace"):
            with self._read() as snapshot:
                old = self._old(snapshot, traces)
                self._keep_older_values(snapshot, [id for id in old if id not in self._needed])
            due = [trace for trace in old if trace not in self._needed]
            result.kept += len(old) - len(due)
            result.removed += len(due) if dry_run or not due else self._remove(due)
        if not dry_run:
            self._sweep()
        result.finished = not self._stop.is_set()
        return result

    @contextmanager
    def _read(self) -> Iterator[Snapshot]:
        with self._database.read() as session:
            yield Snapshot(session, self._ledger.settings, {})

    def _pages(self, stage: str, table: str, key: str, size: int = 1) -> Iterator[list[str]]:
        """Keys are hashes or times, so only how many are done is known."""
        sql = f"SELECT DISTINCT {key} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT ?"
        last, done = "", 0
        while not self._stop.is_set():
            self._progress(stage, done, None)
            began = time.monotonic()
            with self._database.read() as session:
                page = [id for (id,) in session.run(sql, last, BATCH * size)]
            if page:
                yield page
            if len(page) < BATCH * size:
                return
            last, done = page[-1], done + len(page)
            self._stop.wait(REST_PER_SECOND * (time.monotonic() - began))

    def _keep_provenance(self, snapshot: Snapshot, records: list[str]) -> None:
        """What was live at the cut-off stays too: newer turns read it, and an undo may need it."""
        snapshot.load_histories(records)
        live = [
            revision
            for record in records
            for at in (self._before, 2 * MAX_TIME)
            for revision in snapshot.history(record).current_at(at)
            if revision.digest != DELETED and revision.id not in self._walked
        ]
        snapshot.load(revision.trace for revision in live)
        ancestry = Ancestry(snapshot)
        stack = [node for each in live if (node := snapshot.node(each.id, each.trace))]
        while stack:
            node = stack.pop()
            if node.attempt is None:
                self._keep_older_value(snapshot, node.record, node.id)
            elif node.id not in self._walked:
                self._walked.add(node.id)
                self._needed.add(node.judged.turn.trace)
                stack += (link.parent for link in ancestry.links(node))

    def _keep_older_values(self, snapshot: Snapshot, traces: list[str]) -> None:
        """A record older than the install has no write: a read is all of its provenance."""
        for trace, judgement in load_judgements(snapshot.session, traces).items():
            if any(join.reason in UNRECORDED for joins in judgement.joins for join in joins):
                for judged in snapshot.turns(trace):
                    for read, join in zip(judged.turn.reads, judged.joins, strict=True):
                        if (id := unrecorded_id(read, join)) and not any(
                            read.began < revision.ended < self._before
                            for revision in snapshot.history(read.record).revisions
                        ):
                            self._keep_older_value(snapshot, read.record, id)

    def _keep_older_value(self, snapshot: Snapshot, record: str, id: str) -> None:
        if id in self._walked or (node := snapshot.unrecorded(record, id)) is None:
            return
        self._walked.add(id)
        self._needed.update([node.judged.turn.trace, *snapshot.named(id).values()])
        sql = "SELECT trace FROM reads WHERE record = ? AND revision = ? ORDER BY until, trace"
        for (trace,) in snapshot.session.run(sql, record, id):
            reads = (r for judged in snapshot.turns(trace) for r, _ in judged.reads_of.get(id, ()))
            if any(read.seen.content is node.content for read in reads):  # it carried the value
                self._needed.add(trace)
                return

    def _old(self, snapshot: Snapshot, traces: list[str]) -> list[str]:
        """A rotation stays, as later turns are judged by it."""
        run = snapshot.session.run
        rows = run("SELECT trace, since, status FROM turns WHERE trace IN (?*)", traces)
        young = {
            trace
            for trace, since, status in rows
            if since >= self._before or not (status == "complete" or snapshot.is_overdue(since))
        }
        snapshot.load(turnless := set(traces).difference(row[0] for row in rows))
        young.update(
            t for t in turnless for j in snapshot.turns(t) if j.turn.newest >= self._before
        )
        rotating = run("SELECT trace FROM rotations WHERE trace IN (?*)", traces)
        self._needed.update(trace for (trace,) in rotating)
        return [trace for trace in traces if trace not in young]

    def _remove(self, traces: list[str]) -> int:
        with self._database.write() as session:
            settings = self._ledger.settings
            old = self._old(Snapshot(session, settings, {}), traces)  # again, under the lock
            Filing(session, settings).drop(old)
            tombstones.bury_pruned(session, old, self._before)
        return len(old)

    def _sweep(self) -> None:
        for records in self._pages("Tidying histories", "revisions", "record"):
            with self._read() as snapshot:
                spare = list(_spare_revisions(snapshot, records))
            self._delete(
                "DELETE FROM revisions WHERE record = ? AND ended = ? AND revision = ?", spare
            )
        for names in self._pages("Tidying ids", "names", "name", size=8):
            with self._database.read() as session:
                rows = session.run("SELECT name, trace FROM names WHERE name IN (?*)", names)
                stored = stored_among(session, [trace for _, trace in rows])
            spare = [(name,) for name, trace in rows if trace not in stored]
            self._delete("DELETE FROM names WHERE name = ?", spare)
        forgotten = nanoseconds(datetime.now(UTC) - REMEMBERED)
        while not self._stop.is_set():
            with self._database.write() as session:
                session.run("DELETE FROM rejected WHERE time < ?", self._before)
                if not tombstones.forget_pruned(session, forgotten, 8 * BATCH):
                    return

    def _delete(self, sql: str, keys: list[Row]) -> None:
        for at in range(0, len(keys), 8 * BATCH):
            with self._database.write() as session:
                session.each(sql, keys[at : at + 8 * BATCH])


def _spare_revisions(snapshot: Snapshot, records: list[str]) -> Iterator[Row]:
    """A pruned write keeps its row in the history for as long as a judgement rests on it.

    That is while a read names it, or it stands next to a write that was kept, or it is the last
    word on a record of which anything else is left.
    """
    snapshot.load_histories(records)
    histories = {record: snapshot.history(record).by_beginning[0] for record in records}
    stored = stored_among(snapshot.session, {r.trace for h in histories.values() for r in h})
    histories = {id: h for id, h in histories.items() if any(r.trace not in stored for r in h)}
    scopes = {*histories, *(record[:NAMESPACE_WIDTH] for record in histories)}
    sql = "SELECT DISTINCT record, revision FROM reads WHERE record IN (?*)"
    read = {id for row in snapshot.session.run(sql, [*scopes]) for id in row}
    for record, history in histories.items():
        spare: list[Revision] = [
            revision
            for at, revision in enumerate(history)
            if revision.id not in read
            and not any(near.trace in stored for near in history[max(at - 1, 0) : at + 2])
        ]
        last = next((r for r in reversed(history) if r.ended != NEVER), None)
        is_left = len(spare) < len(history) or record in read
        yield from ((record, r.ended, r.id) for r in spare if not (is_left and r is last))
