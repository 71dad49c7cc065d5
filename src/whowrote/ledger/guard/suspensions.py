"""The revisions that people have suspended, and the list of them that agents follow.

A root is the revision that a person named. Its suspension also covers what is derived from it.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from whowrote.errors import LedgerError
from whowrote.evidence.ids import column, mint
from whowrote.evidence.suspensions import Marks, SuspensionList, file_beside, save_list, version_in
from whowrote.ledger.database import Database, Session, read_meta, write_meta

_VERSION = "suspensions"
_COLUMNS = "root, revision, since, record, digest, marks, operator, reason, likely, until"
_decode_marks = msgspec.msgpack.Decoder(Marks).decode


class SuspensionRow(NamedTuple):
    root: str  # the revision that a person named
    revision: str  # that one, or one that is derived from it or likely to be
    since: int
    record: str
    digest: str
    marks: Marks
    operator: str
    reason: str
    likely: int = 0  # 1 if the likely suspects were suspended too
    until: int | None = None  # when it was reinstated


def _select(session: Session, condition: str, *values: object) -> list[SuspensionRow]:
    sql = f"SELECT {_COLUMNS} FROM suspensions WHERE {condition} ORDER BY since, root, revision"
    rows = (SuspensionRow(*row) for row in session.run(sql, *values))
    return [row._replace(marks=_decode_marks(row.marks)) for row in rows]  # type: ignore[arg-type]


def standing(session: Session) -> list[SuspensionRow]:
    return _select(session, "until IS NULL")


def standing_in(session: Session, records: Iterable[str]) -> list[SuspensionRow]:
    return _select(session, "until IS NULL AND record IN (?*)", [*records])


def revisions_among(session: Session, records: Iterable[str]) -> set[str]:
    """Return the suspended revisions of these records."""
    sql = "SELECT revision FROM suspensions WHERE until IS NULL AND record IN (?*)"
    return {id for (id,) in session.run(sql, [*records])} if version_of_list(session) else set()


def every_row(session: Session) -> list[SuspensionRow]:
    return _select(session, "1 = 1")


def under_roots(session: Session, roots: Iterable[str]) -> list[SuspensionRow]:
    """Return the rows of these roots' suspensions, including those that have ended."""
    return _select(session, "root IN (?*)", [*roots])


def by_root(rows: Iterable[SuspensionRow]) -> dict[str, list[SuspensionRow]]:
    grouped: dict[str, list[SuspensionRow]] = {}
    for row in rows:
        grouped.setdefault(row.root, []).append(row)
    return grouped


def roots_starting(session: Session, prefix: str) -> list[str]:
    """Return the suspended roots with this id prefix.

    They may have been pruned from other tables.
    """
    sql = "SELECT DISTINCT root FROM suspensions WHERE root >= ? AND root < ? LIMIT 5"
    return [root for (root,) in session.run(sql, column(prefix), f"{column(prefix)}g")]


def count_standing(session: Session) -> int:
    sql = "SELECT COUNT(DISTINCT revision) FROM suspensions WHERE until IS NULL"
    return int(session.run(sql)[0][0])


def add(session: Session, rows: Sequence[SuspensionRow]) -> list[SuspensionRow]:
    """Add and return the rows that are not in force already.

    Call this in an exclusive transaction.
    """
    known = {row[:2] for row in under_roots(session, {row.root for row in rows}) if not row.until}
    rows, encode = [row for row in rows if row[:2] not in known], msgspec.msgpack.encode
    stored = (
        (*row[:5], encode(row.marks), column(row.operator), column(row.reason), *row[-2:])
        for row in rows
    )
    session.insert("suspensions", _COLUMNS, stored)
    return rows


def widen(session: Session, roots: Iterable[str]) -> None:
    """Note that these suspensions cover likely suspects, including future ones."""
    sql = "UPDATE suspensions SET likely = 1 WHERE until IS NULL AND root IN (?*)"
    session.run(sql, [*roots])


def add_sessions(session: Session, held: Iterable[tuple[str, str]]) -> None:
    """Record the sessions that hold suspended revisions, as pairs of a session's id and a root."""
    session.insert("suspended_sessions", "session, root", held)


def roots_held_by(session: Session, sessions: Iterable[str]) -> set[str]:
    sql = "SELECT root FROM suspended_sessions WHERE session IN (?*)"
    return {root for (root,) in session.run(sql, [*sessions])}


def end(session: Session, roots: Sequence[str], time: int) -> None:
    session.run("DELETE FROM suspended_sessions WHERE root IN (?*)", [*roots])
    sql = "UPDATE suspensions SET until = ? WHERE root = ? AND until IS NULL"
    session.each(sql, [(time, root) for root in roots])


def replace_marks(session: Session, row: SuspensionRow, marks: Marks) -> None:
    """Replace the marks of a suspended value that has been erased, and clear its digest.

    If `marks` has no statements, the row is deleted.
    """
    condition = "WHERE root = ? AND revision = ? AND since = ?"
    if marks.statements:
        encoded = msgspec.msgpack.encode(marks)
        session.run(f"UPDATE suspensions SET digest = '', marks = ? {condition}", encoded, *row[:3])
    else:
        session.run(f"DELETE FROM suspensions {condition}", *row[:3])


def version_of_list(session: Session) -> str:
    return read_meta(session, _VERSION) or ""


def list_for_agents(session: Session) -> SuspensionList:
    records: dict[str, Marks] = {}
    for row in standing(session):
        records[row.record] = records.get(row.record, row.marks) | row.marks
    return SuspensionList(version_of_list(session), records)


def list_unless(database: Database, version: str) -> SuspensionList | None:
    """Return the list, or None if it still has that version."""
    with database.read() as session:
        return None if version_of_list(session) == version else list_for_agents(session)


def mend_file(database: Database) -> None:
    """Rewrite the agents' file of suspensions if it is missing or stale, as after a restore."""
    if database.is_shared:
        return
    try:
        saved = version_in(file_beside(database.name))
    except FileNotFoundError:
        saved = ""
    except (OSError, ValueError):
        saved = None
    with database.read() as session:
        is_current = version_of_list(session) == saved
    if not is_current:
        with suppress(LedgerError), database.write(wait=False) as session:  # it may be read-only
            write_file(database, session)


def publish(database: Database, session: Session) -> None:
    """Tell agents that the list has changed. Call it last, in the transaction that changed it."""
    write_meta(session, _VERSION, mint())
    write_file(database, session)


def write_file(database: Database, session: Session) -> None:
    """Save the list beside a SQLite ledger, so that agents can read it without a connection."""
    if database.is_shared:
        return
    path = file_beside(database.name)
    try:
        save_list(list_for_agents(session), path)
        owner = os.stat(database.name)  # an operator may be another user than the agents are
        os.chmod(path, owner.st_mode & 0o666)
        with suppress(PermissionError):
            os.chown(path, owner.st_uid, owner.st_gid)
    except OSError as error:
        raise LedgerError(f"{path} cannot be written: {error.strerror}.") from error
