"""This process as a producer: it numbers every event, and puts it in the journal."""

import os
import threading
from contextlib import suppress
from time import time_ns

from whowrote.errors import JournalError, UsageError
from whowrote.evidence.content import Capture
from whowrote.evidence.encoding import encode_event
from whowrote.evidence.events import SdkEvent, Step, Watermark
from whowrote.evidence.ids import derive, mint
from whowrote.sdk.journal import Journal
from whowrote.sdk.journal_files import boot_id
from whowrote.sdk.recovery import take_in
from whowrote.sdk.shipper import Shipper
from whowrote.sdk.sink import Sink, log
from whowrote.settings import Settings, create_home

EXIT_SECONDS = 5.0
REMEMBERED_VALUES = 1 << 16

#: Each store that this program watches, and the copies of its content that are out of sight.
stores: dict[str, tuple[str, ...]] = {}


class Branch:
    """The sequencer of one stretch of a turn."""

    __slots__ = ("closed", "count", "id", "trace", "turn", "updated")

    def __init__(self, trace: str, turn: str, id: str, *, closed: bool = False) -> None:
        self.trace, self.turn, self.id, self.closed = trace, turn, id, closed
        self.count = self.updated = 0


class Producer:
    def __init__(self, settings: Settings, sink: Sink, verdicts: tuple[str, ...] = ()) -> None:
        if not settings.content and not settings.digest_key:
            raise UsageError(
                "content=False needs WHOWROTE_DIGEST_KEY, or short memories could be guessed from "
                "their digests. Give every process the same one, such as `openssl rand -hex 32`."
            )
        self.settings, self.verdicts = settings, verdicts
        self.capture = Capture(settings.digest_key, keep=settings.content)
        self.id = f"{derive(boot_id() or os.uname().nodename)[:12]}-{mint()}"
        # Reentrant, so that a caller can check a branch and emit in one step.
        self.lock = threading.RLock()
        self.running: set[Branch] = set()
        self.sent: set[tuple[str, str, str | None, str]] = set()
        self.alive = True
        self._seq = self._time = self._journalled = self._dropped = 0
        self._marked_seq = self._marked_time = 0
        self._sync_each = not settings.sync_interval
        self._sink = sink
        with suppress(OSError):  # the first append reports it
            create_home(settings)
        self._journal = Journal(settings.journals / self.id, settings.journal_limit)
        self._shipper = Shipper(self._journal, sink, settings.sync_interval, self.mark_if_behind)
        self._shipper.start()

    def now(self) -> int:
        """Return a time later than that of every event so far, even if the clock was set back."""
        now = time_ns()
        return now if now > self._time else self._time + 1

    def emit(self, branch: Branch | None, event: SdkEvent, required: bool = False) -> bool:
        """Number an event and journal it. One that finds no room leaves a hole, and gives False.

        A `required` event raises instead and leaves no hole, as what it announces never happens.
        """
        with self.lock:
            if not self.alive:
                return False
            now = time_ns()
            event.producer = self.id
            event.seq = self._seq = self._seq + 1
            event.time = self._time = now if now > self._time else self._time + 1
            if branch is not None and not branch.closed:
                event.n = branch.count = branch.count + 1  # type: ignore[union-attr]
                branch.updated = now
            try:
                self._journal.append(encode_event(event))
                self._journalled = self._seq
            except OSError as error:
                self._fail(branch, event, error, required)
                return False
        if self._sync_each:
            with suppress(OSError):
                self._journal.sync()
        return True

    def _fail(self, branch: Branch | None, event: SdkEvent, error: OSError, required: bool) -> None:
        cause = f"The journal in {self._journal.folder} cannot be written: {error.strerror}."
        if required or isinstance(event, Watermark):
            self._seq -= 1
            if branch is not None and isinstance(event, Step) and event.n:
                branch.count -= 1
            if not required:
                return
            message = (
                f"{cause} The write was refused. Free some disk, bring the collector back, or "
                "raise WHOWROTE_JOURNAL_LIMIT."
            )
            log.error(message)
            raise JournalError(message) from error
        if not self._dropped:
            log.error("%s Evidence is being lost, and the audit will count it.", cause)
        self._dropped += 1
        self.sent.clear()
        self._journal.remember(event.seq, event.time)

    def is_news(self, store: str, namespace: str, key: str | None, digest: str) -> bool:
        """Say whether a record's value has yet to be sent, and take it as sent from now on."""
        value = store, namespace, key, digest
        if value in self.sent:
            return False
        if len(self.sent) >= REMEMBERED_VALUES:
            self.sent.clear()
        self.sent.add(value)
        return True

    def _mark(self, *, final: bool = False) -> None:
        with self.lock:
            quiet_since = time_ns() - self.settings.grace * 1e9 / 3
            quiet = [branch for branch in self.running if branch.updated < quiet_since]
            for branch in quiet:
                branch.updated = time_ns()
            running = () if final else tuple((branch.trace, branch.turn) for branch in quiet)
            is_kept = self.emit(None, Watermark("", 0, 0, final, running, dict(stores)))
            self._marked_seq, self._marked_time = self._seq if is_kept else 0, self._time

    def mark_if_behind(self) -> None:
        """Emit a watermark if there are events since the last one, or it has grown old."""
        is_due = time_ns() - self._marked_time > self.settings.silence * 1e9 / 3
        if self._seq and (self._seq > self._marked_seq or is_due):
            self._mark()

    def flush(self, timeout: float) -> bool:
        self.mark_if_behind()
        if not self._shipper.wait_for(self._journalled, timeout):
            return False
        try:
            take_in(self.settings.journals, self._sink)
        except Exception as error:
            log.warning("A dead process's evidence is still in its journal: %s", error)
            return False
        return not self._dropped and not self._shipper.set_aside

    def close(self) -> None:
        """Give the final count, and wait a bounded time for the sink."""
        with self.lock:
            if self._seq:
                self._mark(final=True)
            self.alive = False
        with suppress(OSError):
            self._journal.sync()
        is_shipped = self._shipper.finish(self._journalled, EXIT_SECONDS)
        # With no room for the final count, the journal's state is what holds it.
        self._journal.close(remove=is_shipped and self._marked_seq == self._seq)

    def disown(self) -> None:
        """Forget the parent's journal after a fork. Its locks may be held, so none is taken."""
        self.alive = False
        self.lock = threading.RLock()
        self._journal.close()
