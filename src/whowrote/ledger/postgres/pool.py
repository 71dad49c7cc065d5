"""A small pool of connections to one PostgreSQL server, with errors that are safe to print.

`psycopg_pool` does not fit. It connects in threads of its own, so a wrong password or a server that
is down shows only as a time-out. Its pool without threads keeps no connection for the next query.
"""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import psycopg
from psycopg import errors, sql
from psycopg.abc import Buffer
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import NumericBinaryLoader

from whowrote.errors import DeadlineError, LedgerError, UsageError
from whowrote.forks import gate
from whowrote.ledger.database import BusyError, Row, TransientError, deadline, seconds_left

Connection = psycopg.Connection[Row]
Purpose = Literal["read", "append", "exclusive", "lease"]

#: Each purpose has its own share, so that slow queries never keep an acknowledgement waiting.
LIMITS: dict[Purpose, int] = {"read": 6, "append": 2, "exclusive": 1, "lease": 1}
WAIT_SECONDS = 300.0

# A server that vanishes is given up on within a minute. The URL can override each of these.
_DEFAULTS = {
    "application_name": "whowrote",
    "connect_timeout": "10",
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "40000",
}
# With a bare @, / or ? in a password, libpq takes part of it for a host or database, and quotes it.
_IS_UNAMBIGUOUS = re.compile(r"postgresql://([^@/?]*@)?[^@]*").fullmatch
# libpq's `options` are separated by spaces, and a backslash escapes the character after it.
_SEARCH_PATH = re.compile(r"(?:^|(?<!\\)\s)(?:-c\s*|--)search_path=((?:\\.|\S)*)")
_PASSING = ("08", "40", "57P", "25P03")  # lost connections, deadlocks, shutdowns


class _WholeNumbers(NumericBinaryLoader):
    """Loads `numeric` as an integer, so that a `SUM` of integers is an integer as in SQLite."""

    def load(self, data: Buffer) -> int | float:  # type: ignore[override]
        number = super().load(data)
        return int(number) if number == int(number) else float(number)


class Pool:
    def __init__(self, url: str) -> None:
        given = _parse(url)
        #: SQL that each transaction starts with. A pooler such as PgBouncer refuses a search path
        #: among the options, and may give each transaction another connection.
        self.preamble = _take_search_path(given)
        self._parameters = _DEFAULTS | given | {"client_encoding": "UTF8"}
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        self._idle: list[Connection] = []
        self._slots = {purpose: threading.Semaphore(limit) for purpose, limit in LIMITS.items()}

    @contextmanager
    def connection(self, purpose: Purpose, *, wait: bool = True) -> Iterator[Connection]:
        with gate.entered(), self._errors():
            slots = self._slots[purpose]
            if not slots.acquire(timeout=seconds_left(WAIT_SECONDS) if wait else 0):
                seconds_left(0)
                kind = LedgerError if wait else BusyError
                raise kind(f"Every connection to the ledger {self.name} is busy. Try again.")
            connection = None
            try:
                connection = self._take()
                yield connection
                self._idle.append(connection)
            except BaseException as error:
                if connection is not None:
                    self._discard(connection, error)
                raise
            finally:
                slots.release()

    def _take(self) -> Connection:
        with suppress(IndexError):
            while True:
                connection = self._idle.pop()
                if _is_alive(connection):
                    return connection
                connection.close()
        # Prepare no statements: a plan made while a table was small would be slow once it has
        # grown.
        connection = psycopg.connect(
            psycopg.conninfo.make_conninfo(**self._parameters),
            autocommit=True,
            prepare_threshold=None,
        )
        connection.adapters.register_loader("numeric", _WholeNumbers)
        return connection

    def _discard(self, connection: Connection, error: BaseException) -> None:
        """Close a connection after an error, unless the error was a busy lock or a bad argument."""
        if isinstance(error, BusyError | LookupError | ValueError):
            with suppress(psycopg.Error):
                connection.rollback()
                self._idle.append(connection)
                return
        if connection.broken:  # the idle ones may be too, and a rebooted machine says nothing
            self.close()
        connection.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if isinstance(error, errors.QueryCanceled) and deadline.get() is not None:
                raise DeadlineError(
                    "The query ran past its deadline. Add a filter, or ask for fewer rows."
                ) from None
            # The rest of a server's message, and so the error itself, may quote a memory.
            cause = " ".join((error.diag.message_primary or str(error)).split())
            kind = TransientError if _may_pass(error) else LedgerError
            raise kind(f"The ledger {self.name} cannot be used: {cause}") from None

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


def _parse(url: str) -> dict[str, str]:
    with suppress(psycopg.Error, ValueError):  # their messages may quote the password
        parts = {name: str(value) for name, value in conninfo_to_dict(url).items()}
        if _IS_UNAMBIGUOUS(url) and re.fullmatch(r"[\d,]*", parts.get("port", "")):
            return parts
    raise UsageError(
        "The ledger's URL is not postgresql://user:password@host:port/database. In a password or "
        "a parameter, write @ as %40, / as %2F, ? as %3F and % as %25."
    )


def _take_search_path(parameters: dict[str, str]) -> str:
    """Remove the search path from the `options`, and return SQL that sets it for a transaction."""
    if not (paths := _SEARCH_PATH.findall(parameters.get("options", ""))):
        return ""
    if rest := _SEARCH_PATH.sub("", parameters.pop("options")).strip():
        parameters["options"] = rest
    path = sql.quote(re.sub(r"\\(.)", r"\1", paths[-1]))
    return f"; SELECT set_config('search_path', {path}, true)"


def _is_alive(connection: Connection) -> bool:
    """Say whether the server still has the connection open, without a round trip."""
    try:
        connection.pgconn.consume_input()  # its last message, if any
        connection.pgconn.consume_input()  # the end of the stream
    except psycopg.Error:
        return False
    return not connection.closed


def _may_pass(error: psycopg.Error) -> bool:
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    return error.sqlstate.startswith(_PASSING)
