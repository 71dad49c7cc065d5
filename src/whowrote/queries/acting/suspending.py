"""Works out what suspending a revision withholds: its statements, and those of what came of it."""

import time
from collections.abc import Iterable, Iterator, Sequence, Set

from whowrote.errors import NotFoundError, StaleError, UsageError
from whowrote.evidence.ids import column
from whowrote.evidence.suspensions import Marks, hint_of, mark_of
from whowrote.ledger.database import Session
from whowrote.ledger.guard import suspensions
from whowrote.ledger.guard.suspensions import SuspensionRow
from whowrote.ledger.log.entries import Act, ActName
from whowrote.queries.acting.outcomes import Suspended, Suspension, Suspensions
from whowrote.queries.acting.reach import unfiltered_stores
from whowrote.queries.gc_pause import in_bulk
from whowrote.queries.lineage.decisions import Decisions
from whowrote.queries.lineage.limits import limits_of
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Node
from whowrote.queries.results import Gap, moment
from whowrote.queries.snapshot import MIN_PREFIX, Snapshot, require_unique
from whowrote.queries.undo.including import included_before, with_included
from whowrote.rules.copies import Original, Run
from whowrote.rules.statements import PlacedSentence, Sentence, Text, text_of
from whowrote.rules.withholding import ids_in, statement_mark

MOST_WALKED = 100_000


def list_suspensions(snapshot: Snapshot) -> Suspensions:
    """List the suspensions that stand."""
    by_root = suspensions.by_root(suspensions.standing(snapshot.session))
    return Suspensions([_describe(rows) for rows in reversed(by_root.values())])


def _describe(rows: Sequence[SuspensionRow]) -> Suspension:
    root = rows[0].root
    return Suspension(
        revision=root,
        revisions=sorted({row.revision for row in rows}, key=lambda id: (id != root, id)),
        records=len({row.record for row in rows}),
        operator=rows[0].operator,
        reason=rows[0].reason,
        since=moment(rows[0].since),
    )


def suspended_root(snapshot: Snapshot, revision: str) -> str:
    """Return the whole id of a revision that a person has suspended, now or before."""
    prefix, session = revision.strip().lower(), snapshot.session
    roots = suspensions.roots_starting(session, prefix) if len(prefix) >= MIN_PREFIX else []
    require_unique(prefix, roots)
    if roots:
        return roots[0]
    node = snapshot.revision(prefix)
    for row in suspensions.standing_in(session, [node.record]):
        if row.revision == node.id:
            raise UsageError(
                f"Revision {node.id} was suspended with {row.root}, and cannot be reinstated "
                f"alone. Reinstate {row.root} instead."
            )
    raise NotFoundError(f"Revision {node.id} is not suspended. See `whowrote suspended`.")


class SuspensionPlan:
    """What suspending some revisions would withhold.

    `rows` has a row for each affected revision.
    """

    @in_bulk()
    def __init__(
        self,
        snapshot: Snapshot,
        revisions: Sequence[str],
        operator: str,
        reason: str,
        *,
        likely: bool,
    ) -> None:
        roots = {node.id: node for node in map(snapshot.revision, revisions)}
        for root in roots.values():
            _require_value(root)
        self.rows: list[SuspensionRow] = []
        self.held: list[tuple[str, str]] = []  # each session that holds a root, with that root
        self.roots, self._likely, self._sessions = [*roots], dict[str, None](), set[str]()
        self._gaps: dict[str, Gap] = {}
        decisions = Decisions(snapshot)
        reached: dict[str, Node] = {}
        for root in roots.values():
            spread = spread_from(snapshot, root, decisions)
            spread.follow_suspects()
            pattern = SuspensionRow(root.id, "", snapshot.now, "", "", Marks(0), operator, reason)
            self.rows += rows_of(snapshot, spread, pattern._replace(likely=int(likely)))
            self.held += sessions_holding(spread, root.id)
            suspects = (each.node for each in spread.graded("likely"))
            self._likely |= dict.fromkeys(node.id for node in suspects if node.content)
            limits = limits_of(spread)
            self._sessions.update(each.id for each in limits.sessions if not each.mended)
            self._gaps |= {gap.gap or gap.message: gap for gap in limits.gaps}
            reached |= {each.node.id: each.node for each in spread.reached.values()}
        self._unfiltered = unfiltered_stores(snapshot, (reached[row.revision] for row in self.rows))

    def result(self, session: Session) -> Suspended:
        """Return the result of the suspension.

        Call this after `rows` have been added to the ledger.
        """
        rows = [row for row in suspensions.under_roots(session, self.roots) if not row.until]
        listed = [_describe(own) for own in suspensions.by_root(rows).values()]
        covered = dict.fromkeys(id for each in listed for id in each.revisions)
        return Suspended(
            suspensions=listed,
            revisions=[*covered],
            likely=[id for id in self._likely if id not in covered],
            sessions=len(self._sessions),
            gaps=[*self._gaps.values()],
            unfiltered=self._unfiltered,
        )


