"""The default ledger: one SQLite file in WAL mode, which several processes may share."""

import fcntl
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

from whowrote.errors import DeadlineError, LedgerError
from whowrote.forks import gate
from whowrote.ledger import schema
from whowrote.ledger.database import BusyError, Parcel, Session, deadline, read_meta
from whowrote.ledger.sqlite import segments, text_index, text_search
from whowrote.ledger.sqlite.file import LedgerFile
from whowrote.ledger.sqlite.session import SqliteSession
from whowrote.ledger.sqlite.spool import Spool

TYPES = {
    "text": "TEXT",
    "blob": "BLOB",
    "serial": "INTEGER PRIMARY KEY AUTOINCREMENT",
    "integer_key": "INTEGER PRIMARY KEY",
    "clustered": "WITHOUT ROWID",
}
_PRAGMAS = """
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA foreign_keys = ON;
    PRAGMA wal_autocheckpoint = 12000;
    PRAGMA journal_size_limit = 100000000;
    PRAGMA secure_delete = FAST;
"""
_MAY_SHRINK = "PRAGMA auto_vacuum = INCREMENTAL"  # it takes effect on a new file, or at a VACUUM
#: The file shrinks once at least this many of its pages, and an eighth of them, are free.
_FREE_PAGES = 128
_PAGES_AT_ONCE = 1 << 17
_BUSY_SECONDS = 30
_OLDEST_SQLITE = (3, 33)


