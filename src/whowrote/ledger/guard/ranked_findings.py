"""The findings that ranking makes. They survive a new judgement until the trace is ranked again.

So a trace that keeps growing neither loses its findings for a while, nor announces them twice.
"""

from collections.abc import Iterable, Sequence

from whowrote.evidence.ids import column, indexed_column
from whowrote.ledger.database import Session
from whowrote.ledger.indexes.positions import Positions
from whowrote.rules.facts import TurnFacts
from whowrote.rules.findings import Violation

_COLUMNS = (
    "trace, finding, turn, rule, message, subject, tenant, user_id, time, wait, since, position,"
    " ranked"
)


def forget(session: Session, traces: Sequence[str]) -> None:
    session.run("DELETE FROM findings WHERE trace IN (?*) AND ranked = 1", [*traces])


def replace(
    session: Session, traces: Sequence[str], found: Sequence[tuple[TurnFacts, Violation]]
) -> None:
    positions, rows = Positions(session, [*{turn.trace for turn, _ in found}]), []
    for turn, finding in found:
        id, who, wait, time = finding.id(turn), turn.identity, int(finding.wait), finding.time
        names = (indexed_column(who.tenant), indexed_column(who.user)) if who else (None, None)
        said = finding.rule, column(finding.message), column(finding.subject)
        position = positions.of(id, wait, time, time)
        rows.append((turn.trace, id, turn.id or None, *said, *names, time, wait, time, position, 1))
    forget(session, traces)
    session.insert("findings", _COLUMNS, rows)
    positions.save()


def ids_in(session: Session, traces: Iterable[str]) -> set[str]:
    sql = "SELECT finding FROM findings WHERE trace IN (?*) AND ranked = 1"
    return {id for (id,) in session.run(sql, [*traces])}


def traces_with_bypass_of(session: Session, labels: Iterable[str]) -> set[str]:
    sql = "SELECT trace FROM findings WHERE rule = 'bypass' AND ranked = 1 AND subject IN (?*)"
    return {trace for (trace,) in session.run(sql, [column(each) for each in labels])}