def _require_value(root: Node) -> None:
    if root.content is not None and root.content.absent == "erased":
        raise StaleError(f"Revision {root.id} has been erased, so nothing is left to suspend.")
    if root.key is None or root.content is None or not root.content.digest:
        raise UsageError(
            f"Revision {root.id} has no value that a reader could be kept from: it is a deletion, "
            "or its record or value is not known. `whowrote log` lists its record's revisions."
        )


def spread_from(snapshot: Snapshot, root: Node, decisions: Decisions) -> Spread:
    """Find what is derived from a revision, and from the suspects that a person has included."""
    poisoning = Poisoning(snapshot, [root])
    poisoning = with_included(poisoning, included_before(snapshot, [root], decisions), MOST_WALKED)
    return Spread(poisoning, MOST_WALKED, decisions.rulings([root.id]))


def acts_on(name: ActName, rows: Iterable[SuspensionRow], operator: str, reason: str) -> list[Act]:
    """Return a note for the log for each suspension that these rows belong to."""
    signed = time.time_ns(), column(operator), column(reason)
    grouped = suspensions.by_root(rows).items()
    return [Act(name, root, [row.revision for row in own], *signed) for root, own in grouped]


def sessions_holding(spread: Spread, root: str) -> list[tuple[str, str]]:
    return [
        (each.name.id, root) for each, _, is_mended in spread.audience.sessions() if not is_mended
    ]


def rows_of(snapshot: Snapshot, spread: Spread, pattern: SuspensionRow) -> Iterator[SuspensionRow]:
    """Yield a row for each revision to withhold. `pattern` gives the fields that they share."""
    roots = (each.node for each in spread.reached.values() if each.edge is None)
    ids = {each.tokens for root in roots for each in _ids_introduced(snapshot, root)}
    for each in spread.reached.values():
        node, content = each.node, each.node.content
        is_chosen = each.grade == "derived" or (pattern.likely and each.grade == "likely")
        if is_chosen and node.key is not None and content and content.digest:
            digests = content.digest, content.alias
            marks = _marks(node, node.key, digests, spread.carried_by(node), ids)
            yield pattern._replace(
                revision=node.id, record=node.record, digest=content.digest, marks=marks
            )


def _ids_introduced(snapshot: Snapshot, root: Node) -> list[Sentence]:
    """Return the ids and telling keys that a revision added to its record, or changed in it.

    Of a new record only the keys count, as its ids say whose it is.
    """
    if not (placed := text_of(root.content).ids):
        return []
    before = snapshot.previous(root)
    if before is None or before.content is None:
        return [each.sentence for each in placed if each.is_key]
    known = text_of(before.content).label_spellings
    return [each.sentence for each in placed if each.sentence.tokens not in known]


def _marks(node: Node, key: str, digests: Sequence[str], carried: Original, ids: Set[Run]) -> Marks:
    """Return the marks by which readers recognise what to withhold.

    `carried` has the poison's statements, which this revision may have edited. A value is withheld
    whole if it holds nothing but the poison, or if the poison cannot be found in it.
    """
    text, spellings = text_of(node.content), carried.text.spellings
    own = [each for each in text.sentences if each.tokens in spellings]
    if gone := [each for each in carried.text.sentences if each.tokens not in text.spellings]:
        edited = Original(Text(map(PlacedSentence, gone)))
        own += (each for each in text.sentences if any(edited.runs_in(each)))
    own += (each for each in ids_in(text) if each.tokens in ids)
    is_whole = not own or text.prose.spellings <= {each.tokens for each in own}
    return Marks(
        hint_of(key),
        frozenset(mark_of(node.record, each) for each in digests if each and is_whole),
        frozenset(statement_mark(node.record, each) for each in own),
    )
