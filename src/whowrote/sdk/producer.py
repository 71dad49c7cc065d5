"""This process as a producer: it numbers every event, and puts it in the journal."""

import errno
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from whowrote.errors import JournalError
from whowrote.evidence.content import Capture
from whowrote.evidence.encoding import encode_event
from whowrote.evidence.events import SdkEvent, TraceEvent, Watermark
from whowrote.evidence.ids import mint
from whowrote.evidence.suspensions import BY_HAND
from whowrote.sdk.clock import HostClock, host_id
from whowrote.sdk.following import follower_for
from whowrote.sdk.journal import Journal
from whowrote.sdk.recovery import has_abandoned, take_in
from whowrote.sdk.screening import Screening
from whowrote.sdk.shipper import Shipper
from whowrote.sdk.sink import Sink, log
from whowrote.sdk.startup import HOME_FIX, require_digest_key
from whowrote.settings import Settings, create_home

EXIT_SECONDS = 5.0
REMEMBERED_VALUES = 1 << 16

#: Each store that this program watches, with the unwatched copies of its content.
stores: dict[str, tuple[str, ...]] = {}

_watermark = partial(Watermark, withholds=True)


class BranchCounter:
    """Numbers the events of one stretch of a turn. It closes with its producer, if not before."""

    __slots__ = ("closed", "count", "id", "trace", "turn", "updated")

    def __init__(self, trace: str, turn: str, id: str) -> None:
        self.trace, self.turn, self.id = trace, turn, id
        self.count = self.updated = 0
        self.closed = False


