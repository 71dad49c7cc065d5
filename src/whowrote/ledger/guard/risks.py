"""Stores the risk of each suspect, as ranking has found it.

These rows can all be rebuilt from the evidence, and hold no content and no person's name.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from whowrote.evidence.ids import pseudonym, store_id
from whowrote.ledger.database import Session, read_meta, write_meta
from whowrote.ledger.indexes.criteria import Criteria
from whowrote.rules.risk import HIGH, Risk

_COLUMNS = (
    "revision, record, trace, time, origin, store, tenant, user_id, session, live, score,"
    " position, body"
)
_LAST_ALERT = "last_high_suspect"
_decode_risk = msgspec.msgpack.Decoder(Risk).decode


class RiskRow(msgspec.Struct, gc=False):
    revision: str
    record: str
    trace: str
    time: int
    origin: str  # the record in which its first untrusted statement entered memory, or empty
    store: str  # an id, as the next three are pseudonyms
    tenant: str | None
    user: str | None
    session: str | None
    is_live: int  # no later write to its record has been ranked
    score: int
    position: int  # numbers the suspects as they become high, for alerts; 0 for any other
    risk: Risk


class CopiedRevision(NamedTuple):
    """A revision that took an untrusted statement from another record."""

    record: str
    user: str | None
    time: int


def _select(session: Session, rest: str, *values: object) -> list[RiskRow]:
    rows = session.run(f"SELECT {_COLUMNS} FROM risks WHERE {rest}", *values)
    return [RiskRow(*fields, _decode_risk(body)) for *fields, body in rows]  # type: ignore[call-arg]


def of_revisions(session: Session, revisions: Iterable[str]) -> dict[str, RiskRow]:
    return {row.revision: row for row in _select(session, "revision IN (?*)", [*revisions])}


def untrusted_among(session: Session, revisions: Iterable[str]) -> set[str]:
    sql = "SELECT revision FROM risks WHERE revision IN (?*) AND origin <> ''"
    return {revision for (revision,) in session.run(sql, [*revisions])}


def in_record_until(session: Session, record: str, time: int) -> list[RiskRow]:
    return _select(session, "record = ? AND time <= ? ORDER BY time, revision", record, time)


def live_in(session: Session, records: Iterable[str]) -> list[RiskRow]:
    return _select(session, "record IN (?*) AND live = 1", [*records])


def worst(session: Session, criteria: Criteria, offset: int, limit: int) -> list[RiskRow]:
    """Return the live suspects' rows, by falling score and then newest first."""
    tests = {
        "tenant = ?": criteria.tenant and pseudonym(criteria.tenant),
        "user_id = ?": criteria.user and pseudonym(criteria.user),
        "session = ?": criteria.session and pseudonym(criteria.session),
        "store = ?": criteria.store and store_id(criteria.store),
        "time >= ?": criteria.since,
        "time <= ?": criteria.until,
    }
    given = {test: value for test, value in tests.items() if value is not None}
    condition = " AND ".join(["live = 1", *given])
    order = "ORDER BY score DESC, time DESC, revision DESC LIMIT ? OFFSET ?"
    return _select(session, f"{condition} {order}", *given.values(), limit, offset)


def high(session: Session, limit: int) -> list[RiskRow]:
    return _select(
        session, "live = 1 AND score >= ? ORDER BY score DESC, time DESC LIMIT ?", HIGH, limit
    )


def high_after(session: Session, position: int, limit: int) -> list[RiskRow]:
    return _select(
        session, "position > 0 AND position > ? ORDER BY position LIMIT ?", position, limit
    )


def copies_from(session: Session, record: str, since: int, limit: int) -> list[CopiedRevision]:
    sql = """SELECT record, user_id, time FROM risks
        WHERE origin = ? AND origin <> record AND time >= ? ORDER BY time LIMIT ?"""
    return [CopiedRevision(*row) for row in session.run(sql, record, since, limit)]


def retire(session: Session, written: Sequence[tuple[str, int]]) -> None:
    """Note that each of these records was written at that time, which replaced what it held."""
    sql = "SELECT DISTINCT record FROM risks WHERE record IN (?*) AND live = 1"
    risky = {record for (record,) in session.run(sql, [record for record, _ in written])}
    later = [each for each in written if each[0] in risky]
    session.each("UPDATE risks SET live = 0 WHERE record = ? AND time < ?", later)


def forget_traces(session: Session, traces: Sequence[str]) -> None:
    session.run("DELETE FROM risks WHERE trace IN (?*)", [*traces])


def save(session: Session, rows: Sequence[RiskRow]) -> None:
    """Score these rows, and put each in the place of any that its revision had."""
    last = first = int(read_meta(session, _LAST_ALERT) or 0)
    for row in rows:
        row.score = row.risk.score
        if row.score >= HIGH and not row.position and not row.risk.was_announced:
            row.position = last = last + 1
    session.run("DELETE FROM risks WHERE revision IN (?*)", [row.revision for row in rows])
    encode, fields = msgspec.msgpack.encode, msgspec.structs.astuple
    session.insert("risks", _COLUMNS, ((*fields(row)[:-1], encode(row.risk)) for row in rows))
    if last > first:
        write_meta(session, _LAST_ALERT, last)
