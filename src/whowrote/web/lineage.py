"""Chooses what a revision's lineage graph shows, and folds the rest."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from whowrote.queries.results import Answer, Impact, Revision, Source
from whowrote.web import links
from whowrote.web.layout import Card, Drawing, Line, lay_out

_KINDS = ("ancestor", "derived", "source", "answer", "removed", "exposed", "fold")
_VERBS = {
    "declared": "derived",
    "compaction": "merged",
    "text": "copied",
    "restore": "restored",
    "read": "exposed",
}


class Reach(NamedTuple):
    walk: int  # revisions that the query follows
    rows: int  # cards in a column
    depth: int  # columns on each side


#: Each press of a fold goes one further.
REACHES = (Reach(20, 4, 2), Reach(300, 12, 4), Reach(5000, 40, 8))

Step = tuple[Card, Line]


def draw(
    focus: Revision, ancestors: Iterable[Revision], impact: Impact | None, reach: Reach, unfold: str
) -> Drawing:
    """`unfold` is the address that a folded card leads to."""
    graph = _Graph(focus, ancestors, impact)
    for side in -1, 1:
        level = [graph.cards[focus.revision]]
        for depth in range(1, reach.depth + 2):
            level = graph.grow(level, side * depth, reach, unfold)
    return lay_out(list(graph.cards.values()), graph.lines)


class _Graph:
    def __init__(
        self, focus: Revision, ancestors: Iterable[Revision], impact: Impact | None
    ) -> None:
        self.cards = {focus.revision: _of_revision(focus, "focus")}
        self.lines: list[Line] = []
        self._ancestors = {each.revision: each for each in ancestors}
        self._after: dict[str, list[Step]] = {}
        for card, line in _consequences(impact) if impact else ():
            self._after.setdefault(line.start, []).append((card, line))

    def grow(self, level: list[Card], column: int, reach: Reach, unfold: str) -> list[Card]:
        """Fill the next column out. Past the depth, only a source or an answer still fits."""
        find = self._before if column < 0 else lambda card: self._after.get(card.id, [])
        steps = _by_importance([step for card in level for step in find(card)])
        added: list[Card] = []
        fold, folded, fold_lines = f"fold{column}", set(), {}
        for card, line in steps:
            is_leaf = card.kind in ("source", "answer")
            fits = card.item and len(added) < reach.rows and (abs(column) <= reach.depth or is_leaf)
            if card.id not in self.cards and fits:
                card.column = column
                self.cards[card.id] = card
                added.append(card)
            if card.id in self.cards:
                self.lines.append(line)
            else:
                folded.add(card.id)
                ends = (fold, line.end) if column < 0 else (line.start, fold)
                fold_lines[ends] = Line(*ends, "folded", "")
        if folded:
            self.cards[fold] = Card(fold, "fold", len(folded), unfold, column)
            self.lines += fold_lines.values()
        return added

    def _before(self, card: Card) -> Iterator[Step]:
        if not isinstance(revision := card.item, Revision):
            return
        for parent in revision.parents:
            known = self._ancestors.get(parent.revision)
            verb = _VERBS[parent.basis] if parent.proved else "perhaps"
            yield (
                _of_revision(known, "ancestor") if known else Card(parent.revision, "fold", 0, ""),
                Line(parent.revision, card.id, "derived" if parent.proved else "exposed", verb),
            )
        for source in reversed(revision.sources):
            before = _of_moment(source, "source")
            yield before, Line(before.id, card.id, "exposed", "before")


def _consequences(impact: Impact) -> Iterator[Step]:
    groups = {"derived": impact.derived, "removed": impact.removed, "exposed": impact.exposed}
    cards = {r.revision: _of_revision(r, kind) for kind, group in groups.items() for r in group}
    for edge in impact.edges:
        if card := cards.get(edge.child):
            grade = "exposed" if edge.basis == "read" else "derived"
            verb = "removed" if card.kind == "removed" else _VERBS[edge.basis]
            yield card, Line(edge.parent, edge.child, grade, verb)
    for reader in impact.readers:
        for answer in reader.answers:
            card = _of_moment(answer, "answer")
            verb = "read" if reader.correlation == "verified" else "perhaps"
            if reader.revision in (answer.in_prompt or ()):
                verb = "in prompt"
            yield card, Line(reader.revision, card.id, "exposed", verb)


def _by_importance(steps: list[Step]) -> list[Step]:
    """Derivation comes first. The other kinds take turns, so that none hides the rest."""
    seen: Counter[str] = Counter()

    def rank(step: Step) -> tuple[int, int]:
        kind = step[0].kind
        seen[kind] += 1
        return 0 if kind in ("ancestor", "derived") else seen[kind], _KINDS.index(kind)

    return sorted(steps, key=rank)


def _of_revision(revision: Revision, kind: str) -> Card:
    return Card(revision.revision, kind, revision, links.revision(revision.revision))


def _of_moment(item: Source | Answer, kind: str) -> Card:
    id = f"{kind} {item.turn} {item.time} {item.name}"
    return Card(id, kind, item, links.turn(item.turn) if item.turn else "#")
