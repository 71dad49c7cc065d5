"""Narrows a query by tenant, user, session, store and time."""

from datetime import datetime

from msgspec import Struct

from whowrote.evidence.events import Identity
from whowrote.evidence.ids import column, indexed_column
from whowrote.queries.results import EPOCH, MICROSECOND

_LIMIT = (1 << 63) - (1 << 60)
#: A turn's status in SQL, given the time before which it is overdue.
STATUS = "CASE WHEN since < ? THEN overdue_status ELSE status END"


def nanoseconds(time: datetime) -> int:
    """A time with no zone is local. One beyond what a ledger can hold is clamped."""
    aware = time if time.tzinfo else time.astimezone()
    return max(0, min((aware - EPOCH) // MICROSECOND * 1000, _LIMIT))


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
        """Both ends are included, to the microsecond that results are given in."""
        until = nanoseconds(self.until) + 999 if self.until else _LIMIT
        return nanoseconds(self.since) if self.since else 0, until

    def admits(self, who: Identity, store: str | None, time: int) -> bool:
        return (
            (self.tenant is None or column(self.tenant) == column(who.tenant))
            and (self.user is None or column(self.user) == column(who.user))
            and (self.session is None or column(self.session) == column(who.session))
            and (self.store is None or store is None or column(self.store) == column(store))
            and (self.since is None or self.period[0] <= time)
            and (self.until is None or time <= self.period[1])
        )

    def on_turns(self) -> tuple[str, list[object]]:
        """Return a condition on `turns`. The store is one that the turn wrote to."""
        sql, values = self._on("began")
        if self.tenant is not None:
            sql += " AND breached = 0"
        if self.session is not None:
            sql += " AND session = ?"
            values.append(indexed_column(self.session))
        if self.store is not None:
            sql += (
                " AND EXISTS (SELECT 1 FROM writes WHERE writes.trace = turns.trace"
                " AND writes.turn = turns.turn AND writes.store = ?)"
            )
            values.append(column(self.store))
        return sql, values

    def on_findings(self) -> tuple[str, list[object]]:
        """A finding about a whole turn may bear on any store, so that filter keeps it."""
        sql, values = self._on("time")
        if self.session is not None:
            sql += (
                " AND EXISTS (SELECT 1 FROM turns WHERE turns.trace = findings.trace"
                " AND turns.turn = findings.turn AND turns.session = ?)"
            )
            values.append(indexed_column(self.session))
        if self.store is not None:
            sql += " AND substr(subject, 1, ?) IN ('', ?)"
            values += len(self.store) + 1, f"{column(self.store)}/"
        return sql, values

    def _on(self, time: str) -> tuple[str, list[object]]:
        conditions: dict[str, object] = {
            "tenant = ?": indexed_column(self.tenant),
            "user_id = ?": indexed_column(self.user),
            f"{time} >= ?": self.since and self.period[0],
            f"{time} <= ?": self.until and self.period[1],
        }
        given = {sql: value for sql, value in conditions.items() if value is not None}
        return " AND ".join(given) or "1 = 1", list(given.values())


EVERYTHING = Filter()
