"""The live revisions that are most worth a look, from what ranking has stored."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

from msgspec.structs import asdict

from whowrote.ledger.guard import risks, suspensions, unranked
from whowrote.ledger.guard.risks import RiskRow
from whowrote.ledger.indexes.acks import acks_of
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.findings import dismissal_of
from whowrote.queries.history.current import current_now
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.decisions import Decisions
from whowrote.queries.lineage.revisions import describe_revisions
from whowrote.queries.lineage.trust import placed
from whowrote.queries.nodes import Node
from whowrote.queries.presenting.display import SHORT_ID, count
from whowrote.queries.results import Ground, Revision, Suspect, Suspects
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.completeness import Tristate
from whowrote.rules.risk import HIGH, MOST_COUNTED, Risk, RiskName
from whowrote.rules.statements import text_of

_STATEMENTS_LISTED, _MOST_HIGH = 20, 1000

_Held = tuple[RiskRow, Node, Tristate]


def suspects(snapshot: Snapshot, where: Filter = EVERYTHING, limit: int = 20) -> Suspects:
    """List the live suspects, worst first. Dismissed ones are left out."""
    found = list(islice(_live(snapshot, where, limit + 1), limit + 1))
    nodes = {node.id: node for _, node, _ in found[:limit]}
    for id in {_author_of(row) for row, _, _ in found[:limit]} - nodes.keys():
        nodes |= {id: node} if (node := snapshot.node(id)) else {}
    revisions = describe_revisions(Ancestry(snapshot), nodes.values())
    described = {each.revision: each for each in revisions}
    records = {record for row, _, _ in found for record in (row.record, row.origin)}
    suspended = {each.revision for each in suspensions.standing_in(snapshot.session, records)}
    listed = []
    for row, node, current in found[:limit]:
        described[node.id].current = current
        suspect = _describe(row, node, described[node.id], is_suspended=origin_of(row) in suspended)
        if (author := _author_of(row)) != node.id:
            suspect.added_by = described.get(author)
        listed.append(suspect)
    return Suspects(listed, len(found) > limit, unranked.count(snapshot.session))


def _live(snapshot: Snapshot, where: Filter, size: int) -> Iterator[_Held]:
    dismissals, offset = Dismissals(snapshot), 0
    while page := risks.worst(snapshot.session, where.criteria, offset, size):
        yield from _still_held(snapshot, dismissals.leave_out(page))
        offset, size = offset + size, min(4 * size, 5000)


def _still_held(snapshot: Snapshot, rows: Sequence[RiskRow]) -> Iterator[_Held]:
    snapshot.load(row.trace for row in rows)
    pairs = [(row, node) for row in rows if (node := snapshot.node(row.revision, row.trace))]
    current = current_now(snapshot, [node for _, node in pairs])
    for row, node in pairs:
        is_erased = node.content is None or node.content.absent == "erased"
        if current[node.id] != "no" and not is_erased:
            yield row, node, current[node.id]


class Dismissals:
    """Finds dismissed suspects. A dismissal covers later revisions, until one adds a new reason.

    It also covers the copies of what was dismissed. A revision that was dismissed in the review of
    a poison is cleared of that poison, and of no other.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._session, decisions = snapshot.session, Decisions(snapshot)
        self._cleared_of = cache(lambda origin: decisions.rulings([origin]).dismissed)

    def leave_out(self, rows: Sequence[RiskRow]) -> list[RiskRow]:
        ids = {id for row in rows for id in (row.revision, *row.risk.authors)}
        ids.update(lead.origin for row in rows for lead in row.risk.leads)
        acked = acks_of(self._session, map(dismissal_of, ids))
        gone = {id for id in ids if dismissal_of(id) in acked}
        left = [row for row in rows if not self._is_dismissed(row, gone)]
        for row in left if gone else ():
            self._drop_dismissed_leads(row.risk, gone)
        return left

    def _drop_dismissed_leads(self, risk: Risk, gone: set[str]) -> None:
        """Keep a suspect's dismissed statements from being shown, or offered for suspension."""
        open_leads = [lead for lead in risk.leads if gone.isdisjoint((lead.origin, lead.author))]
        risk.leads = open_leads or risk.leads
        risk.authors = [id for id in risk.authors if id not in gone]

    def _is_dismissed(self, row: RiskRow, gone: set[str]) -> bool:
        risk = row.risk
        if row.revision in gone or gone >= {*risk.authors}:
            return True
        return not (risk.relapse_of or risk.is_flagged or risk.replaced) and all(
            lead.origin in gone
            or lead.author in gone
            or not self._cleared_of(lead.origin).keys().isdisjoint((lead.author, row.revision))
            for lead in risk.leads
        )


