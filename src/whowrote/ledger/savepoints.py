"""Tells a failure that some evidence caused from a failure of the database or the machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from whowrote.errors import LedgerError
from whowrote.ledger.blobs import DamagedError
from whowrote.ledger.database import EvidenceError, Session

Errors = tuple[type[Exception], ...]


@contextmanager
def savepoint(session: Session, of_driver: Errors, about_values: Errors) -> Iterator[None]:
    """Run a block in a savepoint, and raise `EvidenceError` if the evidence made it fail.

    Of the driver's errors, only those in `about_values` count as the evidence's fault.
    """
    session.run("SAVEPOINT filing")
    try:
        yield
    except Exception as error:
        is_about_values = isinstance(error, (DamagedError, MemoryError, *about_values))
        if isinstance(error, (LedgerError, OSError, *of_driver)) and not is_about_values:
            raise
        session.run("ROLLBACK TO filing")
        session.run("RELEASE filing")
        raise EvidenceError(type(error)) from None
    session.run("RELEASE filing")
