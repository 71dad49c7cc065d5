"""Checks and mends what the ledger knows about chunks, apart from their bodies.

The log vouches only for the bodies. But a chunk's digest decides whether a new value shares it, and
its holders decide whether an erasure deletes it.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, chain

from whowrote.ledger.blobs import DamagedError, decompress
from whowrote.ledger.database import Session
from whowrote.ledger.log.chunks import CHUNKS, ChunkedValue, delete_unheld
from whowrote.ledger.log.pieces import digest_of_piece

_STEP = 500


class ChunkCheck:
    """Compares the tables of chunks with the log. Give every large value of the log to `note`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        #: By record and then by trace, the steps of each value.
        self._steps = defaultdict[str, dict[str, list[list[int]]]](dict)

    def note(self, trace: str, value: ChunkedValue) -> None:
        self._steps[value.record].setdefault(trace, []).append(value.steps)

    def problems(self) -> Iterator[str]:
        session = self._session
        for record in sorted(self._steps.keys() | CHUNKS.records(session)):
            if not self._has_true_holders(record):
                yield f"The index is wrong about which traces hold the chunks of record {record}."
            elif CHUNKS.unheld(session, record):
                yield f"Record {record} has chunks that belong to no evidence."
            if _corrected_digests(session, record):
                yield f"The index has a wrong digest for a chunk of record {record}."

    def _has_true_holders(self, record: str) -> bool:
        logged = self._steps.pop(record, {})
        try:
            for holding in CHUNKS.holdings(self._session, record):
                values = logged.pop(holding.trace, [])
                if not values or holding.numbers != {*chain(*map(accumulate, values))}:
                    return False
        except DamagedError:
            return False
        return not logged


def mend_chunks(session: Session) -> None:
    """Delete the chunks that no trace holds, and correct the digests of the rest.

    Call this after the holders have been rebuilt from the log.
    """
    delete_unheld(session, records := sorted(CHUNKS.records(session)))
    for record in records:
        sql = "UPDATE chunks SET digest = ? WHERE record = ? AND number = ?"
        session.each(sql, _corrected_digests(session, record))


def _corrected_digests(session: Session, record: str) -> list[tuple[str, str, int]]:
    """Return the true digest, the record and the number of each chunk whose digest is wrong."""
    listed = session.run("SELECT number FROM chunks WHERE record = ?", record)
    numbers, corrected = [number for (number,) in listed], []
    sql = "SELECT number, digest, body FROM chunks WHERE record = ? AND number IN (?*)"
    for at in range(0, len(numbers), _STEP):
        for number, stored, body in session.run(sql, record, numbers[at : at + _STEP]):
            with suppress(DamagedError):  # reading the values that have this chunk reports it
                if (digest := digest_of_piece(decompress(body))) != stored:
                    corrected.append((digest, record, number))
    return corrected
