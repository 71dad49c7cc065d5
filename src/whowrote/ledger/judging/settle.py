"""Empties the inbox, a transaction at a time. Any process that may write can do a share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import cast

from whowrote.errors import DeadlineError, LedgerError
from whowrote.ledger.capacity import IN_AN_AGENT, capacity
from whowrote.ledger.database import (
    BusyError,
    Database,
    Session,
    SharedDatabase,
    TransientError,
    read_meta,
    retrying,
    seconds_left,
    write_meta,
)
from whowrote.ledger.guard import unranked
from whowrote.ledger.indexes import unjudged
from whowrote.ledger.intake import backlog, queue_rejudging
from whowrote.ledger.judging import inbox
from whowrote.ledger.judging.filing import Filing
from whowrote.ledger.judging.groups import GroupFiler
from whowrote.ledger.judging.inbox import ANY_ID, Settled
from whowrote.ledger.removal.retention import traces_after
from whowrote.rules.version import RULES_VERSION, rules_digest
from whowrote.settings import Settings

#: On SQLite, most index pages are written once for each transaction, however many rows they take.
TRANSACTION_EVENTS = 24_000
#: A read-only process waits this long for a judge to begin. Idle judges look every 2 seconds.
UNATTENDED_SECONDS = 10.0
_POLL_SECONDS = 0.02
_REJUDGE_PAGE = 20_000
_REST = 4  # times as long as the work took


def settle(database: Database, settings: Settings) -> int:
    """File and judge all that was appended before this call. Return how many events that was.

    Events that other processes judged meanwhile are not counted.
    """
    if database.is_shared and not (shared := cast(SharedDatabase, database)).may_write:
        retrying(lambda: _await_judges(shared, settings))
        return 0

    def empty_inbox() -> int:
        settling = _Settling(database, settings, capacity(), last=None)
        total, done = 0, Settled(is_last=settling.is_settled())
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
        self._database, self._settling = database, _Settling(database, settings, largest, ANY_ID)
        self._waits, self._joins = not (in_agent or database.is_shared), not in_agent
        self._last = Settled()
        self._rests_until = 0.0

    @property
    def is_resting(self) -> bool:
        """Whether judging is paused because a huge trace was reread too recently."""
        return time.monotonic() < self._rests_until and backlog(self._database) < self._last.reread

    def step(self) -> int:
        """Judge one transaction's events, and return how many.

        That is 0 while resting or locked out.
        """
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

    def _transact(self) -> Settled:
        if self._settling.is_settled():
            return Settled()
        return self._settling.transact(self._last.next_size, wait=self._waits, joins=self._joins)


@contextmanager
def settled_view(
    database: Database, settings: Settings, largest: int | None = None
) -> Iterator[Session | None]:
    """Give a snapshot in which all appended evidence is judged, or None if some is waiting.

    A trace that was set aside counts as waiting only if it has at most `largest` bytes. The default
    is the capacity of this process.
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


def _await_judges(database: SharedDatabase, settings: Settings) -> None:
    """Wait until other processes have judged all that is in the inbox now."""
    last, oldest, attended = None, None, time.monotonic()
    while True:
        with database.read() as session:
            if read_meta(session, "judged_under") != _fingerprint(settings):
                last, waiting = None, None  # judging it all again will add to the inbox
                cause = "was judged by another release, or with another skew or export delay"
            else:
                last = inbox.newest(session) if last is None else last
                if (waiting := inbox.oldest_up_to(session, last)) is None:
                    return
                cause = "has evidence that is not judged yet"
        if waiting != oldest or database.is_being_written():
            oldest, attended = waiting, time.monotonic()
        elif time.monotonic() - attended > UNATTENDED_SECONDS:
            raise LedgerError(
                f"The ledger {database.name} {cause}. This connection may not write, and no "
                "collector is judging. Start one, or connect with a role that may write."
            )
        time.sleep(seconds_left(_POLL_SECONDS))


