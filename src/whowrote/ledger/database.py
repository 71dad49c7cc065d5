"""One interface to SQLite and PostgreSQL. SQL is written once, with `?` and `IN (?*)`."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from importlib import import_module
from typing import Any, Protocol

from whowrote.errors import UsageError

Row = tuple[Any, ...]

#: The `time.monotonic()` after which a read raises `DeadlineError`.
deadline: ContextVar[float | None] = ContextVar("whowrote.deadline", default=None)


class Session(Protocol):
    """One transaction."""

    def run(self, sql: str, *parameters: object) -> list[Row]:
        """Run one statement. The parameter for `IN (?*)` is a list of strings, or of integers."""

    def each(self, sql: str, parameters: Sequence[Row]) -> list[list[Row]]:
        """Run one statement for each row of parameters, and return each one's rows."""

    def insert(self, table: str, columns: str, rows: Iterable[Row]) -> None:
        """Load rows in bulk. A row whose key is taken is skipped."""

    def find_text(self, needle: str) -> list[Row]:
        """Return the trace and time of each row of `texts` whose body holds `needle`."""

    def forget_text(self, ids: list[int]) -> None:
        """Remove rows of `texts`, and their entries in the search index."""


class Database(Protocol):
    """Safe to share between threads. Every failure is a `LedgerError`."""

    name: str  # where it is, without any password

    def read(self) -> AbstractContextManager[Session]:
        """Return a consistent snapshot."""

    def write(self, *, exclusive: bool = True) -> AbstractContextManager[Session]:
        """Return a transaction that is durable when it exits. Exclusive ones run one at a time."""

    def index_text(self) -> bool:
        """Move a little text into the search index. Return whether there is more to move."""

    def close(self) -> None: ...


def connect(url: str, *, create: bool = True) -> Database:
    """Open `postgresql://…`, `sqlite:///path` or a plain path, and bring its schema up to date."""
    scheme, separator, rest = url.partition("://")
    if separator and scheme in ("postgresql", "postgres", "postgresql+psycopg"):
        try:
            postgres = import_module("whowrote.ledger.postgres")
        except ImportError as error:
            raise UsageError(
                "A PostgreSQL ledger needs its driver: pip install 'whowrote[postgres]'"
            ) from error
        database: Database = postgres.PostgresDatabase(f"postgresql://{rest}", create=create)
    elif not separator or scheme == "sqlite":
        path = rest.removeprefix("/") if separator else url
        database = import_module("whowrote.ledger.sqlite").SqliteDatabase(path, create=create)
    else:
        raise UsageError(f"A ledger is a path, sqlite:///path or postgresql://…, not {scheme}://…")
    return database


def read_meta(session: Session, name: str) -> str | None:
    rows = session.run("SELECT value FROM meta WHERE name = ?", name)
    return rows[0][0] if rows else None


def write_meta(session: Session, name: str, value: object) -> None:
    session.run(
        "INSERT INTO meta (name, value) VALUES (?, ?)"
        " ON CONFLICT (name) DO UPDATE SET value = excluded.value",
        name,
        str(value),
    )
