"""Removes old traces from the ledger, except those that explain records which are still live."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

from msgspec import Struct

from whowrote import runtime
from whowrote.errors import UsageError
from whowrote.ledger.database import Session
from whowrote.ledger.indexes.turns import last_beginning, turns_of_traces
from whowrote.ledger.intake import backlog
from whowrote.ledger.judging.filing import Filing
from whowrote.ledger.removal import retention, tombstones
from whowrote.queries.acceptance import operator
from whowrote.queries.api import Ledger
from whowrote.queries.filters import nanoseconds
from whowrote.queries.results import moment
from whowrote.queries.snapshot import Snapshot
from whowrote.remedy.live.steps import Progress, unseen
from whowrote.remedy.prune.provenance import Provenance, spare_revisions

BATCH = 500
REST_PER_SECOND = 3.0  # seconds of rest per second of work, to leave time for ingest
#: For this long after a trace is pruned, a resend of it is recognised and dropped.
REMEMBERED = timedelta(days=30)

Key = TypeVar("Key")
#: Given a key and a limit, it returns the keys that follow.
KeysAfter = Callable[[Session, str, int], list[str]]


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
    """Prunes in short transactions, and rests between them while evidence is arriving."""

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
            raise UsageError(
                "The cut-off for pruning is not valid. Give an age, such as timedelta(days=90), or "
                "a time in the past."
            )
        self._ledger, self._database = ledger, ledger.database
        self._progress, self._stop = progress, stop or threading.Event()
        self._before = nanoseconds(older_than)
        self._kept = Provenance(self._before)
        self._newest = 0

    def run(self, *, dry_run: bool = False) -> Pruned:
        result = Pruned(before=moment(self._before))
        with self._ledger.snapshot() as snapshot:  # which takes in and judges what is waiting
            latest = retention.last_write_began(snapshot.session)
        self._newest = self._newest_turn()
        # Ingest can add records faster than this walks them, so it leaves out those that are new.
        known = partial(retention.records_after, written_by=latest)
        for records in self._pages("Finding what is live", known):
            with self._read() as snapshot:
                self._kept.keep_live(snapshot, records)
        with self._read() as snapshot:
            self._kept.keep_undos(snapshot)
        for traces in self._pages("Removing traces", retention.traces_after):
            with self._read() as snapshot:
                old = self._old(snapshot, traces)
                self._kept.keep_older_values(
                    snapshot, [id for id in old if id not in self._kept.traces]
                )
            due = [trace for trace in old if trace not in self._kept.traces]
            result.kept += len(old) - len(due)
            result.removed += len(due) if dry_run or not due else self._remove(due)
        if not dry_run:
            self._sweep(known)
        result.finished = not self._stop.is_set()
        return result

    @contextmanager
    def _read(self) -> Iterator[Snapshot]:
        with self._database.read() as session:
            yield Snapshot(session, self._ledger.settings, {})

    def _pages(self, stage: str, keys_after: KeysAfter, size: int = 1) -> Iterator[list[str]]:
        """Yield pages of keys until there are no more.

        The total is not known, only the progress.
        """
        last, done = "", 0
        while not self._stop.is_set():
            self._progress(stage, done, None)
            began = time.monotonic()
            with self._database.read() as session:
                page = keys_after(session, last, BATCH * size)
            if page:
                yield page
            if len(page) < BATCH * size:
                return
            last, done = page[-1], done + len(page)
            if self._is_in_use():
                self._stop.wait(REST_PER_SECOND * (time.monotonic() - began))

    def _is_in_use(self) -> bool:
        """Say whether evidence is waiting, or a turn has come since the last look."""
        is_waiting, before = backlog(self._database) > 0, self._newest
        self._newest = self._newest_turn()
        return is_waiting or self._newest > before

    def _newest_turn(self) -> int:
        with self._database.read() as session:
            return last_beginning(session) or 0

    def _old(self, snapshot: Snapshot, traces: list[str]) -> list[str]:
        """Return the traces that are old enough to prune.

        Those with a rotation are marked to be kept, as later turns are judged by it.
        """
        rows = turns_of_traces(snapshot.session, traces, snapshot.overdue_before)
        young = {
            row.trace
            for row in rows
            if row.since >= self._before
            or not (row.status == "complete" or snapshot.is_overdue(row.since))
        }
        snapshot.load(turnless := set(traces).difference(row.trace for row in rows))
        young.update(
            t for t in turnless for j in snapshot.turns(t) if j.turn.newest >= self._before
        )
        self._kept.traces.update(retention.with_rotations(snapshot.session, traces))
        return [trace for trace in traces if trace not in young]

    def _remove(self, traces: list[str]) -> int:
        with self._database.write() as session:
            settings = self._ledger.settings
            old = self._old(Snapshot(session, settings, {}), traces)  # again, under the lock
            Filing(session, settings).drop(old, operator())
            tombstones.bury_pruned(session, old, self._before)
        return len(old)

    def _sweep(self, known: KeysAfter) -> None:
        for records in self._pages("Tidying histories", known):
            with self._read() as snapshot:
                spare = list(spare_revisions(snapshot, records))
            self._delete(retention.delete_revisions, spare)
        for names in self._pages("Tidying ids", retention.names_after, size=8):
            with self._database.read() as session:
                unused = retention.names_without_traces(session, names)
            self._delete(retention.delete_names, unused)
        forgotten = nanoseconds(datetime.now(UTC) - REMEMBERED)
        while not self._stop.is_set():
            with self._database.write() as session:
                retention.delete_unjudged_before(session, self._before)
                if not tombstones.forget_pruned(session, forgotten, 8 * BATCH):
                    return

    def _delete(self, delete: Callable[[Session, list[Key]], None], keys: list[Key]) -> None:
        for at in range(0, len(keys), 8 * BATCH):
            with self._database.write() as session:
                delete(session, keys[at : at + 8 * BATCH])
