"""Reads a long history a stretch at a time, so that a query pays only for the part that it uses."""

from itertools import pairwise

from whowrote.ledger.database import Session
from whowrote.ledger.indexes.histories import SELECT, windows_of
from whowrote.rules.history import History, StoredRevision
from whowrote.rules.order import NEVER, Interval, latest_time

#: A stretch has about so many revisions on each side of the one that was asked for. A history of
#: no more than that is short, and is read whole.
REACH = 200


def short_histories(session: Session, records: list[str]) -> dict[str, list[StoredRevision]]:
    """Return the revisions of those records whose histories are short."""
    found = session.each(f"{SELECT} WHERE record = ? LIMIT {REACH + 1}", [(r,) for r in records])
    return {
        record: [StoredRevision(*row) for row in rows]
        for record, rows in zip(records, found, strict=True)
        if len(rows) <= REACH
    }


class LongHistory:
    """Gives the answers of a record's whole `History`. Use it within one transaction."""

    def __init__(self, session: Session, record: str, skew: int) -> None:
        self._session, self._record, self._skew = session, record, skew
        self._neighbours: dict[tuple[str, int], StoredRevision | None] = {}  # by id and step
        self._window = History((), skew, is_whole=False)
        self._first, self._last = NEVER, 0  # the window covers the reads between these times

    def neighbour(self, id: str, began: int, step: int) -> StoredRevision | None:
        """Return the revision that began just before this one (-1) or just after it (1)."""
        if (id, step) not in self._neighbours:
            self._load_around(began)
        return self._neighbours.setdefault((id, step), None)

    def candidates(self, read: Interval) -> list[StoredRevision]:
        if not self._first <= read.began <= latest_time(read) <= self._last:
            self._first = read.began
            self._last = max(latest_time(read), self._some_way_after(read.began))
            spans = {self._record: (self._first, min(self._last, NEVER - self._skew))}
            revisions = windows_of(self._session, spans, self._skew)[self._record]
            self._window = History(revisions, self._skew, is_whole=False)
        return self._window.candidates(read)

    def _load_around(self, began: int) -> None:
        first, last = self._some_way_before(began), self._some_way_after(began)
        # The table is in order of ending, and no revision ends before it begins.
        sql = f"{SELECT} WHERE record = ? AND ended >= ? AND began >= ? AND began <= ?"
        rows = self._session.run(sql, self._record, first, first, last)
        ordered, _ = History((StoredRevision(*row) for row in rows), self._skew).by_beginning
        for earlier, later in pairwise(ordered):
            self._neighbours[later.id, -1], self._neighbours[earlier.id, 1] = earlier, later

    def _some_way_before(self, time: int) -> int:
        """Return when a revision began that is some way before a time, or 0 if there is none."""
        sql = """SELECT began FROM revisions WHERE record = ? AND ended < ?
            ORDER BY ended DESC LIMIT 1 OFFSET ?"""
        rows = self._session.run(sql, self._record, time, REACH)
        return int(rows[0][0]) if rows else 0

    def _some_way_after(self, time: int) -> int:
        """Return when a revision began that is some way after a time, or else `NEVER`."""
        sql = """SELECT began FROM revisions WHERE record = ? AND ended > ? AND began > ?
            ORDER BY ended LIMIT 1 OFFSET ?"""
        rows = self._session.run(sql, self._record, time, time, REACH)
        return int(rows[0][0]) if rows else NEVER
