"""Narrows a query by tenant, user, session, store and time."""

import re
from datetime import datetime, timedelta

from msgspec import Struct

from whowrote.evidence.events import Identity
from whowrote.evidence.ids import column
from whowrote.ledger.indexes.criteria import Criteria
from whowrote.queries.results import EPOCH, MICROSECOND

_LIMIT = (1 << 63) - (1 << 60)
_CLOCK = re.compile(r"[\dW-]{7,10}[^\dW-](?P<digits>[\d:]+)(?P<fraction>[.,]\d)?").match


def nanoseconds(time: datetime) -> int:
    """Convert a time to Unix nanoseconds, clamped to what a ledger holds. No zone means local."""
    aware = time if time.tzinfo else time.astimezone()
    return max(0, min((aware - EPOCH) // MICROSECOND * 1000, _LIMIT))


def end_of(text: str, time: datetime) -> datetime:
    """Return the last microsecond of the second, minute, hour or day that an ISO 8601 text names.

    `time` is its first. Times are shown to the second, so "until" a shown time must take in all
    of that second.
    """
    clock = _CLOCK(text.strip())
    if clock and clock["fraction"]:
        return time
    digits = len(clock["digits"].replace(":", "")) if clock else 0
    return time + timedelta(seconds={0: 86400, 2: 3600, 4: 60}.get(digits, 1)) - MICROSECOND


class Filter(Struct, frozen=True):
    tenant: str | None = None
    user: str | None = None
    store: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    session: str | None = None

    @property
    def names_someone(self) -> bool:
        return not (self.tenant is self.user is self.session is None)

    @property
    def period(self) -> tuple[int, int]:
        """The first and last nanosecond to include. The end covers the whole of its microsecond."""
        until = nanoseconds(self.until) + 999 if self.until else _LIMIT
        return nanoseconds(self.since) if self.since else 0, until

    def admits(self, who: Identity, store: str | None, time: int) -> bool:
        return self == EVERYTHING or (
            (self.tenant is None or column(self.tenant) == column(who.tenant))
            and (self.user is None or column(self.user) == column(who.user))
            and (self.session is None or column(self.session) == column(who.session))
            and self.admits_store(store)
            and (self.since is None or self.period[0] <= time)
            and (self.until is None or time <= self.period[1])
        )

    def admits_store(self, store: str | None) -> bool:
        return self.store is None or store is None or column(self.store) == column(store)

    @property
    def criteria(self) -> Criteria:
        since, until = self.period
        period = since if self.since else None, until if self.until else None
        return Criteria(self.tenant, self.user, self.session, self.store, *period)


EVERYTHING = Filter()
