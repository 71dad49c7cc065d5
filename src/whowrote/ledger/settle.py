"""Empties the inbox. Whoever holds the ledger's lock does a share, and commits it whole."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from whowrote.errors import DeadlineError, LedgerError
from whowrote.ledger import unjudged
from whowrote.ledger.capacity import IN_AN_AGENT, capacity
from whowrote.ledger.database import (
    BusyError,
    Database,
    Session,
    TransientError,
    read_meta,
    retrying,
    write_meta,
)
from whowrote.ledger.groups import GroupFiler
from whowrote.ledger.intake import BATCH, backlog, queue_rejudging
from whowrote.ledger.producers import record_streams
from whowrote.ledger.retention import traces_after
from whowrote.ledger.waiting import Waiting
from whowrote.rules.version import RULES_VERSION, rules_digest
from whowrote.settings import Settings

#: A chunk is in memory at once, compressed. A trace is filed once for all its parts in one.
CHUNK_EVENTS = 12_000
CHUNK_BYTES = 6 << 20
#: Most index pages are written once for each transaction, however many of its rows they take.
TRANSACTION_EVENTS = 24_000
_LOOK_AHEAD = 2000
_LOAD_STEP = 8
_FEW_REREAD = 2000
_REJUDGE_PAGE = 20_000
_REST = 4  # times as long as the work took
_ANY_ID = (1 << 63) - 1


class _Chunk(NamedTuple):
    events: int = 0
    reread: int = 0  # stored events of the traces that it added to
    is_last: bool = False

    @property
    def next_size(self) -> int:
        """Each chunk that adds to a huge trace reads all of it. Growing ones keep that linear."""
        return max(CHUNK_EVENTS, self.reread)

    @property
    def was_wasteful(self) -> bool:
        return self.reread > max(_FEW_REREAD, self.events)


def settle(database: Database, settings: Settings) -> int:
    """File and judge all that was appended before this call. Return how many events that was."""

    def empty_inbox() -> int:
        settling = _Settling(database, settings, capacity(), last=None)
        total, done = 0, _Chunk(is_last=settling.is_settled())
        while not done.is_last:
            done = settling.transact(done.next_size, wait=True)
            total += done.events
        return total

    return retrying(empty_inbox)


class Background:
    """Settles a transaction at a time, so that queries find little left to do.

    In an agent it never waits for the ledger's lock, and leaves large traces to the next query.
    """

    def __init__(self, database: Database, settings: Settings, *, in_agent: bool = False) -> None:
        largest = min(capacity(), IN_AN_AGENT) if in_agent else capacity()
        self._database, self._settling = database, _Settling(database, settings, largest, _ANY_ID)
        self._waits = not (in_agent or database.is_shared)
        self._last = _Chunk()
        self._rests_until = 0.0

    @property
    def is_resting(self) -> bool:
        """After reading a huge trace again, it waits until doing so once more is worth it."""
        return time.monotonic() < self._rests_until and backlog(self._database) < self._last.reread

    def step(self) -> int:
        """Return how many events it judged: none while it rests, or someone else is at it."""
        if self.is_resting:
            return 0
        began = time.monotonic()
        try:
            done = retrying(self._transact)
        except BusyError:
            return 0
        self._last, now = done, time.monotonic()
        self._rests_until = now + _REST * (now - began) if done.was_wasteful else 0.0
        return done.events

    def _transact(self) -> _Chunk:
        if self._settling.is_settled():
            return _Chunk()
        return self._settling.transact(self._last.next_size, wait=self._waits)


@contextmanager
def settled_view(
    database: Database, settings: Settings, largest: int | None = None
) -> Iterator[Session | None]:
    """Give a snapshot in which all that was appended is judged, or None if there is work left.

    A trace that is set aside is work only if it has at most `largest` bytes: by default, the
    capacity of this process.
    """
    if database.spooled():
        yield None
        return
    with database.read() as session:
        ((judged_under, last),) = session.run(
            "SELECT (SELECT value FROM meta WHERE name = 'judged_under'), MAX(id) FROM inbox"
        )
        is_settled = last is None and judged_under == _fingerprint(settings)
        has_work = not is_settled or unjudged.next_within(session, largest or capacity())
        yield None if has_work else session


def _fingerprint(settings: Settings) -> str:
    rules = f"rules={RULES_VERSION}:{rules_digest()}"
    return f"{rules} skew={settings.skew} export_delay={settings.export_delay}"


class _Settling:
    """Settles the inbox up to the id `last`. With None, that is its last row at the first look."""

    def __init__(
        self, database: Database, settings: Settings, largest: int, last: int | None
    ) -> None:
        self._database, self._settings = database, settings
        self._largest, self._last = largest, last

    def is_settled(self) -> bool:
        with settled_view(self._database, self._settings, self._largest) as view:
            return view is not None

    def transact(self, size: int, *, wait: bool) -> _Chunk:
        """If it fails, try once more, and set aside any trace that is the cause."""
        try:
            return self._try(size, wait=wait, is_careful=False)
        except (BusyError, DeadlineError, TransientError):
            raise
        except Exception:
            pass  # not in here, where the traceback would keep the first try's memory
        return self._try(size, wait=wait, is_careful=True)

    def _try(self, size: int, *, wait: bool, is_careful: bool) -> _Chunk:
        """Settle one transaction's chunks. Return the last, with the events of them all."""
        with self._database.write(wait=wait) as session:
            if self._last is None:
                session.unspool()
            has_adopted = self._adopt_rules(session)
            last = self._last
            if last is None or (has_adopted and last != _ANY_ID):
                last = session.run("SELECT MAX(id) FROM inbox")[0][0] or 0
            filer = GroupFiler(session, self._settings, self._largest, is_careful=is_careful)
            done = _settle_some(session, filer, last, size)
        self._last = last
        return done

    def _adopt_rules(self, session: Session) -> bool:
        """If the ledger was judged under other rules or settings, queue all of it to be again."""
        if read_meta(session, "judged_under") == (fingerprint := _fingerprint(self._settings)):
            return False
        if (version := int(read_meta(session, "rules") or 1)) > RULES_VERSION:
            raise LedgerError(
                f"The ledger {self._database.name} is judged by version {version} of the rules, "
                f"from a newer whowrote; this one has version {RULES_VERSION}. Upgrade whowrote."
            )
        after = ""
        while traces := traces_after(session, after, _REJUDGE_PAGE):
            queue_rejudging(session, traces)
            after = traces[-1]
        unjudged.forget_errors(session)
        write_meta(session, "judged_under", fingerprint)
        write_meta(session, "rules", RULES_VERSION)
        return True


