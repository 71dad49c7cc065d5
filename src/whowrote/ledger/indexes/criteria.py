"""Narrows the rows of `turns` and `findings` to an identity, a store and a period."""

from typing import NamedTuple

from whowrote.evidence.ids import column, indexed_column
from whowrote.ledger.database import Session
from whowrote.ledger.indexes.namespaces import writers_of_small_store


class Condition(NamedTuple):
    sql: str
    values: list[object]


class Criteria(NamedTuple):
    """The filters of a query, in the form that the indexes use.

    A field that is None admits everything. Both ends of the period are included.
    """

    tenant: str | None = None
    user: str | None = None
    session: str | None = None
    store: str | None = None
    since: int | None = None
    until: int | None = None

    def on_turns(self, session: Session) -> Condition:
        """Return the condition for the table `turns`. A turn fits a store that it wrote to."""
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
            # No index leads from a store to its turns, so a small store's would be slow to find.
            if (traces := writers_of_small_store(session, self.store)) is not None:
                sql, values = f"trace IN (?*) AND {sql}", [traces, *values]
        return Condition(sql, values)

    def on_findings(self) -> Condition:
        """Return the SQL condition for the table `findings`.

        A finding about a whole turn matches every store.
        """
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
        return Condition(sql, values)

    def _on(self, time: str) -> Condition:
        conditions: dict[str, object] = {
            "tenant = ?": indexed_column(self.tenant),
            "user_id = ?": indexed_column(self.user),
            f"{time} >= ?": self.since,
            f"{time} <= ?": self.until,
        }
        given = {sql: value for sql, value in conditions.items() if value is not None}
        return Condition(" AND ".join(given) or "1 = 1", list(given.values()))