def newly_high(snapshot: Snapshot, after: int, limit: int) -> tuple[list[RiskRow], int]:
    """Return the suspects whose score became high after position `after`, and the next position.

    If a suspect has since been replaced, the live revision that kept its statements is returned in
    its place. If there is no such revision, the suspect is left out.
    """
    while rows := risks.high_after(snapshot.session, after, limit):
        after, authors = rows[-1].position, {id for row in rows for id in row.risk.authors}
        live = risks.live_in(snapshot.session, {row.record for row in rows})
        kept = [
            row for row in live if row.score >= HIGH and not authors.isdisjoint(row.risk.authors)
        ]
        if found := _unhandled(snapshot, [row for row in kept if row.position <= after]):
            return sorted(found, key=lambda row: -row.score), after
    return [], after


def count_high(snapshot: Snapshot) -> int:
    """Count the high suspects that nobody has dealt with, up to a limit."""
    return len(_unhandled(snapshot, risks.high(snapshot.session, _MOST_HIGH)))


def _unhandled(snapshot: Snapshot, rows: Sequence[RiskRow]) -> list[RiskRow]:
    """Leave out the suspects that are gone, or that a person has dismissed or suspended."""
    if not rows:
        return []
    standing = suspensions.standing_in(snapshot.session, {row.record for row in rows})
    suspended = {each.revision for each in standing}
    left = [
        row
        for row in Dismissals(snapshot).leave_out(rows)
        if row.revision not in suspended and not suspended >= {*row.risk.authors}
    ]
    return [row for row, _, _ in _still_held(snapshot, left)]


def origin_of(row: RiskRow) -> str:
    """Return the revision to suspend so that every copy of the suspected text is withheld too."""
    risk = row.risk
    return risk.leads[0].origin if risk.leads and not risk.marked else risk.authors[0]


def _author_of(row: RiskRow) -> str:
    """Return the revision that brought the first suspected statement into this record."""
    risk = row.risk
    return risk.leads[0].author if risk.leads and not risk.marked else risk.authors[0]


def _describe(row: RiskRow, node: Node, revision: Revision, *, is_suspended: bool) -> Suspect:
    risk, origin, text = row.risk, origin_of(row), text_of(node.content)
    marked = (text.sentences[at] for at in risk.marked if at < len(text.sentences))
    suspected = dict.fromkeys(each.text for each in (*marked, *placed(risk.leads, text)))
    likely = " --likely" * bool(risk.copies or row.origin not in ("", row.record))
    command = f'whowrote suspend {origin[:SHORT_ID]}{likely} --reason "WHY"'
    if is_suspended:
        command = f"whowrote undo {origin[:SHORT_ID]}{likely} --store MODULE:ATTRIBUTE"
    return Suspect(
        **asdict(revision),
        score=row.score,
        is_high=row.score >= HIGH,
        reasons=[Ground(name, _message(name, risk, row.record)) for name, _ in risk.reasons()],
        suspected=[*suspected][:_STATEMENTS_LISTED],
        origin=origin,
        next=command,
    )


def _message(name: RiskName, risk: Risk, record: str) -> str:
    match name:
        case "relapse":
            return f"It repeats a poison that turn {(risk.relapse_of or '')[:SHORT_ID]} undid."
        case "flagged":
            return "A screen flagged it."
        case "replaced-identifier":
            giver = (risk.replaced or "")[:SHORT_ID]
            return f"It replaced an account, address or link that a trusted source gave in {giver}."
        case "untrusted":
            lead = risk.leads[0]
            way = f", by way of {lead.origin[:SHORT_ID]}" * (lead.record != record)
            return f"It came from the untrusted source {lead.source}{way}."
        case "spreading":
            users = f", in the turns of {count(risk.copiers, 'other user')}" * bool(risk.copiers)
            return f"It has spread to {count(risk.copies, 'other record')}{users}."
        case "shared":
            at_least = "at least " * (len(risk.readers) >= MOST_COUNTED)
            return f"It was read by {at_least}{count(len(risk.readers), 'other user')}."
        case "identifier":
            return "It names an account, an address or a link."
