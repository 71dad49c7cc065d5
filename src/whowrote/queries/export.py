"""Exports turns for evaluation and training, a page at a time, without anything unproved."""

import re
from collections import Counter

from whowrote.errors import UsageError
from whowrote.ledger.indexes.turns import turns_after
from whowrote.queries import results
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.show import describe_turn
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.facts import label

_CURSOR = re.compile(r"([0-9]{1,18}|[0-8][0-9]{18})-([0-9a-f]*)").fullmatch


def export_page(
    snapshot: Snapshot,
    after: str | None = None,
    incomplete: bool = False,
    where: Filter = EVERYTHING,
    limit: int = 500,
) -> results.ExportPage:
    cursor = _CURSOR(after or "0-")
    if cursor is None:
        raise UsageError("`after` is not a cursor. Pass the `after` field of the previous page.")
    last = int(cursor[1]), cursor[2]
    rows = turns_after(snapshot.session, where.criteria, last, snapshot.overdue_before, limit)
    kept = [row.key for row in rows if incomplete or row.status == "complete"]
    left_out = (row.status for row in rows if not incomplete and row.status != "complete")
    return results.ExportPage(
        turns=[_exported(describe_turn(snapshot, each, [])) for each in snapshot.judged(kept)],
        left_out=dict(Counter(left_out)),
        after=f"{rows[-1].began}-{rows[-1].turn}" if len(rows) == limit else None,
    )


def _exported(turn: results.Turn) -> results.ExportedTurn:
    reads = [
        results.ExportedRead(
            read.correlation,
            label(read.store, read.namespace, read.key) if read.revision else None,
            read.revision,
        )
        for read in turn.reads
        if read.reason != "found-nothing"
    ]
    return results.ExportedTurn(
        turn.turn,
        turn.trace_id,
        turn.status,
        turn.mutations,
        turn.tenant,
        turn.user,
        turn.session,
        turn.began,
        turn.sources,
        reads,
        turn.writes,
        turn.answers,
        turn.verdicts,
    )
