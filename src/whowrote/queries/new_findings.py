"""Lists new findings for a reader that keeps only a cursor.

A finding may be reported long after its evidence arrived, once a deadline passes. So the cursor
holds the deadlines of the last poll as well as a position. Between two pages of one poll, it also
holds where that poll ends.
"""

import re
from typing import NamedTuple

from whowrote.errors import UsageError
from whowrote.evidence.ids import derive
from whowrote.ledger.indexes.findings import Deadlines, Progress, come_to_stand
from whowrote.ledger.indexes.positions import last_position
from whowrote.queries import results
from whowrote.queries.findings import Standing, deadlines_of, describe_findings
from whowrote.queries.gaps import Coverage
from whowrote.queries.snapshot import Snapshot

_IS_CURSOR = re.compile(r"[0-9a-f]{16}(?:\.[0-7]?[0-9a-f]{1,15}){7}").fullmatch
_NOTHING = Progress(0, Deadlines(0, 0))


class _Cursor(NamedTuple):
    holes: str  # a digest of the findings about streams, which have no positions
    before: Progress
    until: Progress = _NOTHING
    after: int = 0  # the last position given, or 0 if the last poll was finished

    def __str__(self) -> str:
        before, until = ((each.position, *each.deadlines) for each in (self.before, self.until))
        return ".".join([self.holes, *(f"{max(n, 0):x}" for n in (*before, *until, self.after))])


def _parse(text: str | None) -> _Cursor:
    if text is None:
        return _Cursor(derive(""), _NOTHING)
    if not _IS_CURSOR(text):
        raise UsageError("`after` must be the `cursor` that an earlier answer gave.")
    holes, *digits = text.split(".")
    numbers = [int(each, 16) for each in digits]
    before, until = (Progress(numbers[at], Deadlines(*numbers[at + 1 : at + 3])) for at in (0, 3))
    return _Cursor(holes, before, until, numbers[-1])


def new_findings(
    snapshot: Snapshot, after: str | None = None, limit: int = 1000
) -> results.NewFindings:
    """Return the findings since a cursor.

    None is missed, but one may be given again, with the same id, if its evidence changes.
    """
    cursor, coverage, last = _parse(after), Coverage(snapshot), last_position(snapshot.session)
    if max(cursor.before.position, cursor.until.position) > last:
        raise UsageError("The cursor is ahead of this ledger. Start again without one.")
    until = cursor.until if cursor.after else Progress(last, deadlines_of(snapshot, coverage))
    rows = come_to_stand(snapshot.session, cursor.before, until, cursor.after, limit + 1)
    found = describe_findings(snapshot, coverage, rows[:limit])
    if len(rows) > limit:
        cursor = cursor._replace(until=until, after=rows[limit - 1].position)
        return results.NewFindings(found, str(cursor), has_more=True)
    holes = Standing(snapshot, coverage).holes
    if (digest := derive("".join(hole.finding for hole in holes))) != cursor.holes:
        found += holes
    return results.NewFindings(found, str(_Cursor(digest, until)), has_more=False)
