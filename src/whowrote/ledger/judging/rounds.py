"""Judges a shared ledger alongside other judges. A round is one chunk, in one transaction.

A judge leases the oldest batches that nobody else has, and with them their traces. It drafts those
traces while the others draft theirs. Judges then take turns to commit, in the order of their
leases. So the ledger passes through the very states that a single judge would give it.

An exclusive transaction, such as an erasure's, is a barrier: it waits for the rounds that have
begun, and no other begins until it is over.
"""

from itertools import count

from whowrote.ledger.blobs import QUICK, Blob
from whowrote.ledger.database import BusyError, Lease, write_meta
from whowrote.ledger.judging import inbox
from whowrote.ledger.judging.drafts import DraftFiling, Forecast, NotingFiling
from whowrote.ledger.judging.groups import GroupFiler
from whowrote.ledger.text.texts import LAST_TEXT
from whowrote.settings import Settings

_IDS: Blob[set[str]] = Blob(set[str], QUICK)
_FORECAST = Blob(Forecast, QUICK)


class Round:
    """One judge's work on one chunk.

    Call `claim`, `draft` and `finish` in order. A careful round, which is a second try, drafts
    nothing.
    """

    def __init__(
        self, lease: Lease, settings: Settings, capacity: int, *, is_careful: bool
    ) -> None:
        self._lease, self._session, self._settings = lease, lease.session, settings
        self._capacity, self._is_careful = capacity, is_careful

    def claim(self, last: int, size: int, *, joins: bool, waits: bool) -> None:
        """Lease about `size` events, from the batches up to the id `last`.

        Raise `BusyError` if other judges are at work and `joins` is False, or if they have taken
        every batch and `waits` is False.
        """
        lease, self._last = self._lease, last
        with lease.claiming() as claim:
            if lease.taken_traces and not joins:
                raise BusyError("Another process is judging.")
            self._chunk = inbox.next_chunk(self._session, last, size, lease.taken_batches)
            if lease.taken_traces and not self._chunk.ids and not waits:
                raise BusyError("Other processes are judging all that is waiting.")
            claim(self._chunk.ids, _IDS.dump({*self._chunk.parts}))

    def draft(self) -> None:
        """Draft the chunk's traces, except those that an earlier round is also adding to."""
        lease, parts = self._lease, self._chunk.parts
        taken = set[str]().union(*map(_IDS.load, lease.taken_traces))
        free = {} if self._is_careful else {id: parts[id] for id in parts if id not in taken}
        self._draft = DraftFiling(self._session, self._settings)
        drafted, forecast = self._draft.read(free, self._capacity)
        self._rest = {id: own for id, own in parts.items() if id not in drafted}
        lease.announce(_FORECAST.dump(forecast))
        self._forecasts = lease.forecasts() if drafted else []
        self._text_ids = count(lease.first_text)
        self._draft.judge(
            [_FORECAST.load(each) for each in self._forecasts if each], self._text_ids
        )

    def await_turn(self) -> None:
        outcomes, self._surprises = self._lease.await_turn(), None
        if all(outcomes) and all(self._forecasts):
            self._surprises = set[str]().union(*(_IDS.load(each) for each in outcomes if each))

    def finish(self) -> inbox.Settled:
        """File the chunk.

        This is the serial part of judging, which runs in the order of the leases.
        """
        session, chunk, draft = self._session, self._chunk, self._draft
        inbox.remove(session, chunk)
        write_meta(session, LAST_TEXT, next(self._text_ids) - 1)
        draft.file(self._surprises)
        filing = NotingFiling(session, self._settings)
        filer = GroupFiler(session, filing, self._capacity, is_careful=self._is_careful)
        reread = draft.reread + filer.add(self._rest, chunk.rejudge | draft.stale)
        if is_last := inbox.oldest_up_to(session, self._last) is None:
            reread += filer.take_up_all()
        self._lease.conclude(_IDS.dump(filing.records))
        return inbox.Settled(chunk.events, reread, is_last)
