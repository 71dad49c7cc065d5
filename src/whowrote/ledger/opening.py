"""Opens a ledger by its URL. Only the engine that it names is imported."""

import re

from whowrote.errors import LedgerError, UsageError
from whowrote.ledger.database import Database, read_meta
from whowrote.ledger.guard.suspensions import mend_file
from whowrote.ledger.schema import COPYING, UPGRADED_UNTIL

#: The most that each connection to SQLite keeps of its pages.
CACHE_MIB = 16

_MISTYPED = re.compile(r"^\s*postgres(ql)?(:|//)|\bpassword\s*=").search


def connect(url: str, *, create: bool = True, cache_mib: int = CACHE_MIB) -> Database:
    """Open `postgresql://…`, `sqlite:///path` or a plain path, and bring its schema up to date."""
    database = connect_even_if_partial(url, create=create, cache_mib=cache_mib)
    with database.read() as session:
        is_partial = read_meta(session, COPYING) is not None
        is_upgrading = read_meta(session, UPGRADED_UNTIL) is not None
    if is_partial:
        database.close()
        raise LedgerError(
            f"The ledger {database.name} is an unfinished copy. Run `whowrote copy` again."
        )
    if is_upgrading:
        from whowrote.ledger.upkeep.upgrading import finish_upgrade

        finish_upgrade(database)
    mend_file(database)
    return database


def connect_even_if_partial(url: str, *, create: bool, cache_mib: int = CACHE_MIB) -> Database:
    scheme, separator, rest = url.partition("://")
    if not separator and _MISTYPED(url):  # as a path, its password would be printed
        raise UsageError(
            "That looks like a mistyped PostgreSQL address. "
            "Write it as postgresql://user:password@host/database"
        )
    if separator and scheme in ("postgresql", "postgres", "postgresql+psycopg"):
        try:
            from whowrote.ledger.postgres.database import PostgresDatabase
        except ImportError as error:
            raise UsageError(
                "A PostgreSQL ledger needs its driver: pip install 'whowrote[postgres]'"
            ) from error
        return PostgresDatabase(f"postgresql://{rest}", create=create)
    if separator and scheme != "sqlite":
        raise UsageError(f"A ledger is a path, sqlite:///path or postgresql://…, not {scheme}://…")
    from whowrote.ledger.sqlite.database import SqliteDatabase

    return SqliteDatabase(rest.removeprefix("/") if separator else url, cache_mib, create=create)