class SqliteDatabase:
    is_shared = False
    out_of_reach: tuple[str, ...] = ("backups of the ledger, and blocks that the disk has freed",)

    def __init__(self, path: str, cache_mib: int, *, create: bool) -> None:
        _require_recent_sqlite()
        self._file = LedgerFile(path)
        self.name = self._file.path
        self._cache_kib = cache_mib << 10
        self._idle: list[sqlite3.Connection] = []
        self._spool = Spool(self._file)
        gate.databases.add(self)
        if not os.path.isfile(self.name) and not create:
            raise LedgerError(
                f"There is no ledger at {self.name}. Run this in your agent's folder, set "
                "WHOWROTE_HOME, or try `whowrote demo`."
            )
        if not os.path.exists(self.name) or not self._is_current():
            self._migrate()

    def _version(self, session: Session) -> int:
        tables = {name for (name,) in session.run("SELECT name FROM sqlite_schema")}
        if tables and not {"meta", "inbox"} <= tables:
            raise LedgerError(
                f"{self.name} is a database, but not a whowrote ledger. Check the path."
            )
        return schema.version_of(session, self.name) if tables else 0

    def _is_current(self) -> bool:
        with self.read() as session:
            return schema.is_current(self._version(session), self.name)

    def _migrate(self) -> None:
        with self._errors():
            Path(self.name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._turn():
            if not os.path.exists(self.name):
                Path(self.name).touch(mode=0o600)
            with self.connection() as connection:
                if not os.path.getsize(self.name):
                    connection.execute(_MAY_SHRINK)
                connection.execute("PRAGMA journal_mode = WAL")
        with self.write(exclusive=False) as session:
            version = self._version(session)
            if not schema.is_current(version, self.name):
                if version:
                    self._require_room_to_upgrade()
                schema.migrate(session, version, TYPES)
            if not version:
                for statement in text_search.SCHEMA:
                    session.run(statement)
            if version < 2:
                segments.divide_tables(session)

    def _require_room_to_upgrade(self) -> None:
        """Raise unless the disk has room for an upgrade.

        The log reuses freed pages, so the room is mostly for new copies of the indexes.
        """
        size = os.path.getsize(self.name)
        needed, free = size + min(size, 256 << 20), shutil.disk_usage(self.name).free
        if free < needed:
            raise LedgerError(
                f"Upgrading the ledger {self.name} needs {needed / 1e6:,.1f} MB of free disk, and "
                f"there is {free / 1e6:,.1f}. Make room and try again. Nothing has been changed."
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorname", "")
            if code == "SQLITE_INTERRUPT":
                raise DeadlineError(
                    "The query ran past its deadline. Add a filter, or ask for fewer rows."
                ) from error
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise LedgerError(
                    f"The ledger {self.name} is damaged ({error}). Restore it from a backup, or "
                    "move it aside to start a new one."
                ) from error
            if code == "SQLITE_READONLY_DIRECTORY":
                raise LedgerError(
                    f"The ledger {self.name} is in a read-only folder, and even a query makes "
                    "files beside it. Copy its files to a folder that you can write to."
                ) from error
            raise LedgerError(f"The ledger {self.name} cannot be used: {error}.") from error

    @contextmanager
    def _turn(self, *, wait: bool = True) -> Iterator[None]:
        """Queue for the write lock. SQLite's own wait polls, so a busy writer starves others."""
        with (
            gate.entered(),
            self._errors(),
            open(f"{self.name}-queue", "ab", opener=self._file.open_beside) as queue,
            open(f"{self.name}-lock", "ab", opener=self._file.open_beside) as lock,
        ):
            try:
                for file in queue, lock:
                    fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise BusyError(f"Another process is writing to the ledger {self.name}.") from None
            fcntl.flock(queue, fcntl.LOCK_UN)
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        with gate.entered(), self._errors():
            self._file.require_in_place()
            try:
                connection = self._idle.pop()
            except IndexError:
                uri = f"{Path(self.name).as_uri()}?mode=rw"
                connection = sqlite3.connect(
                    uri,
                    timeout=_BUSY_SECONDS,
                    isolation_level=None,
                    check_same_thread=False,
                    uri=True,
                )
                self._file.remember()
                connection.executescript(f"{_PRAGMAS} PRAGMA cache_size = -{self._cache_kib};")
            try:
                yield connection
            finally:
                connection.set_progress_handler(None, 0)
                connection.rollback()
                self._idle.append(connection)

    @contextmanager
    def read(self) -> Iterator[SqliteSession]:
        with self.connection() as connection:
            if (limit := deadline.get()) is not None:
                connection.set_progress_handler(lambda: time.monotonic() > limit, 20_000)
            connection.execute("BEGIN")
            yield SqliteSession(connection)

    @contextmanager
    def write(self, *, exclusive: bool = True, wait: bool = True) -> Iterator[SqliteSession]:
        with (
            self._turn(wait=wait),
            self._spool.taking() as take,
            self.connection() as connection,
        ):
            connection.execute("BEGIN IMMEDIATE")
            yield (session := SqliteSession(connection, take))
            session.flush()
            # A copy adds turns in one transaction, and their writes in a later one.
            if exclusive and read_meta(session, schema.COPYING) is None:
                segments.start_another_if_full(session)
            connection.commit()
            if exclusive:
                _shrink(connection)
            if session.is_shredding:
                connection.execute("PRAGMA secure_delete = FAST")
                _empty_log(connection, 1)

    def append(self, parcels: Sequence[Parcel], *, has_judge: bool) -> None:
        if not has_judge:
            with suppress(BusyError), self.write(exclusive=False, wait=False) as session:
                session.unspool()  # so that the inbox stays in order of arrival
                session.insert("inbox", "size, body", parcels)
                return
        with gate.entered(), self._errors():
            self._file.require_in_place()
            self._spool.put(parcels)

    def spooled(self) -> int:
        with self._errors():
            return self._spool.size()

    def purge(self) -> list[str]:
        with self._turn(), self.connection() as connection:
            self._spool.sweep(wait=True)
            text_index.merge(SqliteSession(connection))
            connection.execute(_MAY_SHRINK)
            connection.execute("VACUUM")
            if _empty_log(connection, _BUSY_SECONDS):
                return []
        return [f"A long query has kept old pages of {self.name} in use."]

    def index_text(self) -> bool:
        with self.read() as session:
            if not segments.has_unmerged(session) and not text_search.has_unindexed(session):
                return False
        with suppress(BusyError), self.write(wait=False) as session:
            if segments.has_unmerged(session):
                segments.merge_some(session)
                return True
            return text_search.index(session)
        return False

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


@cache
def _require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        lack = "is too old"
    elif not _has_extensions():
        lack = "was built without JSON or FTS5"
    else:
        return
    raise LedgerError(
        f"This Python's SQLite, version {sqlite3.sqlite_version}, {lack}. The ledger needs SQLite "
        f"{'.'.join(map(str, _OLDEST_SQLITE))} or later, with JSON and FTS5. Use a Python that has "
        "it, such as one from `uv python install`, or set WHOWROTE_LEDGER to a PostgreSQL URL."
    )


def _has_extensions() -> bool:
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            connection.execute("SELECT 1 FROM json_each('[]')")
            connection.execute("SELECT fts5_source_id()")
        except sqlite3.OperationalError:
            return False
    return True


def _shrink(connection: sqlite3.Connection) -> None:
    """Give back the room that a backlog or pruned evidence took, once no evidence is waiting."""
    ((free, pages, is_idle),) = connection.execute(
        "SELECT freelist_count, page_count, NOT EXISTS (SELECT 1 FROM inbox)"
        " FROM pragma_freelist_count, pragma_page_count"
    ).fetchall()
    if is_idle and free >= max(_FREE_PAGES, pages // 8):
        with suppress(
            sqlite3.OperationalError
        ):  # as on a full disk. The caller's work is committed
            connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")


def _empty_log(connection: sqlite3.Connection, seconds: int) -> bool:
    """Empty the write-ahead log of old pages, waiting `seconds` for readers. Say if that worked."""
    connection.execute(f"PRAGMA busy_timeout = {seconds * 1000}")
    ((is_busy, _, _),) = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    connection.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
    return not is_busy
