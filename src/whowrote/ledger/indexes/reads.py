"""What the index of reads says: who read a revision, how often, and what no write explains."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.ledger.database import Session
from whowrote.ledger.indexes.histories import namespace_range


class ReadCounts(NamedTuple):
    reads: int = 0  # verified ones
    answers: int = 0  # that came after them
    quoting: int = 0  # answers that had the value in their prompt


class UnverifiedRead(NamedTuple):
    time: int  # the value was first read no later than this
    id: str  # of a candidate, or of a value that no recorded write left
    record: str


def read_counts(session: Session, since: Mapping[str, int]) -> dict[str, ReadCounts]:
    """Count the reads of each revision of some records. `since` gives each record's start time."""
    found = session.each(
        "SELECT revision, SUM(verified), SUM(answers), SUM(quoting) FROM reads"
        " WHERE record = ? AND until >= ? AND verified > 0 GROUP BY revision",
        [*since.items()],
    )
    totals: dict[str, ReadCounts] = {}
    for id, *counts in (row for rows in found for row in rows):
        totals[id] = ReadCounts(*map(sum, zip(counts, totals.get(id, ReadCounts()), strict=True)))
    return totals


def first_verified_readers(
    session: Session, record: str, revision: str, since: int, limit: int
) -> list[str]:
    """Return the first traces that are verified to have read a revision by its key."""
    sql = """SELECT trace FROM reads WHERE record = ? AND until >= ? AND revision = ?
        AND verified > 0 ORDER BY until, trace LIMIT ?"""
    return [trace for (trace,) in session.run(sql, record, since, revision, limit)]


def readers_of(session: Session, revisions: Sequence[tuple[str, str]]) -> list[list[str]]:
    """For each record and revision, return the traces that may have read it, oldest first."""
    sql = "SELECT trace FROM reads WHERE record = ? AND revision = ? ORDER BY until, trace"
    return [[trace for (trace,) in rows] for rows in session.each(sql, revisions)]


def revisions_read(session: Session, records: Iterable[str]) -> dict[str, dict[str, bool]]:
    """For each record, give the revisions that may have been read, and whether each surely was."""
    found: dict[str, dict[str, bool]] = {record: {} for record in records}
    sql = "SELECT record, revision, MAX(verified) FROM reads WHERE record IN (?*) GROUP BY 1, 2"
    for record, revision, verified in session.run(sql, [*found]):
        found[record][revision] = bool(verified)
    return found


def last_unverified(session: Session, records: list[str]) -> list[list[tuple[str, int]]]:
    """For each record whose last read is unverified, give that read's candidates and its time."""
    sql = """SELECT revision, until FROM reads WHERE record = ? AND verified = 0
        AND revision <> '' AND until = (SELECT MAX(until) FROM reads WHERE record = ?)"""
    return session.each(sql, [(record, record) for record in records])


def unverified_in_records(session: Session, records: Iterable[str]) -> list[UnverifiedRead]:
    return _unverified(session, "record IN (?*)", [*records])


def unverified_in_namespace(session: Session, namespace: str) -> list[UnverifiedRead]:
    return _unverified(session, "record >= ? AND record < ?", *namespace_range(namespace))


def _unverified(session: Session, condition: str, *values: object) -> list[UnverifiedRead]:
    rows = session.run(
        f"SELECT MIN(until), revision, record FROM reads WHERE {condition}"
        " AND verified = 0 AND revision <> '' GROUP BY record, revision",
        *values,
    )
    return [UnverifiedRead(*row) for row in rows if len(row[2]) > NAMESPACE_WIDTH]
