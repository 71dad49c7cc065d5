"""Chooses what a revision's lineage graph shows, and folds the rest."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from whowrote.queries.answers import replies_among
from whowrote.queries.results import Answer, Blame, Impact, Reader, Revision, Source
from whowrote.web.layout import Card, Drawing, Line, lay_out
from whowrote.web.links import Links

#: The kinds of card, the most telling first.
_KINDS = ("ancestor", "derived", "likely", "source", "answer", "removed", "exposed", "cleared")
_LEAVES = "source", "answer"
_OF_SUSPICION = {"likely": "likely", "cleared": "cleared"}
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


#: Each click on a fold moves to the next of these.
REACHES = (Reach(20, 4, 2), Reach(300, 12, 4), Reach(5000, 20, 8))

Step = tuple[Card, Line]


@dataclass
class Fold:
    """The number of hidden cards of each kind that lie behind one card, at any distance."""

    kinds: Counter[str]
    is_open_ended: bool = False  # the walk stopped early, so there may be more

    def by_importance(self) -> list[tuple[str, int]]:
        return [(kind, self.kinds[kind]) for kind in _KINDS if self.kinds[kind]]


def draw(
    blamed: Blame, impact: Impact | None, reach: Reach, links: Links, unfold: str | None
) -> Drawing:
    """Draw a revision's lineage. A fold links to `unfold`, or else to a page with what it hides."""
    graph = _Graph(blamed, impact, links)
    for side in -1, 1:
        level = [graph.focus]
        for depth in range(1, reach.depth + 2):
            level = graph.grow(level, side * depth, reach)
    graph.finish_folds(reach, unfold)
    return lay_out(list(graph.cards.values()), graph.lines)


class _Graph:
    def __init__(self, blamed: Blame, impact: Impact | None, links: Links) -> None:
        self._links, self.focus = links, _of_revision(blamed.matches[0], "focus", links)
        self._list_of_spread = (
            links.url(f"/incidents/{self.focus.id}", reach=len(REACHES)) + "#spread"
        )
        self.cards = {self.focus.id: self.focus}
        self.lines: list[Line] = []
        self._ancestors = {each.revision: each for each in blamed.ancestors}
        self._unlisted = blamed.more_ancestors
        self._is_truncated = bool(impact and any(gap.kind == "truncated" for gap in impact.gaps))
        self._hidden: dict[int, list[Step]] = {}  # by column
        self._after: dict[str, list[Step]] = {}
        for card, line in _consequences(impact, links) if impact else ():
            self._after.setdefault(line.start, []).append((card, line))

    def _beyond(self, card: Card, column: int) -> Iterator[Step]:
        return self._before(card) if column < 0 else iter(self._after.get(card.id, ()))

    def grow(self, level: list[Card], column: int, reach: Reach) -> list[Card]:
        """Fill the next column outwards.

        Beyond `reach.depth`, only a source or an answer is added.
        """
        added: list[Card] = []
        for card, line in _by_importance([s for each in level for s in self._beyond(each, column)]):
            is_leaf = card.kind in _LEAVES
            has_room = len(added) < reach.rows and (abs(column) <= reach.depth or is_leaf)
            is_first_leaf = is_leaf and all(each.kind not in _LEAVES for each in added)
            if card.id not in self.cards and card.item and (has_room or is_first_leaf):
                card.column = column
                self.cards[card.id] = card
                added.append(card)
            if card.id in self.cards:
                self.lines.append(line)
            else:
                self._hidden.setdefault(column, []).append((card, line))
        return added

    def finish_folds(self, reach: Reach, unfold: str | None) -> None:
        """Add a summary card (a fold) for each column's hidden cards, counting each card once."""
        counted = set(self.cards)
        for column, steps in self._hidden.items():
            self.lines += (line for card, line in steps if card.id in self.cards)
            if not (behind := self._all_behind([card for card, _ in steps], column, counted)):
                continue
            id, fold = f"fold{column}", Fold(Counter(c.kind for c in behind if c.item))
            fold.is_open_ended = column > 0 and self._is_truncated
            if any(card.item is None for card in behind):
                fold.kinds["ancestor"] += self._unlisted
                self._unlisted = 0
            is_wide = 0 < column <= reach.depth
            onward = self._list_of_spread if is_wide else behind[0].href
            self.cards[id] = Card(
                id, "fold", fold, f"{unfold}#lineage" if unfold else onward, column
            )
            lines = (line for card, line in steps if card.id not in self.cards)
            ends = {(id, line.end) if column < 0 else (line.start, id) for line in lines}
            self.lines += (Line(*pair, "folded", "") for pair in sorted(ends))
            self._bring_out_an_answer(self.cards[id], fold, behind)

    def _all_behind(self, first: list[Card], column: int, counted: set[str]) -> list[Card]:
        found, waiting = [], deque(first)
        while waiting:
            if (card := waiting.popleft()).id not in counted:
                counted.add(card.id)
                found.append(card)
                waiting += (c for c, _ in self._beyond(card, column) if c.kind != "source")
        return found

    def _bring_out_an_answer(self, card: Card, fold: Fold, behind: list[Card]) -> None:
        """Show one of the answers that a fold hides, if the graph shows no answer yet.

        An answer is what a user was told, so it is the most important kind of card.
        """
        answer = next((each for each in behind if each.kind == "answer"), None)
        if answer and all(each.kind != "answer" for each in self.cards.values()):
            answer.column, fold.kinds["answer"] = card.column + 1, fold.kinds["answer"] - 1
            self.cards[answer.id] = answer
            self.lines.append(Line(card.id, answer.id, "folded", ""))

    def _before(self, card: Card) -> Iterator[Step]:
        if not isinstance(revision := card.item, Revision):
            return
        for parent in revision.parents:
            item = self._ancestors.get(parent.revision)  # None if it is too far back to be listed
            verb = _VERBS[parent.basis] if parent.proved else "perhaps"
            yield (
                Card(parent.revision, "ancestor", item, self._links.revision(parent.revision)),
                Line(parent.revision, card.id, "derived" if parent.proved else "exposed", verb),
            )
        for source in reversed(revision.sources):
            before = _of_moment(source, "source", self._links)
            yield before, Line(before.id, card.id, "exposed", "before")


