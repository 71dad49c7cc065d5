"""Loads as little of each record's history as its reads need, and correlates them."""

from collections.abc import Iterable, Mapping, Sequence

from whowrote.evidence.ids import NAMESPACE_WIDTH, namespace_id
from whowrote.ledger.database import Session
from whowrote.rules.correlation import Correlation, after_clearings, correlate
from whowrote.rules.facts import ReadFact
from whowrote.rules.history import History, StoredRevision
from whowrote.rules.order import NEVER, latest_time

COLUMNS = (
    "host, began, ended, after, record, revision, trace, write, digest, version, wide, tenant,"
    " alias, clears"
)
SELECT = f"SELECT {COLUMNS} FROM revisions"

# Everything from the last write that surely precedes the first read, up to the last read.
_WINDOW = f"""{SELECT} WHERE record = ? AND began <= ? AND ended >= COALESCE(
    (SELECT began FROM revisions WHERE record = ? AND ended < ? ORDER BY ended DESC LIMIT 1), 0
) - ?"""
# From the last committed write on, so that a long history costs no more than a short one.
_TAIL = f"""{SELECT} WHERE record = ? AND ended >= COALESCE((
    SELECT began FROM revisions WHERE record = ? AND ended < {NEVER} ORDER BY ended DESC LIMIT 1
), 0) - ?"""


def namespace_range(record: str) -> tuple[str, str]:
    """Return the bounds of the ids of all the records in this one's namespace."""
    return record[:NAMESPACE_WIDTH], f"{record[:NAMESPACE_WIDTH]}g"


def revisions_of_record(session: Session, record: str) -> list[StoredRevision]:
    """Return a record's revisions. For a namespace's id, return its writes that named no record."""
    return [StoredRevision(*row) for row in session.run(f"{SELECT} WHERE record = ?", record)]


def revisions_of_namespace(session: Session, namespace: str) -> list[StoredRevision]:
    rows = session.run(f"{SELECT} WHERE record >= ? AND record < ?", *namespace_range(namespace))
    return [StoredRevision(*row) for row in rows]


def revisions_of_records(session: Session, records: list[str]) -> dict[str, list[StoredRevision]]:
    found: dict[str, list[StoredRevision]] = {record: [] for record in records}
    for row in session.run(f"{SELECT} WHERE record IN (?*)", records):
        revision = StoredRevision(*row)
        found[revision.record].append(revision)
    return found


def tails(session: Session, records: list[str], skew: int) -> list[History]:
    """Return the end of each record's history: enough to say what it holds now."""
    found = session.each(_TAIL, [(record, record, 2 * skew) for record in records])
    return [History([StoredRevision(*row) for row in rows], skew, is_whole=False) for rows in found]


def written_among(session: Session, records: list[str]) -> list[str]:
    sql = "SELECT DISTINCT record FROM revisions WHERE record IN (?*)"
    return [record for (record,) in session.run(sql, records)]


def traces_touching(session: Session, records: list[str]) -> set[str]:
    return {
        trace
        for table in ("revisions", "reads")
        for (trace,) in session.run(f"SELECT trace FROM {table} WHERE record IN (?*)", records)
    }


def records_in(session: Session, namespace: str) -> set[str]:
    """Return the id of every record in a namespace that was written or read."""
    return {
        record
        for table in ("revisions", "reads")
        for (record,) in session.run(
            f"SELECT DISTINCT record FROM {table} WHERE record >= ? AND record < ?",
            *namespace_range(namespace),
        )
    }


def correlate_all(
    session: Session, reads: Sequence[ReadFact], skew: int, expected: Iterable[StoredRevision] = ()
) -> list[Correlation]:
    """Match each read to the revisions that it may have seen.

    The `expected` revisions count as stored, whether or not they are yet.
    """
    coming = _Coming(expected)
    windows = _windows(session, reads, skew, coming)
    nothing = History((), skew, is_whole=False)
    first = [correlate(read, windows.get(read.record, nothing)) for read in reads]
    undecided = {read.record for read, result in zip(reads, first, strict=True) if result is None}
    wholes = _wholes(session, undecided, skew, coming)
    clearings = _clearings(session, reads, coming)
    results = []
    for read, result in zip(reads, first, strict=True):
        if result is None:
            result = correlate(read, wholes[read.record])
        if result is None:
            raise RuntimeError("A bug in whowrote: a read got no result from its record's history.")
        if clearings and (own := clearings.get(read.record[:NAMESPACE_WIDTH])):
            result = after_clearings(read, result, own, skew)
        results.append(result)
    return results


