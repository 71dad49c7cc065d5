"""Moves a format 1 ledger's evidence into the log, in short transactions.

Whoever opens the ledger goes on from the last one that committed, so it is safe to kill, and
several processes may share the work. The log reuses the pages that each transaction frees.

Judging a trace again leaves its searchable text and its rows in `revisions` as they are, and format
1 made both by older rules. So they are made anew here.
"""

import logging
import time
from contextlib import suppress

from msgspec import Struct

from whowrote.evidence.events import Event, Rejection
from whowrote.ledger.blobs import Blob, DamagedError, decompress, unpacked_size
from whowrote.ledger.database import Database, Row, Session, read_meta, retrying, write_meta
from whowrote.ledger.indexes import histories
from whowrote.ledger.indexes.acks import all_acks
from whowrote.ledger.indexes.producers import record_streams
from whowrote.ledger.indexes.traces import JUDGEMENT, Join, Judgement, delete_traces, store_traces
from whowrote.ledger.judging.filing import revision_rows
from whowrote.ledger.log.blocks import Packed, Placement, append_evidence
from whowrote.ledger.log.entries import add_notes
from whowrote.ledger.removal.retention import delete_revisions
from whowrote.ledger.schema import UPGRADED_UNTIL
from whowrote.ledger.text.texts import add_texts
from whowrote.rules.assembly import assemble
from whowrote.rules.history import StoredRevision

_TRACES_AT_ONCE = 2000
_STORED_BYTES, _UNPACKED_BYTES = 4 << 20, 2 << 20
_REPORT_SECONDS = 3.0
_LOST = Placement(0, [-1])  # reading it fails, as reading the damaged trace did before
_logger = logging.getLogger("whowrote")


class _FirstJudgement(Struct):
    """A judgement as format 1 stored it. It stands until its trace is judged again."""

    joins: list[list[Join]] = []
    breaches: dict[str, str] = {}
    reads: list[tuple[str, int]] = []


_FIRST_JUDGEMENT = Blob(_FirstJudgement)


class _MovedTrace(Struct):
    placement: Placement
    texts: list[int]  # its new rows in `texts`


def finish_upgrade(database: Database) -> None:
    """Move the remaining traces. Progress is logged as warnings, which programs show by default."""
    total, _ = _count(database)
    reported = time.monotonic()
    while retrying(lambda: _step(database)):
        if time.monotonic() - reported > _REPORT_SECONDS:
            reported, (_, left) = time.monotonic(), _count(database)
            _logger.warning(
                f"whowrote is upgrading the ledger {database.name}: {total - left:,} of {total:,} "
                "traces are done. If it is stopped, it goes on when the ledger is next opened."
            )


def _count(database: Database) -> tuple[int, int]:
    """Return how many traces there are, and how many of them are still to be moved."""
    with database.read() as session:
        after = read_meta(session, UPGRADED_UNTIL)
        sql = "SELECT COUNT(*), COUNT(CASE WHEN trace > ? THEN 1 END) FROM traces"
        total, left = session.run(sql, after or "")[0]
        return total, 0 if after is None else left


def _step(database: Database) -> bool:
    """Move the next few traces. Say whether there were any."""
    with database.write() as session:
        if (after := read_meta(session, UPGRADED_UNTIL)) is None:
            return False
        if not after:
            session.clear_text()
        if not (ids := _next_traces(session, after)):
            add_notes(session, all_acks(session))
            session.run("DELETE FROM meta WHERE name = ?", UPGRADED_UNTIL)
            return False
        sql = "SELECT trace, judgement, placement FROM traces WHERE trace IN (?*) ORDER BY trace"
        rows = session.run(sql, ids)
        delete_traces(session, ids)  # first, so that the log reuses their pages
        moved = _move(session, {trace: blob for trace, _, blob in rows})
        store_traces(
            session,
            ((id, _converted(old, moved[id].texts), moved[id].placement) for id, old, _ in rows),
        )
        write_meta(session, UPGRADED_UNTIL, ids[-1])
        return True


def _next_traces(session: Session, after: str) -> list[str]:
    sql = "SELECT trace, length(placement) FROM traces WHERE trace > ? ORDER BY trace LIMIT ?"
    ids, size = [], 0
    for trace, length in session.run(sql, after, _TRACES_AT_ONCE):
        if size < _STORED_BYTES:
            ids.append(trace)
            size += length
    return ids


def _converted(judgement: bytes, texts: list[int]) -> bytes:
    try:
        old = _FIRST_JUDGEMENT.load(judgement)
    except DamagedError:
        return b""  # reading it fails, as it did before
    reads = [(bytes.fromhex(record), until) for record, until in old.reads]
    return JUDGEMENT.dump(Judgement(old.joins, old.breaches, texts, reads))


def _move(session: Session, blobs: dict[str, bytes]) -> dict[str, _MovedTrace]:
    moved, group, size = {}, dict[str, list[Event]](), 0
    for trace, blob in blobs.items():
        try:
            group[trace] = Packed(decompress(blob))
        except DamagedError:  # it must not keep the rest of the ledger from opening
            moved[trace] = _MovedTrace(_LOST, [])
            record_streams(session, [], [Rejection(f"the stored trace {trace} is damaged", blob)])
        if (size := size + unpacked_size(blob)) > _UNPACKED_BYTES:
            moved |= _store(session, group)
            group, size = {}, 0
    return moved | _store(session, group)


def _store(session: Session, evidence: dict[str, list[Event]]) -> dict[str, _MovedTrace]:
    placements = append_evidence(session, evidence)
    texts = add_texts(session, evidence.items(), placements)
    _renew_revisions(session, evidence)
    return {trace: _MovedTrace(placements[trace], texts[trace]) for trace in evidence}


def _renew_revisions(session: Session, evidence: dict[str, list[Event]]) -> None:
    rows: list[Row] = []
    for trace, events in evidence.items():
        with suppress(Exception):  # the ledger must still open. Judging reports such a trace
            rows += revision_rows(assemble(trace, events, export_delay=0, with_dialogue=False))
    revisions = [StoredRevision(*row) for row in rows]
    delete_revisions(session, [(each.record, each.ended, each.id) for each in revisions])
    session.insert("revisions", histories.COLUMNS, rows)