class _Settling:
    """Files and judges the batches in the inbox, up to the id `last`.

    If `last` is None, it becomes the id of the inbox's last row when the inbox is first read.
    """

    def __init__(
        self, database: Database, settings: Settings, largest: int, last: int | None
    ) -> None:
        self._database, self._settings = database, settings
        self._largest, self._last = largest, last

    def is_settled(self) -> bool:
        with settled_view(self._database, self._settings, self._largest) as view:
            return view is not None

    def transact(self, size: int, *, wait: bool, joins: bool = True) -> Settled:
        """Settle one transaction. If that fails, try again and set aside any trace at fault.

        Without `wait`, raise `BusyError` if the ledger is locked or other judges have taken all the
        work. Without `joins`, raise it if there are any other judges.
        """
        attempt = partial(self._round, joins=joins) if self._database.is_shared else self._alone
        try:
            return attempt(size, wait=wait, is_careful=False)
        except (BusyError, DeadlineError, TransientError):
            raise
        except Exception:
            pass  # retry outside this block, whose traceback holds the first try's memory
        return attempt(size, wait=wait, is_careful=True)

    def _alone(self, size: int, *, wait: bool, is_careful: bool) -> Settled:
        """Judge some chunks in one exclusive transaction, as the ledger's only judge.

        Return the last chunk's result, with the count of events from all the chunks.
        """
        with self._database.write(wait=wait) as session:
            if self._last is None:
                session.unspool()
            last = self._last_id(session, has_adopted=self._adopt_rules(session))
            filing = Filing(session, self._settings)
            filer = GroupFiler(session, filing, self._largest, is_careful=is_careful)
            done = _settle_some(session, filer, last, size)
        self._last = last
        return done

    def _round(self, size: int, *, wait: bool, joins: bool, is_careful: bool) -> Settled:
        from whowrote.ledger.judging.rounds import Round  # a ledger on SQLite needs none of it

        database = cast(SharedDatabase, self._database)
        while True:
            with database.lease(wait=wait) as lease:
                if read_meta(lease.session, "judged_under") == _fingerprint(self._settings):
                    self._last = self._last_id(lease.session, has_adopted=False)
                    work = Round(lease, self._settings, self._largest, is_careful=is_careful)
                    work.claim(self._last, size, joins=joins, waits=wait)
                    work.draft()
                    work.await_turn()
                    return work.finish()
            with database.write(wait=wait) as session:
                self._adopt_rules(session)
                self._last = self._last_id(session, has_adopted=True)

    def _last_id(self, session: Session, *, has_adopted: bool) -> int:
        if self._last is None or (has_adopted and self._last != ANY_ID):
            return inbox.newest(session)
        return self._last

    def _adopt_rules(self, session: Session) -> bool:
        """Queue the whole ledger for judging if it was judged under other rules or settings."""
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
            unranked.note_shuffled(session)
            after = traces[-1]
        unjudged.forget_errors(session)
        write_meta(session, "judged_under", fingerprint)
        write_meta(session, "rules", RULES_VERSION)
        return True


def _settle_some(session: Session, filer: GroupFiler, last: int, size: int) -> Settled:
    events = 0
    while True:
        has_more = last == ANY_ID and session.unspool(size)
        done = _settle_chunk(session, filer, last, size)
        events, size = events + done.events, done.next_size
        if done.is_last and not has_more:
            return Settled(events, done.reread + filer.take_up_all(), is_last=True)
        if events >= TRANSACTION_EVENTS or done.was_wasteful:
            return done._replace(events=events)


def _settle_chunk(session: Session, filer: GroupFiler, last: int, size: int) -> Settled:
    chunk = inbox.next_chunk(session, last, size)
    inbox.remove(session, chunk)  # first, so that filing reuses its pages
    return Settled(chunk.events, filer.add(chunk.parts, chunk.rejudge), chunk.is_last)