def _settle_some(session: Session, filer: GroupFiler, last: int, size: int) -> _Chunk:
    events = 0
    while True:
        has_more = last == _ANY_ID and session.unspool(size)
        chunk = _settle_chunk(session, filer, last, size)
        events, size = events + chunk.events, chunk.next_size
        if chunk.is_last and not has_more:
            while filer.take_up():
                pass
            return chunk._replace(events=events)
        if events >= TRANSACTION_EVENTS or chunk.was_wasteful:
            return chunk._replace(events=events)


def _settle_chunk(session: Session, filer: GroupFiler, last: int, size: int) -> _Chunk:
    look_ahead, most_bytes = (each * size // CHUNK_EVENTS for each in (_LOOK_AHEAD, CHUNK_BYTES))
    waiting = session.run(
        "SELECT id, size, length(body) FROM inbox WHERE id <= ? ORDER BY id LIMIT ?",
        last,
        look_ahead,
    )
    ids, count, weight = [], 0, 0
    for id, events, length in waiting:
        if count >= size or weight >= most_bytes:
            break
        ids.append(id)
        count, weight = count + events, weight + length
    taken = Waiting()
    for at in range(0, len(ids), _LOAD_STEP):
        sql = "SELECT body FROM inbox WHERE id IN (?*) ORDER BY id"
        for (body,) in session.run(sql, ids[at : at + _LOAD_STEP]):
            taken.add(BATCH.load(body))
    session.run("DELETE FROM inbox WHERE id IN (?*)", ids)  # first, so that filing reuses its pages
    record_streams(session, taken.watermarks, taken.rejections)
    reread = filer.add(taken.parts, taken.rejudge)
    return _Chunk(count, reread, len(ids) == len(waiting) < look_ahead)
