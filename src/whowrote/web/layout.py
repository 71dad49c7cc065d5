"""Places a graph's cards in columns, left to right, and routes the lines between them."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

WIDTH, GAP, SPACING, MARGIN = 224, 122, 16, 20
_HEIGHTS = {"fold": 58, "waypoint": 0}
_HEIGHT = 114
_BEND, _ARROW = 38, 12
_HEADROOM = 330  # above the focus. A taller column grows downwards, so the focus stays in sight


@dataclass(eq=False)
class Card:
    id: str
    kind: str
    item: object
    href: str
    column: int = 0  # the focus is in column 0
    x: int = 0
    middle: float = 0.0
    width: int = WIDTH

    @property
    def height(self) -> int:
        return _HEIGHTS.get(self.kind, _HEIGHT)

    @property
    def y(self) -> int:
        return round(self.middle - self.height / 2)


class Line(NamedTuple):
    start: str
    end: str
    grade: str
    verb: str


class Path(NamedTuple):
    line: Line
    shape: str
    label: tuple[int, int]


class Drawing(NamedTuple):
    cards: list[Card]
    paths: list[Path]
    width: int
    height: int
    columns: int


def lay_out(cards: list[Card], lines: list[Line]) -> Drawing:
    by_id = {card.id: card for card in cards}
    _push_outwards(by_id, lines)
    routes = [_route(by_id[line.start], by_id[line.end]) for line in lines]
    everything = [*cards, *(card for route in routes for card in route[1:-1])]
    _place(everything, routes)
    first, last = min(card.column for card in cards), max(card.column for card in cards)
    top = min(card.y for card in everything)
    for card in everything:
        card.x = MARGIN + (card.column - first) * (WIDTH + GAP)
        card.middle = round(card.middle + MARGIN - top)
    return Drawing(
        sorted(cards, key=lambda card: (card.column, card.middle)),
        [_path(line, route) for line, route in zip(lines, routes, strict=True)],
        width=2 * MARGIN + (last - first) * (WIDTH + GAP) + WIDTH,
        height=MARGIN + max(card.y + card.height for card in everything),
        columns=last - first + 1,
    )


def _push_outwards(cards: dict[str, Card], lines: list[Line]) -> None:
    """Move cards away from the focus until every line runs from left to right."""
    for _ in cards:  # enough passes for a graph with no cycle, and a limit for one with a cycle
        is_settled = True
        for start, end in ((cards[line.start], cards[line.end]) for line in lines):
            if start.column >= end.column:
                is_settled = False
                if end.column > 0:
                    end.column = start.column + 1
                else:
                    start.column = end.column - 1
        if is_settled:
            return


def _route(start: Card, end: Card) -> list[Card]:
    """Return the cards that a line passes through, from its start to its end.

    A line takes a place in each column that it skips, so that it never runs behind a card.
    """
    between = range(start.column + 1, end.column)
    return [start, *(Card("", "waypoint", None, "", column) for column in between), end]


def _place(cards: list[Card], routes: list[list[Card]]) -> None:
    """From the focus outwards, put each card level with the inner cards that it is joined to."""
    anchors: dict[Card, list[Card]] = {}
    for pair in (pair for route in routes for pair in pairwise(route)):
        inner, outer = sorted(pair, key=lambda card: abs(card.column))
        anchors.setdefault(outer, []).append(inner)
    for column in sorted({card.column for card in cards}, key=abs):
        own = [card for card in cards if card.column == column]
        for card in own:
            card.middle = fmean([anchor.middle for anchor in anchors.get(card, [card])])
        _spread(sorted(own, key=lambda card: (card.kind == "fold", card.middle)))


def _spread(cards: list[Card]) -> None:
    """Move overlapping cards apart as little as possible, by pooling neighbours that collide."""
    offsets, total = [], 0.0
    for card in cards:
        offsets.append(total + card.height / 2)
        total += card.height + SPACING
    pools: list[list[float]] = []
    for card, offset in zip(cards, offsets, strict=True):
        pools.append([card.middle - offset])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    shifts = (shift for pool in pools for shift in [max(fmean(pool), -_HEADROOM)] * len(pool))
    for card, offset, shift in zip(cards, offsets, shifts, strict=True):
        card.middle = offset + shift


def _path(line: Line, route: list[Card]) -> Path:
    """Return a line's SVG path. It bends near the focus, and is labelled beside its outer card."""
    is_outward = route[-1].column > 0
    shape = f"M{route[0].x + WIDTH},{route[0].middle}"
    for left, right in pairwise(route):
        start = left.x + WIDTH if is_outward else right.x - _BEND - _ARROW
        control = start + _BEND // 2
        shape += f" H{start} C{control},{left.middle} {control},{right.middle}"
        shape += f" {start + _BEND},{right.middle}"
    shape += f" H{route[-1].x - 2}"
    room = (GAP - _BEND - _ARROW) // 2
    if is_outward:
        return Path(line, shape, (route[-1].x - _ARROW - room, round(route[-1].middle)))
    return Path(line, shape, (route[0].x + WIDTH + room, round(route[0].middle)))
