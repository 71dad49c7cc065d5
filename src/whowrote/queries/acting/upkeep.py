"""Keeps the standing suspensions right as evidence arrives, and as it is erased."""

from collections.abc import Container, Iterable, Sequence

from whowrote.evidence.suspensions import Marks
from whowrote.ledger.database import Database, Session
from whowrote.ledger.guard import suspensions
from whowrote.ledger.guard.acts import add_acts
from whowrote.ledger.guard.suspensions import SuspensionRow
from whowrote.queries.acting.suspending import acts_on, rows_of, sessions_holding, spread_from
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.lineage.decisions import Decisions
from whowrote.queries.nodes import Judged
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.sessions import sessions_of
from whowrote.rules.statements import text_of
from whowrote.rules.withholding import statement_mark

_OPERATOR = "whowrote"
_REASON = "Its writer had the revision in view from before the suspension."


class LateCopies:
    """Finds the revisions that were derived from a suspended one despite its suspension.

    Their turns read the revision before their process had the new list of suspensions, or their
    conversation holds it.
    """

    def __init__(self, snapshot: Snapshot, turns: Iterable[Judged]) -> None:
        self._rows: list[tuple[str, SuspensionRow]] = []  # each with its trace
        self._held: list[tuple[str, str]] = []
        session = snapshot.session
        if not suspensions.version_of_list(session):
            return
        writers = [each for each in turns if each.turn.attempts and not each.is_remedy]
        rows = suspensions.under_roots(session, _roots_in_view(session, writers))
        for id, own in suspensions.by_root(row for row in rows if not row.until).items():
            if (root := snapshot.node(id)) is None:
                continue
            spread = spread_from(snapshot, root, Decisions(snapshot))
            if own[0].likely:
                spread.follow_suspects()
            self._held += sessions_holding(spread, id)
            known = {row.revision for row in own}
            for row in rows_of(snapshot, spread, own[0]._replace(since=snapshot.now)):
                if row.revision not in known:
                    self._rows.append((spread.reached[row.revision].node.judged.turn.trace, row))

    def save(self, database: Database, session: Session, outdated: Container[str]) -> None:
        """Suspend the late copies, except those in traces that have changed since the snapshot."""
        if not (rows := [row for trace, row in self._rows if trace not in outdated]):
            return
        earlier = suspensions.under_roots(session, {row.root for row in rows})
        standing = {row.root for row in earlier if not row.until}
        suspensions.add_sessions(session, (each for each in self._held if each[1] in standing))
        if added := suspensions.add(session, [row for row in rows if row.root in standing]):
            add_acts(session, acts_on("suspend", added, _OPERATOR, _REASON))
            suspensions.publish(database, session)


def _roots_in_view(session: Session, turns: Sequence[Judged]) -> set[str]:
    read = {
        id: each.record
        for judged in turns
        for id, pairs in judged.reads_of.items()
        for each, _ in pairs
        if each.seen.withheld is None
    }
    standing = suspensions.standing_in(session, set(read.values()))
    names = {name.id for judged in turns for name in sessions_of(judged.turn)}
    roots = {row.root for row in standing if row.revision in read}
    return roots | suspensions.roots_held_by(session, names)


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
