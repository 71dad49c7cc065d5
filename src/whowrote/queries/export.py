"""Turns for evaluation and training, a page at a time, with nothing in them that is unproved."""

import re
from collections import Counter

from whowrote.errors import UsageError
from whowrote.queries import results
from whowrote.queries.filters import EVERYTHING, STATUS, Filter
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
        raise UsageError("`after` must be what the page before gave.")
    began, id = int(cursor[1]), cursor[2]
    condition, values = where.on_turns()
    rows = snapshot.session.run(
        f"SELECT began, turn, trace, {STATUS}"
        f" FROM turns WHERE {condition} AND began >= ? AND (began > ? OR turn > ?)"
        " ORDER BY began, turn, trace LIMIT ?",
        snapshot.overdue_before,
        *values,
        began,
        began,
        id,
        limit,
    )
    kept = [(trace, id) for _, id, trace, status in rows if incomplete or status == "complete"]
    return results.ExportPage(
        turns=[_exported(describe_turn(snapshot, each, [])) for each in snapshot.judged(kept)],
        left_out=dict(Counter(row[3] for row in rows if not incomplete and row[3] != "complete")),
        after=f"{rows[-1][0]}-{rows[-1][1]}" if len(rows) == limit else None,
    )


def _exported(turn: results.Turn) -> results.ExportedTurn:
    reads = [
        results.ExportedRead(
            read.correlation,
            label(read.store, read.namespace, read.key) if read.revision else None,
            read.revision,
        )
        for read in turn.reads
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