class LocalProducer:
    def __init__(
        self,
        settings: Settings,
        sink: Sink,
        verdicts: tuple[str, ...] = (),
        screening: Screening | None = None,
    ) -> None:
        require_digest_key(settings)
        self.settings, self.verdicts, self.screening = settings, verdicts, screening
        self.capture = Capture(settings.digest_key, keep=settings.content)
        host = host_id()
        self.id, self._clock = f"{host}-{mint()}", HostClock(settings.home, host)
        # Reentrant, as a finaliser or a signal handler may emit in the middle of anything.
        self.lock = threading.RLock()
        self.running: set[BranchCounter] = set()
        self.unfiltered: dict[str, str] = {}
        self.sent: set[int] = set()  # the hash of each store, namespace, key and digest
        self.alive = True
        self.on_evidence: Callable[[], None] | None = None  # it is called once threads may start
        self._seq = self._time = self._journalled = self._dropped = self._reported = 0
        self._marked_seq = self._marked_time = 0
        self._was_deleted = False
        is_inside = Path(settings.ledger_url).is_relative_to(settings.home)
        self._keeps_ledger = is_inside and not settings.endpoint  # in the home, with the journal
        self._sync_each = not settings.sync_interval
        self._sink = sink
        self.follower = follower_for(settings, sink)
        with suppress(OSError):  # start-up reports it, and so does the first append
            create_home(settings)
        self._clock.share()
        self._journal = Journal(settings.journals / self.id, settings.journal_limit, self._prepare)
        self._shipper = Shipper(self._journal, sink, settings.sync_interval, self._tick)
        with suppress(OSError):
            if has_abandoned(settings.journals):  # this process may be idle for long
                self._shipper.start()

    def _prepare(self, was_deleted: bool) -> None:
        self._shipper.start()  # not before there is evidence: a program may yet want to fork
        if self.on_evidence is not None:
            self.on_evidence()
        create_home(self.settings)
        self._clock.share()
        if was_deleted and self._journalled:
            log.error("%s was deleted. The audit will count what was lost.", self._journal.folder)
            self.sent.clear()
            self._was_deleted = True

    def now(self) -> int:
        """Return a time later than that of every event so far, even if the clock was set back."""
        now = self._clock.now()
        return now if now > self._time else self._time + 1

    def emit(self, branch: BranchCounter | None, event: SdkEvent) -> bool:
        with self.lock:
            return self.append(branch, event)

    def append(self, branch: BranchCounter | None, event: SdkEvent, required: bool = False) -> bool:
        """Number an event and journal it. The caller holds `lock`.

        If the journal cannot take it, return False and leave a hole in the numbering. A `required`
        event raises instead and leaves no hole, since the write that it announces is then not made.
        """
        if not self.alive:
            return False
        now = self._clock.now()
        event.producer = self.id
        event.seq = self._seq = seq = self._seq + 1
        event.time = self._time = now if now > self._time else self._time + 1
        if branch is not None and not branch.closed:
            event.n = branch.count = branch.count + 1  # type: ignore[union-attr]
            branch.updated = now
        try:
            self._journal.append(encode_event(event))
        except OSError as error:
            self._fail(branch, event, error, required)
            return False
        self._journalled = seq
        if self._sync_each:
            self._journal.sync()
        return True

    def _fail(
        self, branch: BranchCounter | None, event: SdkEvent, error: OSError, required: bool
    ) -> None:
        cause = f"The journal in {self._journal.folder} cannot be written: {error.strerror}."
        fix = (
            "Free some disk, bring the collector back, or raise WHOWROTE_JOURNAL_LIMIT."
            if error.errno in (errno.ENOSPC, errno.EDQUOT)
            else HOME_FIX
        )
        if required or isinstance(event, Watermark):
            self._seq -= 1
            if branch is not None and isinstance(event, TraceEvent) and event.n:
                branch.count -= 1
            if not required:
                return
            message = f"{cause} The write was refused. {fix}"
            log.error(message)
            raise JournalError(message) from error
        if not self._dropped:
            log.error("%s Evidence is being lost, and the audit will count it. %s", cause, fix)
        self._dropped += 1
        self.sent.clear()
        self._journal.remember(event.seq, event.time)

    def note_sent(self, held: int) -> None:
        if len(self.sent) >= REMEMBERED_VALUES:
            self.sent.clear()
        self.sent.add(held)

    def _mark(self, *, final: bool = False) -> None:
        quiet_since = self.now() - self.settings.grace * 1e9 / 3
        quiet = [branch for branch in self.running if branch.updated < quiet_since]
        for branch in quiet:
            branch.updated = self.now()
        running = () if final else tuple((branch.trace, branch.turn) for branch in quiet)
        mark = _watermark("", 0, 0, final, running, dict(stores), dict(self.unfiltered))
        is_kept = self.append(None, mark)
        self._marked_seq, self._marked_time = self._seq if is_kept else 0, self._time

    def announce(self, store: str) -> None:
        """Name a new store in a watermark at once.

        Queries assume that a producer does not touch the stores that its watermarks leave out.
        """
        with self.lock:
            if self._marked_seq:
                self.append(None, _watermark("", 0, 0, stores={store: stores[store]}))

    def announce_unfiltered(self, store: str) -> None:
        """Tell the ledger at once that this process reads a store in a way that cannot withhold."""
        with self.lock:
            self.unfiltered[store] = BY_HAND
            mark = _watermark("", 0, 0, stores=dict(stores), unfiltered={store: BY_HAND})
            self.append(None, mark)

    def _has_journal(self) -> bool:
        """Restore the journal if it was deleted, and say whether there is one.

        An empty journal is not restored if its ledger was deleted with it.
        """
        if self._journal.is_deleted:
            if not self._journal.waiting and self._keeps_ledger:
                return False
            with self.lock, suppress(OSError):  # the next append that needs the folder reports it
                self._journal.restore()
        return True

    def mark_if_behind(self) -> None:
        """Emit a watermark if there are events since the last one, or it has grown old."""
        is_due = self.now() - self._marked_time > self.settings.silence * 1e9 / 3
        if self._seq and self._has_journal() and (self._seq > self._marked_seq or is_due):
            with self.lock:
                self._mark()

    def _tick(self) -> None:
        """Emit a watermark if one is due.

        If the journal never worked, send it straight to the sink, so that the lost events are
        counted.
        """
        self.mark_if_behind()
        if self._dropped > self._reported and not self._journalled and not self._keeps_ledger:
            with self.lock:
                dropped, self._seq = self._dropped, self._seq + 1
                mark = _watermark(self.id, self._seq, self.now(), stores=dict(stores))
            self._sink.deliver([encode_event(mark)])
            self._reported = dropped

    def flush(self, timeout: float) -> bool:
        self.mark_if_behind()
        if not self._shipper.wait_for(self._journalled, timeout):
            return False
        try:
            take_in(self.settings.journals, self._sink)
        except Exception as error:
            log.warning("A dead process's evidence is still in its journal: %s", error)
            return False
        is_ledger_lost = self._keeps_ledger and (self._was_deleted or self._journal.is_deleted)
        return not (
            self._dropped or self._shipper.set_aside or self._journal.has_lost or is_ledger_lost
        )

    def close(self) -> None:
        """Give the final count, and wait a bounded time for the sink."""
        with self.lock:
            if self._seq and self._has_journal():
                self._mark(final=True)
            self._stop()
        self.follower.stop()
        self._journal.sync()
        is_shipped = self._shipper.finish(self._journalled, EXIT_SECONDS)
        # With no room for the final count, the journal's state is what holds it.
        self._journal.close(remove=is_shipped and self._marked_seq == self._seq)

    def disown(self) -> None:
        """Forget the parent's journal after a fork. Its locks may be held, so none is taken."""
        self._stop()
        self.lock = threading.RLock()
        self._journal.close()

    def _stop(self) -> None:
        self.alive = False
        for branch in tuple(self.running):
            branch.closed = True
