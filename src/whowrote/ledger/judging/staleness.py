"""Finds the traces whose judgement a new revision or rotation can change, and no others."""

from collections.abc import Iterable, Iterator

from whowrote.evidence.ids import NAMESPACE_WIDTH, indexed_column
from whowrote.ledger.database import Row, Session
from whowrote.ledger.indexes.histories import namespace_range
from whowrote.ledger.indexes.namespaces import namespace_ids
from whowrote.rules.correlation import is_incomparable
from whowrote.rules.facts import AttemptFact, RotationFact
from whowrote.rules.history import StoredRevision, number
from whowrote.rules.order import NEVER

_READS = "SELECT trace, until, digest, host, written FROM reads WHERE"


def stale_by_revisions(session: Session, changed: Iterable[StoredRevision], skew: int) -> set[str]:
    by_record: dict[str, list[StoredRevision]] = {}
    earliest: dict[str, int] = {}
    for revision in changed:
        by_record.setdefault(revision.record, []).append(revision)
        for scope in {revision.record, revision.record[:NAMESPACE_WIDTH]}:
            earliest[scope] = min(revision.began - skew, earliest.get(scope, revision.began))
    stale: set[str] = set()
    found = session.each(f"{_READS} record = ? AND until >= ?", list(earliest.items()))
    for (scope, since), rows in zip(earliest.items(), found, strict=True):
        if len(scope) > NAMESPACE_WIDTH:
            stale.update(_affected(rows, by_record[scope], skew) if rows else ())
            continue
        if scope in by_record:  # it named no record, so any read in the namespace is in question
            bounds = namespace_range(scope)
            rows = session.run(
                f"{_READS} record >= ? AND record < ? AND until >= ?", *bounds, since
            )
        stale.update(row[0] for row in rows)
    return stale


def stale_by_clearings(session: Session, attempts: Iterable[AttemptFact], skew: int) -> set[str]:
    """Return the traces that read any namespace of a store after it was deleted whole."""
    select = "SELECT trace FROM reads WHERE record >= ? AND record < ? AND until >= ?"
    bounds = [
        (*namespace_range(id), attempt.began - skew)
        for attempt in attempts
        if attempt.clears == "store"
        for id in namespace_ids(session, attempt.store)
    ]
    return (
        {trace for rows in session.each(select, bounds) for (trace,) in rows} if bounds else set()
    )


def _affected(reads: list[Row], changed: list[StoredRevision], skew: int) -> Iterable[str]:
    """Yield the traces whose reads the changed revisions can affect.

    A read verified by its digest is affected only by an equal or incomparable value, or by a write
    between it and its revision.
    """
    digests = {revision.digest for revision in changed}
    kinds = {digest[:-32]: digest for digest in digests if len(digest) > 1}.values()
    digests.update(revision.alias for revision in changed if revision.alias)
    hosts = {revision.host for revision in changed}
    first_began, last_began = min(r.began for r in changed), max(r.began for r in changed)
    first_ended = min(revision.ended for revision in changed)
    for trace, until, digest, host, written in reads:
        margin = 0 if hosts == {host} else skew
        if until >= first_began - margin and (
            digest is None
            or digest in digests
            or "" in digests
            or any(is_incomparable(other, digest) for other in kinds)
            or (written < last_began + margin and until > first_ended - margin)
        ):
            yield trace


def stale_by_versions(
    session: Session, gone: list[StoredRevision], added: list[StoredRevision]
) -> set[str]:
    """Return the traces with an unverified read whose version token these revisions affect.

    Reads of any age count.
    """
    if not session.run("SELECT 1 FROM awaited_versions LIMIT 1"):
        return set()
    select = "SELECT trace FROM awaited_versions WHERE record = ?"
    scopes = [(scope,) for scope in {scope for scope, _ in _versions(added)}]
    awaited = dict(zip(scopes, session.each(f"{select} LIMIT 1", scopes), strict=True))
    versions: set[tuple[str, str]] = set()
    highest: dict[str, int] = {}
    for scope, version in _versions(added):
        if awaited[scope,]:
            versions.add((scope, indexed_column(version)))
            if (reached := number(version)) is not None:
                highest[scope] = max(min(reached, NEVER), highest.get(scope, 0))
    found = [
        *session.each(f"{select} AND number = -1 AND version = ?", [*versions]),
        *session.each(f"{select} AND number BETWEEN 0 AND ?", [*highest.items()]),
        *session.each(select, [(scope,) for scope in {scope for scope, _ in _versions(gone)}]),
    ]
    return {trace for rows in found for (trace,) in rows}


def _versions(revisions: list[StoredRevision]) -> Iterator[tuple[str, str]]:
    """Yield each version with its record, and again with its namespace."""
    for revision in revisions:
        if revision.version is not None:
            yield revision.record, revision.version
            yield revision.record[:NAMESPACE_WIDTH], revision.version


def stale_by_rotations(session: Session, changed: Iterable[RotationFact], skew: int) -> set[str]:
    rows: list[Row] = []
    for rotation in changed:
        name, new_name = indexed_column(rotation.name), indexed_column(rotation.to)
        if rotation.entity == "credential":
            rows += session.run(
                "SELECT trace FROM turns WHERE credential = ? AND (since >= ? OR generation = ?)",
                name,
                rotation.began - skew,
                rotation.generation,
            )
        else:
            rows += session.run(
                f"SELECT trace FROM turns WHERE {rotation.entity} IN (?, ?) AND since >= ?",
                name,
                new_name,
                rotation.began - skew,
            )
        if rotation.to is not None and rotation.entity != "session":
            rows += session.run("SELECT trace FROM findings WHERE rule = 'cross-tenant-read'")
    return {trace for (trace,) in rows}
