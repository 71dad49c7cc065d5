"""One interface to SQLite and PostgreSQL. SQL is written once, with `?` and `IN (?*)`."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from whowrote.errors import DeadlineError, LedgerError

if TYPE_CHECKING:
    from whowrote.rules.relevance import Term

Row = tuple[Any, ...]
T = TypeVar("T")

#: The `time.monotonic()` after which a read raises `DeadlineError`.
deadline: ContextVar[float | None] = ContextVar("whowrote.deadline", default=None)

_RETRY_PAUSES = (0.0, 0.1, 0.4, 1.5)


class TransientError(LedgerError):
    """A deadlock or a lost connection. The transaction may or may not have committed."""


class BusyError(LedgerError):
    """Someone else has the lock or the work, and the caller chose not to wait."""


class EvidenceError(Exception):
    """Work in a savepoint failed because of the evidence, and not because of the database."""

    def __init__(self, failure: type[Exception]) -> None:
        super().__init__(failure.__name__)  # the failure's own message may quote a memory
        self.failure = failure


class Parcel(NamedTuple):
    """A batch of evidence that is stored in the table `inbox`, and not yet judged."""

    size: int  # how many items it holds
    body: bytes


class Session(Protocol):
    """An open database transaction, through which all SQL runs. It is not a conversation."""

    #: Whether a new row of `texts` may give the position of a block of the log as its body.
    reads_text_from_log: bool

    def run(self, sql: str, *parameters: object) -> list[Row]:
        """Run one statement. The parameter for `IN (?*)` is a list of strings, or of integers."""

    def each(self, sql: str, parameters: Sequence[Row]) -> list[list[Row]]:
        """Run one statement for each row of parameters, and return each one's rows."""

    def insert(self, table: str, columns: str, rows: Iterable[Row]) -> None:
        """Load rows in bulk. A row whose key is taken is skipped."""

    def delete(self, table: str, columns: str, keys: Sequence[Row]) -> None:
        """Delete in bulk the rows whose `columns` have the values of one of the `keys`."""

    def savepoint(self) -> AbstractContextManager[None]:
        """If the evidence makes the block fail, undo its work and raise `EvidenceError`."""

    def unspool(self, events: float = math.inf) -> bool:
        """Move about this many spooled events to `inbox`, in a write. Say if there were any."""

    def advance_serial(self, table: str, column: str) -> None:
        """After loading rows with their own ids, make a serial column go on from the highest."""

    def find_text(self, needle: str, limit: int) -> Iterable[Row]:
        """Give the time and trace of the oldest rows of `texts` that hold `needle`, in order.

        White space need not match exactly: see `rules.pasted`. An engine may look for each row
        only when it is asked for, and may go by the start of a very long needle.
        """

    def texts_with(self, groups: Sequence[Sequence["Term"]], limit: int) -> list[int]:
        """Return the ids of some indexed rows of `texts` that may hold a word of each group."""

    def unindexed_texts_with(self, spellings: Sequence[str]) -> Iterable[Row]:
        """Give the rows of `texts` that the index has not reached, and that hold any of these."""

    def texts_numbered(self, ids: list[int], *, only_short: bool = False) -> list[Row]:
        """Return the rows of `texts` with these rising ids, or only the short ones of them."""

    def read_text(self, after: int, limit: int) -> list[Row]:
        """Return rows of `texts` in order of id. Plain SQL cannot, as an engine may pack them."""

    def count_text(self) -> int: ...

    def forget_text(self, ids: list[int]) -> None:
        """Remove rows of `texts` and their entries in the index, before their evidence goes."""

    def clear_text(self) -> None:
        """Remove every row of `texts`, and empty the search index."""

    def shred(self) -> None:
        """Overwrite what this transaction deletes from here on, where the engine can."""


class Database(Protocol):
    """A ledger's storage. It is safe to share between threads, and raises only `LedgerError`."""

    name: str  # where it is, without any password
    is_shared: bool  # by many machines
    out_of_reach: tuple[str, ...]  # where deleted content may live on, even after `purge`

    def read(self) -> AbstractContextManager[Session]:
        """Return a consistent snapshot."""

    def write(
        self, *, exclusive: bool = True, wait: bool = True
    ) -> AbstractContextManager[Session]:
        """Return a transaction that is durable when it exits. Exclusive ones run one at a time.

        Without `wait`, it raises `BusyError` and does not queue.
        """

    def append(self, parcels: Sequence[Parcel], *, has_judge: bool) -> None:
        """Add to the inbox, durably, and without waiting for an exclusive transaction.

        `has_judge` says that the caller runs a judge, which will soon take in what is spooled.
        """

    def spooled(self) -> int:
        """Count the events that were appended, and wait outside `inbox` for `unspool`."""

    def index_text(self) -> bool:
        """Do a little of the indexing that waits until the ledger is idle. Say whether to go on."""

    def purge(self) -> list[str]:
        """Get all that was ever deleted out of the ledger's files. Return what is still there."""

    def close(self) -> None: ...


class Lease(Protocol):
    """One judge's transaction on a shared ledger, and its exchanges with the earlier judges.

    A judge is a process that is judging evidence. The earlier judges are those whose leases were
    live when this one claimed its batches.
    """

    taken_batches: list[int]  # the rows of `inbox` that the earlier judges have
    taken_traces: list[bytes]  # the traces that each earlier judge claimed
    first_text: int  # this judge's ids for `texts` go on from here

    @property
    def session(self) -> Session: ...

    def claiming(self) -> AbstractContextManager[Callable[[Sequence[int], bytes], None]]:
        """Fill in the lease's fields, and give a function that claims batches and their traces.

        No other judge can claim a batch until the block ends.
        """

    def announce(self, forecast: bytes) -> None:
        """Show later judges a forecast at once, before this transaction commits."""

    def forecasts(self) -> list[bytes | None]:
        """Wait a while for the forecast of each earlier judge."""

    def await_turn(self) -> list[bytes | None]:
        """Wait until each earlier judge has ended.

        Return their outcomes, with None for a failure.
        """

    def conclude(self, outcome: bytes) -> None:
        """Store this judge's outcome. Later judges get it if this transaction commits."""


class SharedDatabase(Database, Protocol):
    """A database in which several processes can judge at once, as PostgreSQL is."""

    may_write: bool

    def lease(self, *, wait: bool) -> AbstractContextManager[Lease]:
        """Open a write transaction that may run beside other leases, but no exclusive write."""

    def is_being_written(self) -> bool:
        """Say whether any process has a lease or an exclusive transaction."""


def retrying(work: Callable[[], T]) -> T:
    """Run whole transactions that are safe to repeat, again after a passing failure."""
    for pause in _RETRY_PAUSES:
        try:
            return work()
        except TransientError:
            time.sleep(seconds_left(pause))
    return work()


def seconds_left(at_most: float) -> float:
    """Return the time until the deadline, or raise `DeadlineError` if there is none left."""
    if (limit := deadline.get()) is None:
        return at_most
    if (left := limit - time.monotonic()) <= 0:
        raise DeadlineError("The query ran past its deadline. Add a filter, or ask for fewer rows.")
    return min(left, at_most)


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