class _Coming:
    """Revisions that are about to be stored."""

    def __init__(self, revisions: Iterable[StoredRevision]) -> None:
        self.by_record: dict[str, list[StoredRevision]] = {}
        self.by_namespace: dict[str, list[StoredRevision]] = {}
        for revision in revisions:
            self.by_record.setdefault(revision.record, []).append(revision)
            self.by_namespace.setdefault(revision.record[:NAMESPACE_WIDTH], []).append(revision)


def _joined(
    stored: list[StoredRevision], coming: list[StoredRevision] | None
) -> list[StoredRevision]:
    return [*{each.id: each for each in (*stored, *coming)}.values()] if coming else stored


def _clearings(
    session: Session, reads: Sequence[ReadFact], coming: _Coming
) -> dict[str, list[StoredRevision]]:
    """For each namespace that was read, return the deletions of all of it, or of its store.

    A store's deletion names no namespace, so it is filed under the empty one.
    """
    stores = {read.record[:NAMESPACE_WIDTH]: read.store for read in reads}
    wide = {id: namespace_id(store, "") for id, store in stores.items()}
    if not (scopes := {*wide, *wide.values()}):
        return {}
    rows = session.run(f"{SELECT} WHERE record IN (?*) AND clears <> ''", [*scopes])
    expected = (each for id in scopes for each in coming.by_record.get(id, ()) if each.clears)
    found: dict[str, list[StoredRevision]] = {}
    for each in _joined([StoredRevision(*row) for row in rows], [*expected]):
        found.setdefault(each.record, []).append(each)
    return {
        id: [*found.get(id, ()), *(e for e in found.get(store, ()) if e.clears == "store")]
        for id, store in (wide.items() if found else ())
    }


def _windows(
    session: Session, reads: Sequence[ReadFact], skew: int, coming: _Coming
) -> dict[str, History]:
    spans: dict[str, tuple[int, int]] = {}
    for read in reads:
        seen = read.seen  # a version token is judged against the whole history
        if seen.key is not None and (seen.version is None or seen.since is not None):
            first, last = read.began, latest_time(read)
            if (span := spans.get(read.record)) is not None:
                first, last = min(first, span[0]), max(last, span[1])
            spans[read.record] = first, last
    return {
        record: History(revisions, skew, is_whole=False)
        for record, stored in windows_of(session, spans, skew).items()
        if (revisions := _joined(stored, coming.by_record.get(record)))
    }


def windows_of(
    session: Session, spans: Mapping[str, tuple[int, int]], skew: int
) -> dict[str, list[StoredRevision]]:
    """For each record, return the revisions that reads between its two times could have seen."""
    # Twice the skew: a write that ended just before the window may hold a ticket from inside it.
    bounds = [(r, last + skew, r, first - skew, 2 * skew) for r, (first, last) in spans.items()]
    return {
        record: [StoredRevision(*row) for row in rows]
        for record, rows in zip(spans, session.each(_WINDOW, bounds), strict=True)
    }


def _wholes(session: Session, records: set[str], skew: int, coming: _Coming) -> dict[str, History]:
    keyed = {record for record in records if len(record) > NAMESPACE_WIDTH}
    wanted = [*keyed, *{record[:NAMESPACE_WIDTH] for record in keyed}]
    found = revisions_of_records(session, wanted) if wanted else {}
    found = {id: _joined(stored, coming.by_record.get(id)) for id, stored in found.items()}
    return {
        record: History(found[record], skew, unnamed=found[record[:NAMESPACE_WIDTH]])
        if record in keyed
        else History(
            _joined(revisions_of_namespace(session, record), coming.by_namespace.get(record)), skew
        )
        for record in records
    }
