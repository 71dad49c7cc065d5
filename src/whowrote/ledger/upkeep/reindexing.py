"""Throws the indexes away and builds them again from the log, in one transaction.

Until it commits, queries see the old indexes, and new evidence is acknowledged and waits.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from whowrote.ledger.database import Session, read_meta
from whowrote.ledger.guard import unranked
from whowrote.ledger.guard.acts import index_acts
from whowrote.ledger.indexes.acks import index_acks
from whowrote.ledger.indexes.traces import delete_traces, load_placements, store_traces
from whowrote.ledger.judging.filing import Filing
from whowrote.ledger.judging.groups import GROUP_BYTES
from whowrote.ledger.log.blocks import BlockPart, Placement, parts_in
from whowrote.ledger.log.chunks import hold_value
from whowrote.ledger.log.entries import Acknowledgement, Act, all_entries, decode_note
from whowrote.ledger.removal.retention import traces_after
from whowrote.ledger.removal.tombstones import PRUNED_BEFORE
from whowrote.ledger.upkeep.chunk_index import mend_chunks
from whowrote.settings import Settings

#: The tables that hold nothing but what follows from the log. So does `texts`.
INDEXES = (
    *("traces", "writes", "turns", "rollups", "findings", "reads", "names", "rotations", "acks"),
    *("sessions", "awaited_versions", "unknown_events", "older_reads", "risks", "unranked"),
    *("chunk_holders", "passages", "passage_holders", "large_traces", "acts"),
)
_STEP = 5000


def rebuild_indexes(session: Session, settings: Settings, report: Callable[[int], None]) -> int:
    """Rebuild the indexes, and return the number of traces.

    `report` is told how many are done so far. Call this in an exclusive transaction.
    """
    for table in INDEXES:
        session.run(f"DELETE FROM {table}")
    session.clear_text()
    _locate_traces(session)
    mend_chunks(session)
    if read_meta(session, PRUNED_BEFORE):  # a pruned write keeps its row, for the reads that saw it
        session.run("DELETE FROM revisions WHERE trace IN (SELECT trace FROM traces)")
    else:
        session.run("DELETE FROM revisions")
    filing, done = Filing(session, settings), 0
    for group in _groups(session):
        filing.index(group)
        report(done := done + len(group))
    filing.rejudge(())
    unranked.queue_all(session)
    return done


def _locate_traces(session: Session) -> None:
    """Give each trace in the log a row that says where it is, with no judgement yet."""
    found = defaultdict[str, Placement](Placement)
    for entry in all_entries(session):
        if entry.kind == "note":
            if type(note := decode_note(entry.body)) is Acknowledgement:
                index_acks(session, [note])
            elif type(note) is Act:
                index_acts(session, [(entry.position, note)])
            continue
        for part in parts_in(entry.body):
            if type(part) is BlockPart:
                found[part.trace].size += part.size
                found[part.trace].blocks.append(entry.position)
                for value in part.values:
                    hold_value(session, part.trace, value)
        if len(found) >= _STEP:
            _add_placements(session, found)
            found.clear()
    _add_placements(session, found)


def _add_placements(session: Session, found: dict[str, Placement]) -> None:
    earlier = load_placements(session, found)
    for trace, before in earlier.items():
        found[trace].size += before.size
        found[trace].blocks[:0] = before.blocks
    delete_traces(session, [*earlier])
    store_traces(session, ((trace, b"", placement) for trace, placement in found.items()))


def _groups(session: Session) -> Iterator[dict[str, Placement]]:
    after = ""
    while traces := traces_after(session, after, _STEP):
        group, size, after = dict[str, Placement](), 0, traces[-1]
        placements = load_placements(session, traces)
        for trace in sorted(placements, key=lambda trace: placements[trace].blocks):
            if group and size + placements[trace].size > GROUP_BYTES:
                yield group
                group, size = {}, 0
            group[trace] = placements[trace]
            size += placements[trace].size
        yield group
