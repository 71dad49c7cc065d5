"""Keeps what `rules.older_values` needs: adopted stores, and reads that no write precedes."""

from collections.abc import Iterable, Mapping, Sequence

from whowrote.ledger.database import Session
from whowrote.rules.correlation import Correlation
from whowrote.rules.facts import BaselineFact, ReadFact
from whowrote.rules.older_values import OlderRead, has_changed, older_read, scopes_of

_COLUMNS = "record, ended, trace, digest, host"

#: For each trace, the record and time of each of its rows.
Keys = dict[str, list[tuple[str, int]]]


def add_baselines(session: Session, baselines: Sequence[BaselineFact], skew: int) -> set[str]:
    """Store baselines for good, and return the traces whose judgements they can change."""
    if not baselines:
        return set()
    session.insert(
        "baselines", "scope, time, host", [(b.scope, b.ended, b.host) for b in baselines]
    )
    since = min(baseline.ended for baseline in baselines) - skew
    rows = session.run("SELECT DISTINCT trace FROM older_reads WHERE ended >= ?", since)
    return {trace for (trace,) in rows}


def forget(session: Session, keys: Mapping[str, Iterable[tuple[str, int]]]) -> None:
    session.delete(
        "older_reads",
        "record, ended, trace",
        [(*key, trace) for trace, own in keys.items() for key in own],
    )


def review(
    session: Session, reads: Iterable[tuple[str, ReadFact, Correlation]], before: Keys, skew: int
) -> tuple[Keys, set[str]]:
    """Mark as a bypass each read whose value cannot be older than the install.

    `reads` holds all the reads of some traces, and `before` the keys that their rows had. Return
    their new keys, and the other traces that must be judged again because a record's first read has
    changed.
    """
    older = [
        (older_read(trace, read), read, correlation)
        for trace, read, correlation in reads
        if correlation.reason == "older-than-install" and read.cited_as is not None
    ]
    records = {row.record for row, _, _ in older} | {r for own in before.values() for r, _ in own}
    if not records:
        return {}, set()
    old_firsts = _firsts(session, records)
    forget(session, before)
    keys = _add(session, [row for row, _, _ in older])
    firsts = _firsts(session, records)
    baselines = _baselines(session, {scope for _, read, _ in older for scope in scopes_of(read)})
    for row, read, correlation in older:
        covering = (each for scope in scopes_of(read) for each in baselines.get(scope, ()))
        if has_changed(read, firsts[row.record], covering, skew):
            correlation.reason = "bypass"
    moved = [
        (record, first.digest, old_firsts[record].digest)
        for record, first in firsts.items()
        if old_firsts.get(record, first) != first
    ]
    sql = "SELECT trace FROM older_reads WHERE record = ? AND (digest <> ? OR digest <> ?)"
    stale = {trace for rows in session.each(sql, moved) for (trace,) in rows}
    return keys, stale - keys.keys()


def _add(session: Session, rows: list[OlderRead]) -> Keys:
    """Store each trace's first read of each value, and return the rows' keys by trace."""
    firsts = {(row.record, row.trace, row.digest): row for row in sorted(rows, reverse=True)}
    session.insert("older_reads", _COLUMNS, firsts.values())
    keys: Keys = {}
    for row in sorted(firsts.values()):
        keys.setdefault(row.trace, []).append((row.record, row.ended))
    return keys


def _firsts(session: Session, records: Iterable[str]) -> dict[str, OlderRead]:
    sql = f"""SELECT {_COLUMNS} FROM older_reads WHERE record = ?
        ORDER BY ended, trace, digest LIMIT 1"""
    found = session.each(sql, [(record,) for record in records])
    return {row[0]: OlderRead(*row) for rows in found for row in rows}


def _baselines(session: Session, scopes: set[str]) -> dict[str, list[BaselineFact]]:
    found: dict[str, list[BaselineFact]] = {}
    sql = "SELECT scope, time, host FROM baselines WHERE scope IN (?*)"
    for scope, time, host in session.run(sql, [*scopes]):
        found.setdefault(scope, []).append(BaselineFact(host, time, time, "", scope))
    return found