def _consequences(impact: Impact, links: Links) -> Iterator[Step]:
    kinds = [
        *((each, "derived") for each in impact.derived),
        *((each, "removed") for each in impact.removed),
        *((each, _OF_SUSPICION.get(each.suspicion or "", "exposed")) for each in impact.exposed),
    ]
    cards = {revision.revision: _of_revision(revision, kind, links) for revision, kind in kinds}
    for edge in impact.edges:
        if card := cards.get(edge.child):
            grade, verb = "exposed" if edge.basis == "read" else "derived", _VERBS[edge.basis]
            if card.kind == "likely":
                grade = verb = "likely"
            yield (
                card,
                Line(edge.parent, edge.child, grade, "removed" if card.kind == "removed" else verb),
            )
    for reader in sorted(impact.readers, key=_is_in_no_prompt):
        for answer in replies_among(reader.answers):
            card = _of_moment(answer, "answer", links)
            verb = "read" if reader.correlation == "verified" else "perhaps"
            if reader.revision in (answer.in_prompt or ()):
                verb = "in prompt"
            yield card, Line(reader.revision, card.id, "exposed", verb)


def _is_in_no_prompt(reader: Reader) -> bool:
    return all(reader.revision not in (answer.in_prompt or ()) for answer in reader.answers)


def _by_importance(steps: list[Step]) -> list[Step]:
    """Sort steps so that the kinds alternate and none hides the rest. Cleared ones come last."""
    seen: Counter[str] = Counter()

    def rank(step: Step) -> tuple[bool, int, int]:
        kind = step[0].kind
        seen[kind] += 1
        turn = seen[kind] // 2 if kind in ("ancestor", "derived") else seen[kind]
        return kind == "cleared", turn, _KINDS.index(kind)

    return sorted(steps, key=rank)


def _of_revision(revision: Revision, kind: str, links: Links) -> Card:
    return Card(revision.revision, kind, revision, links.revision(revision.revision))


def _of_moment(item: Source | Answer, kind: str, links: Links) -> Card:
    id = f"{kind} {item.turn} {item.time} {item.name}"
    return Card(id, kind, item, links.turn(item.turn) if item.turn else "#")
