"""Gives each judge its own batches of the inbox, and its place in the order of commits.

A lease is a row of `leases` and an advisory lock that the judge's transaction holds. So it ends
when that transaction does, however it does. Other judges must see the row before then, and so it
is written on a second connection.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from whowrote.ledger.database import Session, read_meta, seconds_left
from whowrote.ledger.postgres import citus
from whowrote.ledger.postgres.session import PostgresSession
from whowrote.ledger.text.texts import LAST_TEXT

SCHEMA = (
    # A crash ends every lease, so the table need not survive one.
    """CREATE UNLOGGED TABLE leases (
        id INTEGER GENERATED ALWAYS AS IDENTITY (CYCLE) PRIMARY KEY,
        earlier BIGINT[] NOT NULL, -- the leases that were live when this one was taken
        batches BIGINT[] NOT NULL,
        first_text BIGINT NOT NULL,
        traces BYTEA NOT NULL,
        forecast BYTEA,
        outcome BYTEA -- written in the judge's own transaction, so it shows that it committed
    )""",
    "ALTER TABLE leases ALTER traces SET STORAGE EXTERNAL, ALTER forecast SET STORAGE EXTERNAL",
)
#: Each lease reserves this many ids for new rows of `texts`, more than could fit in memory.
TEXT_IDS = 1 << 24
#: A judge that goes on without an earlier one's forecast is only slower.
FORECAST_SECONDS = 10.0
_POLL_SECONDS = 0.005
_INSERT = """
    INSERT INTO leases (earlier, batches, first_text, traces)
    VALUES (?::bigint[], ?::bigint[], ?, ?) RETURNING id"""


class PostgresLease:
    """A `Lease` on PostgreSQL.

    `aside` gives a short transaction on another connection, and `await_lock` waits for a lock. An
    advisory lock is named by two numbers. `claims` is both numbers of the lock on claiming, and
    `schema` is the first number of each lease's lock.
    """

    def __init__(
        self,
        session: PostgresSession,
        aside: Callable[[], AbstractContextManager[PostgresSession]],
        await_lock: Callable[[PostgresSession, str, bool], None],
        *,
        claims: str,
        schema: str,
    ) -> None:
        self.session, self._aside, self._await_lock = session, aside, await_lock
        self._claims, self._schema = claims, schema
        self._is_live = f"NOT pg_try_advisory_xact_lock_shared({schema}, id)"
        self._earlier: list[int] = []
        self.taken_batches: list[int] = []
        self.taken_traces: list[bytes] = []
        self.first_text = self._id = 0

    @contextmanager
    def claiming(self) -> Iterator[Callable[[Sequence[int], bytes], None]]:
        with self._aside() as aside:
            self._await_lock(aside, self._claims, False)
            self._look_at_others(aside)

            def claim(batches: Sequence[int], traces: bytes) -> None:
                row = self._earlier, [*batches], self.first_text, traces
                ((self._id,),) = aside.run(_INSERT, *row)
                self.session.run(f"SELECT pg_advisory_xact_lock({self._schema}, {self._id})")

            yield claim

    def _look_at_others(self, aside: Session) -> None:
        """Note what the live leases have taken.

        Do this before reading the inbox, because a lease that ends in between has removed its
        batches.
        """
        columns = "id, earlier, batches, first_text, traces"
        live = aside.run(f"SELECT {columns} FROM leases WHERE {self._is_live}")
        self.first_text = int(read_meta(aside, LAST_TEXT) or 0) + 1
        needed = []
        for id, earlier, batches, first_text, traces in live:
            needed += [id, *earlier]
            self._earlier.append(id)
            self.taken_batches += batches
            self.taken_traces.append(traces)
            self.first_text = max(self.first_text, first_text + TEXT_IDS)
        aside.run("DELETE FROM leases WHERE id NOT IN (?*)", needed)

    def announce(self, forecast: bytes) -> None:
        with self._aside() as aside:
            aside.run("UPDATE leases SET forecast = ? WHERE id = ?", forecast, self._id)

    def forecasts(self) -> list[bytes | None]:
        # In a CASE, so that it tries the lock of no later lease.
        awaited = f"""SELECT 1 FROM leases
            WHERE CASE WHEN id IN (?*) AND forecast IS NULL THEN {self._is_live} END"""
        limit = time.monotonic() + FORECAST_SECONDS
        while self._earlier and self.session.run(awaited, self._earlier):
            if time.monotonic() > limit:
                break
            time.sleep(seconds_left(_POLL_SECONDS))
        return self._of_earlier("forecast")

    def await_turn(self) -> list[bytes | None]:
        for id in self._earlier:  # each of them, as the last may fail before the first commits
            self._await_lock(self.session, f"{self._schema}, {id}", True)
        return self._of_earlier("outcome")

    def _of_earlier(self, column: str) -> list[bytes | None]:
        if not self._earlier:
            return []
        sql = f"SELECT id, {column} FROM leases WHERE id IN (?*)"
        found: dict[int, bytes | None] = dict(self.session.run(sql, self._earlier))
        return [found.get(id) for id in self._earlier]

    def conclude(self, outcome: bytes) -> None:
        self.session.run("UPDATE leases SET outcome = ? WHERE id = ?", outcome, self._id)


class CitusLease(PostgresLease):
    """A lease on Citus, where an earlier judge's commit may not have reached every worker."""

    def _look_at_others(self, aside: Session) -> None:
        super()._look_at_others(aside)
        citus.finish_commits(aside)

    def await_turn(self) -> list[bytes | None]:
        if outcomes := super().await_turn():
            with self._aside() as aside:  # it takes a lock, which other judges need soon
                citus.finish_commits(aside)
        return outcomes


def clear(session: Session) -> None:
    """Delete all leases, whose forecasts hold names and digests.

    Call this in an exclusive transaction.
    """
    session.run("DELETE FROM leases")
