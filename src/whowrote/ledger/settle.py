"""Empties the inbox. Whoever holds the ledger's lock does a share, and commits it whole."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from whowrote.ledger.admission import admit
from whowrote.ledger.database import BusyError, Database, Session, read_meta, retrying, write_meta
from whowrote.ledger.filing import Filing
from whowrote.ledger.intake import BATCH, backlog, queue_rejudging
from whowrote.ledger.producers import record_streams
from whowrote.ledger.waiting import Waiting
from whowrote.settings import Settings

#: A chunk is in memory at once, compressed. A trace is filed once for all its parts in one.
CHUNK_EVENTS = 12_000
CHUNK_BYTES = 6 << 20
#: Most index pages are written once for each transaction, however many of its rows they take.
TRANSACTION_EVENTS = 24_000
_LOOK_AHEAD = 2000
_LOAD_STEP = 8
_FEW_REREAD = 2000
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
        total, last, done = 0, None, _Chunk(is_last=_is_settled(database, settings))
        while not done.is_last:
            with database.write() as session:
                if last is None:
                    session.unspool()
                    _adopt_settings(session, settings)
                    last = session.run("SELECT MAX(id) FROM inbox")[0][0] or 0
                done = _settle_some(session, settings, last, done.next_size)
            total += done.events
        return total

    return retrying(empty_inbox)


class Background:
    """Settles a transaction at a time, so that queries find little left to do."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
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
        if _is_settled(self._database, self._settings):
            return _Chunk()
        with self._database.write(wait=False) as session:
            _adopt_settings(session, self._settings)
            return _settle_some(session, self._settings, _ANY_ID, self._last.next_size)


def _is_settled(database: Database, settings: Settings) -> bool:
    with settled_view(database, settings) as view:
        return view is not None


@contextmanager
def settled_view(database: Database, settings: Settings) -> Iterator[Session | None]:
    """Give a snapshot in which all that was appended is judged, or None if there is work left."""
    if database.spooled():
        yield None
        return
    with database.read() as session:
        ((judged_under, last),) = session.run(
            "SELECT (SELECT value FROM meta WHERE name = 'judged_under'), MAX(id) FROM inbox"
        )
        yield session if last is None and judged_under == _fingerprint(settings) else None


def _fingerprint(settings: Settings) -> str:
    return f"skew={settings.skew} export_delay={settings.export_delay}"


def _adopt_settings(session: Session, settings: Settings) -> None:
    if read_meta(session, "judged_under") != _fingerprint(settings):
        queue_rejudging(session, [trace for (trace,) in session.run("SELECT trace FROM traces")])
        write_meta(session, "judged_under", _fingerprint(settings))


def _settle_some(session: Session, settings: Settings, last: int, size: int) -> _Chunk:
    """Settle one transaction's chunks. Return the last, with the events of them all."""
    events = 0
    while True:
        has_more = last == _ANY_ID and session.unspool(size)
        chunk = _settle_chunk(session, settings, last, size)
        events, size = events + chunk.events, chunk.next_size
        if (chunk.is_last and not has_more) or events >= TRANSACTION_EVENTS or chunk.was_wasteful:
            return chunk._replace(events=events)


def _settle_chunk(session: Session, settings: Settings, last: int, size: int) -> _Chunk:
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
    filing, reread = Filing(session, settings), 0
    record_streams(session, taken.watermarks, taken.rejections)
    for traces, steps in taken.groups():
        record_streams(session, steps, [])
        reread += filing.add(admit(session, filing, traces))
    filing.rejudge(taken.rejudge)
    return _Chunk(count, reread, len(ids) == len(waiting) < look_ahead)
