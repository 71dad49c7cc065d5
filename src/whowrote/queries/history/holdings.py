"""What the ledger knows of a store's records, for `doctor` and `adopt` to compare with it."""

from collections.abc import Iterator, Sequence

from whowrote.evidence.encoding import MAX_TIME
from whowrote.evidence.ids import NAMESPACE_WIDTH, column
from whowrote.ledger.indexes.adoptions import with_revisions
from whowrote.ledger.indexes.histories import records_in, tails
from whowrote.ledger.indexes.namespaces import namespace_ids
from whowrote.queries.history.bulk_deletions import last_clearings
from whowrote.queries.history.timelines import TimelineEntry, Timelines
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo_results import Holding
from whowrote.rules.order import NEVER

_PAGE = 200


def holdings(snapshot: Snapshot, store: str) -> list[Holding]:
    session = snapshot.session
    records = [r for id in namespace_ids(session, store) for r in records_in(session, id)]
    records = [record for record in records if len(record) > NAMESPACE_WIDTH]
    lives = [live for live in _live_entries(snapshot, records) if live]
    lives.sort(key=lambda live: live[-1].trace or "")
    found, page = [], snapshot
    for at in range(0, len(lives), _PAGE):
        step = lives[at : at + _PAGE]
        if (first := step[0][-1].trace) and first != lives[at - 1][-1].trace:
            page = snapshot.fresh()  # or every turn that wrote a live record would be in memory
        page.load(trace for live in step if (trace := live[-1].trace))
        for live in step:
            id, trace = live[-1].id, live[-1].trace
            node = (page if trace else snapshot).node(id, trace)
            if node and node.key is not None:
                # A value that was only read proves no write, so it does not excuse a change.
                digests = [entry.digest for entry in live if entry.trace] or [live[-1].digest]
                found.append(Holding(node.namespace, node.key, node.id, digests, node.expires))
    return sorted(found, key=lambda holding: (holding.namespace, holding.key))


def _live_entries(snapshot: Snapshot, records: list[str]) -> Iterator[list[TimelineEntry]]:
    """Yield what each record may hold now.

    The end of a record's history is enough to tell, if a write to the record has committed and its
    namespace was never cleared.
    """
    others = []
    cleared = last_clearings(snapshot, sorted({record[:NAMESPACE_WIDTH] for record in records}))
    for record, tail in zip(records, tails(snapshot.session, records, snapshot.skew), strict=True):
        is_committed = any(revision.ended != NEVER for revision in tail.revisions)
        if is_committed and not cleared[record[:NAMESPACE_WIDTH]]:
            live = sorted(tail.current_at(2 * MAX_TIME), key=lambda each: (each.began, each.id))
            yield [
                TimelineEntry(each.id, each.trace, each.time, each.digest, True) for each in live
            ]
        else:
            others.append(record)
    timelines = Timelines(snapshot)
    timelines.load(others)
    yield from (timelines[record].live for record in others)


def recorded(snapshot: Snapshot, records: Sequence[str] = ()) -> list[str]:
    """Of these records' ids, return those that were ever written or adopted."""
    return with_revisions(snapshot.session, [column(record) for record in records])
