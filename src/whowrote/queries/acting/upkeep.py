"""Keeps the standing suspensions right as evidence arrives, and as it is erased."""

import time
from collections.abc import Container, Iterable, Sequence

from whowrote.evidence.suspensions import Marks
from whowrote.ledger import suspensions
from whowrote.ledger.acts import add_acts
from whowrote.ledger.database import Database, Session
from whowrote.ledger.log.entries import Act
from whowrote.ledger.suspensions import SuspensionRow
from whowrote.queries.acting.suspending import rows_of, spread_from
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.nodes import Judged
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo.decisions import Decisions
from whowrote.rules.statements import text_of
from whowrote.rules.withholding import statement_mark

_LATE = "It was made from the revision by a turn that had read it before it was withheld."


class LateCopies:
    """Revisions made from a suspended one by turns that read it before they had the new list."""

    def __init__(self, snapshot: Snapshot, turns: Iterable[Judged]) -> None:
        self._rows: list[tuple[str, SuspensionRow]] = []  # each with its trace
        if not suspensions.version_of_list(snapshot.session):
            return
        read = {
            id: each.record
            for judged in turns
            if judged.turn.attempts and not judged.is_remedy
            for id, pairs in judged.reads_of.items()
            for each, _ in pairs
            if each.seen.withheld is None
        }
        standing = suspensions.standing_in(snapshot.session, set(read.values()))
        patterns = {row.root: row for row in standing if row.revision in read}
        for id, pattern in patterns.items():
            if (root := snapshot.node(id)) is not None:
                spread = spread_from(snapshot, root, Decisions(snapshot))
                if pattern.likely:
                    spread.follow_suspects()
                for row in rows_of(spread, pattern._replace(since=snapshot.now)):
                    self._rows.append((spread.reached[row.revision].node.judged.turn.trace, row))

    def save(self, database: Database, session: Session, current: Container[str]) -> None:
        """Suspend the late copies.

        `current` holds the traces that are unchanged since the snapshot.
        """
        if not (rows := [row for trace, row in self._rows if trace in current]):
            return
        earlier = suspensions.under_roots(session, {row.root for row in rows})
        standing = {row.root for row in earlier if not row.until}
        if added := suspensions.add(session, [row for row in rows if row.root in standing]):
            acts = [
                Act(
                    "suspend",
                    root,
                    [row.revision for row in own],
                    time.time_ns(),
                    "whowrote",
                    _LATE,
                )
                for root, own in suspensions.by_root(added).items()
            ]
            add_acts(session, acts)
            suspensions.publish(database, session)


def forget_erased(
    database: Database, snapshot: Snapshot, values: Container[tuple[str, str]]
) -> None:
    """Drop the digests of erased values, each given as a record and a digest.

    Call it in the transaction that scrubs them. A statement stays suspended if its record still
    holds it, as when one user's lines are erased from a document with another's poison in it.
    """
    session, timelines = snapshot.session, Timelines(snapshot)
    rows: Sequence[SuspensionRow] = [
        row for row in suspensions.every_row(session) if (row.record, row.digest) in values
    ]
    for row in rows:
        live = (timelines.node(entry) for entry in timelines[row.record].live)
        held = (each for node in live if node for each in text_of(node.content).sentences)
        kept = row.marks.statements.intersection(statement_mark(row.record, each) for each in held)
        suspensions.replace_marks(session, row, Marks(row.marks.hint, statements=kept))
    if rows:
        suspensions.publish(database, session)
