"""A ledger on PostgreSQL, which many collectors share."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from psycopg import sql
from psycopg.errors import LockNotAvailable

from whowrote.errors import LedgerError
from whowrote.forks import gate
from whowrote.ledger import schema
from whowrote.ledger.database import BusyError, Parcel, deadline, retrying, seconds_left
from whowrote.ledger.postgres import citus, leases, setup
from whowrote.ledger.postgres.leases import CitusLease, PostgresLease
from whowrote.ledger.postgres.pool import Connection, Pool, Purpose
from whowrote.ledger.postgres.session import PostgresSession, ReadingSession

#: A writer that is silent for this long is taken to hang, and loses its transaction and its lock.
PATIENCE_SECONDS = 60.0

# An advisory lock's key is one of these and the schema's id, so ledgers do not wait for each other.
_EXCLUSIVE, _COMMIT, _CLAIMS = 0x77686F01, 0x77686F02, 0x77686F03
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off"
_WRITE = """BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL jit = off;
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') = 'off'"""
_WRITE_LEASES = "BEGIN ISOLATION LEVEL READ COMMITTED"  # nothing in `leases` needs to be durable
_WITH_CONTENT = (
    *("inbox", "log", "chunks", "traces", "unjudged_parts", "texts", "text_words", "passages"),
    *("turns", "findings", "revisions", "reads", "awaited_versions", "leases"),
)
_HOLDING = """locktype = 'advisory' AND granted AND (classid::int, objid::int) = ({lock})
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
# The server's own time-out does not cover a client that hangs in the middle of an exchange.
_EVICT = """
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE {holding} AND usename = current_user AND state = 'active'
    AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '{seconds} s'"""


class PostgresDatabase:
    is_shared = True
    out_of_reach: tuple[str, ...] = (
        "PostgreSQL's free space (until VACUUM FULL), write-ahead log, statistics and backups",
    )

    def __init__(self, url: str, *, create: bool) -> None:
        self._pool = Pool(url)
        self.name = self._pool.name
        self._patience = PATIENCE_SECONDS
        self._is_sharded = False
        gate.databases.add(self)
        try:
            self._open(create)
        except BaseException:
            self.close()
            raise

    def _open(self, create: bool) -> None:
        with self.read() as session:
            place = setup.inspect(session, self.name)
        self._schema = place.schema
        if place.schema != "public":
            self.name += f" (schema {place.schema})"
        if not place.version and not create:
            raise LedgerError(f"There is no ledger in {self.name} yet. Send it some evidence.")
        self._key = key = f"{place.id}::oid::int"
        self._claims = f"{_CLAIMS}, {key}"
        self._lock, self._commit_lock = f"{_EXCLUSIVE}, {key}", f"{_COMMIT}, {key}"
        if not schema.is_current(place.version, self.name):
            # On Citus, this can deadlock with the work of another ledger in the same cluster.
            place = retrying(self._migrate)
        self._is_sharded, self.may_write = place.is_sharded, place.may_write

    def _migrate(self) -> setup.SchemaState:
        with self.write() as session:
            setup.migrate(session, self._pool.name)
            return setup.inspect(session, self._pool.name)

    @contextmanager
    def read(self) -> Iterator[PostgresSession]:
        with self._pool.connection("read") as connection:
            session = ReadingSession(connection, is_sharded=self._is_sharded)
            begin = _READ + self._pool.preamble
            if deadline.get() is not None:
                begin += f"; SET LOCAL statement_timeout = {_milliseconds(seconds_left(86_400))}"
            if self._is_sharded:
                _send(connection, f"BEGIN{self._pool.preamble}")
                before, after = citus.pin_snapshots(session, self._commit_lock)
                begin = f"{before}; {begin}; {after}"
            _send(connection, begin)
            yield session
            connection.commit()

    @contextmanager
    def write(self, *, exclusive: bool = True, wait: bool = True) -> Iterator[PostgresSession]:
        with self._transaction("exclusive" if exclusive else "append", wait=wait) as session:
            if exclusive:
                self._take_lock(session, is_shared=False, wait=wait)
                if self._is_sharded:  # apart, as it locks out the cluster's other ledgers
                    with self._transaction("lease", wait=True) as aside:
                        citus.finish_commits(aside)
            yield session

    @contextmanager
    def lease(self, *, wait: bool) -> Iterator[PostgresLease]:
        with self._transaction("exclusive", wait=wait) as session:
            self._take_lock(session, is_shared=True, wait=wait)
            aside = partial(self._transaction, "lease", wait=True)
            kind = CitusLease if self._is_sharded else PostgresLease
            yield kind(session, aside, self._await_lock, claims=self._claims, schema=self._key)

    @contextmanager
    def _transaction(self, purpose: Purpose, *, wait: bool) -> Iterator[PostgresSession]:
        with self._pool.connection(purpose, wait=wait) as connection:
            spans_workers = purpose == "exclusive" and self._is_sharded
            begin = (_WRITE_LEASES if purpose == "lease" else _WRITE) + self._pool.preamble
            begin += citus.NO_SHARD_LOCKS * spans_workers
            patience = _milliseconds(self._patience)
            _send(
                connection, f"{begin}; SET LOCAL idle_in_transaction_session_timeout = {patience}"
            )
            began = time.monotonic()
            try:
                yield PostgresSession(connection, is_sharded=self._is_sharded)
                _send(connection, citus.commit(self._commit_lock) if spans_workers else "COMMIT")
            except Exception:
                # It was slow, and not hung. Without more time it would never finish this work.
                if connection.broken and time.monotonic() - began > self._patience:
                    self._patience = min(2 * self._patience, 64 * PATIENCE_SECONDS)
                raise

    def _take_lock(self, session: PostgresSession, *, is_shared: bool, wait: bool) -> None:
        """Take the ledger's lock. Judges share it, and an exclusive transaction has it alone."""
        if wait:
            return self._await_lock(session, self._lock, is_shared)
        function = "pg_try_advisory_xact_lock" + "_shared" * is_shared
        if not session.run(f"SELECT 1 WHERE {function}({self._lock})"):
            self._evict_hung_holders(session)
            raise BusyError(f"Another process is writing to the ledger {self.name}.")

    def _await_lock(self, session: PostgresSession, lock: str, is_shared: bool) -> None:
        function = "pg_advisory_xact_lock" + "_shared" * is_shared
        while True:
            timeout = _milliseconds(seconds_left(PATIENCE_SECONDS))
            with suppress(LockNotAvailable):
                return session.send(
                    f"SAVEPOINT waiting; SET LOCAL lock_timeout = {timeout};"
                    f" SELECT {function}({lock}); SET LOCAL lock_timeout = DEFAULT; RELEASE waiting"
                )
            session.send("ROLLBACK TO waiting; RELEASE waiting")
            self._evict_hung_holders(session)

    def _evict_hung_holders(self, session: PostgresSession) -> None:
        evict = _EVICT.format(holding=_HOLDING.format(lock=self._lock), seconds=PATIENCE_SECONDS)
        session.send(f"SELECT pg_stat_clear_snapshot(); {evict}")

    def is_being_written(self) -> bool:
        with self._pool.connection("read") as connection:
            holders = f"SELECT 1 FROM pg_locks WHERE {_HOLDING.format(lock=self._lock)}"
            return bool(PostgresSession(connection).run(holders))

    def append(self, parcels: Sequence[Parcel], *, has_judge: bool) -> None:
        with self.write(exclusive=False) as session:
            session.insert("inbox", "size, body", parcels)

    def spooled(self) -> int:
        return 0

    def index_text(self) -> bool:
        with self.read() as session:
            if not session.unindexed_text(1):
                return False
        with suppress(BusyError), self.write(wait=False) as session:
            return session.index_text()
        return False  # whoever holds the lock goes on to do it

    def purge(self) -> list[str]:
        """Vacuum the tables that hold content.

        `VACUUM FULL` would stop every collector while it ran.
        """
        with self.write() as session:
            leases.clear(session)
        tables = (sql.Identifier(self._schema, table) for table in _WITH_CONTENT)
        with self._pool.connection("read") as connection:  # outside any transaction
            _send(connection, sql.SQL("VACUUM ") + sql.SQL(", ").join(tables))
        return []

    def close(self) -> None:
        self._pool.close()


def _send(connection: Connection, statements: Any) -> None:
    """Send statements in one message, so that this process cannot hang between them."""
    connection.execute(statements)


def _milliseconds(seconds: float) -> int:
    return max(1, int(seconds * 1000))
