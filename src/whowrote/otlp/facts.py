"""Looks up the facts that an item's attributes state, by the tables of `conventions`.

Spans of one kind have the same attribute names, so the tables are searched once for each set of
names. After that, a span costs one look-up for each fact that it really has.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from whowrote.otlp import conventions
from whowrote.otlp.conventions import REDACTED, Role
from whowrote.otlp.messages import plain

Facts = dict[str, Any]

MAX_SHAPES = 512
MAX_SHAPE_CHARACTERS = 1 << 14
_ROW_NUMBER = re.compile(r"\.([0-9]{1,9})\.")


class FlattenedList(list[dict[str, Any]]):
    """A list that was sent as one attribute per cell. Dropped attributes can cut it short."""


class _FactLocations:
    """Where some facts are, among one set of attribute names."""

    __slots__ = ("single", "tables")

    def __init__(
        self, names: Iterable[str], wanted: tuple[str, ...], supersedes: Mapping[str, str] = {}
    ) -> None:
        present = set(names)
        single = {
            fact: name
            for fact in wanted
            for name in reversed(conventions.FACTS[fact])
            if name in present
        }
        cells = sorted(filter(None, map(_cell, present)))
        tables: dict[str, list[list[_TableCell]]] = {}
        for (fact, _), row in groupby(cells, attrgetter("fact", "row")):
            if fact in wanted and fact not in single:
                tables.setdefault(fact, []).append(list(row))
        for fact, superseded in supersedes.items():
            if fact in single or fact in tables:
                single.pop(superseded, None)
        self.single, self.tables = tuple(single.items()), tuple(tables.items())

    def read(self, attributes: Any) -> Facts:
        facts = {}
        for fact, name in self.single:
            value = attributes[name]
            value = value.string_value or value.int_value or plain(value)
            if value is not None and value != REDACTED:
                facts[fact] = value
        for fact, rows in self.tables:
            facts[fact] = FlattenedList([_read_row(row, attributes) for row in rows])
        return facts


class _TableCell(NamedTuple):
    fact: str
    row: int
    inner: str  # the list inside the row that it belongs to, if any
    item: int  # its place in that list
    column: str
    attribute: str


@lru_cache(maxsize=1 << 12)
def _short_cell(attribute: str) -> _TableCell | None:
    numbers = [*map(int, _ROW_NUMBER.findall(attribute)), 0, 0]
    pattern = _ROW_NUMBER.sub(".M.", _ROW_NUMBER.sub(".N.", attribute, count=1), count=1)
    if pattern == attribute or pattern not in conventions.CELLS:
        return None
    fact, path = conventions.CELLS[pattern]
    inner, _, column = path.rpartition(".")
    return _TableCell(fact, numbers[0], inner, numbers[1], column, attribute)


def _cell(attribute: str) -> _TableCell | None:
    """Parse an attribute's name as a table cell.

    Long names are not cells, and stay out of the cache.
    """
    return _short_cell(attribute) if len(attribute) < 128 else None


def _read_row(cells: list[_TableCell], attributes: Any) -> dict[str, Any]:
    row: dict[str, Any] = {}
    items: dict[tuple[str, int], dict[str, Any]] = {}
    for _, _, inner, item, column, attribute in cells:
        value = attributes[attribute]
        if (value := value.string_value or plain(value)) == REDACTED:
            continue
        if inner and (inner, item) not in items:
            row.setdefault(inner, []).append(items.setdefault((inner, item), {}))
        (items[inner, item] if inner else row)[column] = value
    return row


class _AttributeNames:
    """What a span's attribute names say of its role and facts, worked out once for each set."""

    __slots__ = ("marked", "plans", "role_tables")

    def __init__(self, names: tuple[str, ...]) -> None:
        self.role_tables = [item for item in conventions.ROLES.items() if item[0] in names]
        marked = (role for name, role in conventions.MARKERS.items() if name in names)
        self.marked: Role = next(marked, "other")
        self.plans: dict[Role, _FactLocations] = {}


_shapes: dict[tuple[str, ...], _AttributeNames] = {}


def facts_of(attributes: Any, role: Role = "other") -> tuple[Role, Facts]:
    """Return an item's role, and the facts that matter for that role.

    The role is worked out from the attributes, unless the caller gives one.
    """
    names = tuple(attributes)
    if (shape := _shapes.get(names)) is None:
        shape = _AttributeNames(names)
        if len(_shapes) >= MAX_SHAPES:
            _shapes.clear()
        if sum(map(len, names)) <= MAX_SHAPE_CHARACTERS:
            _shapes[names] = shape
    for name, roles in shape.role_tables:
        if role == "other":
            role = roles.get(attributes[name].string_value.lower(), "other")
    if role == "other":
        role = shape.marked
    if (plan := shape.plans.get(role)) is None:
        wanted = conventions.ON_ANY_SPAN + conventions.WANTED[role]
        plan = shape.plans[role] = _FactLocations(
            names, wanted, conventions.SUPERSEDES.get(role, {})
        )
    return role, plan.read(attributes)


def resource_facts(attributes: Any) -> Facts:
    return _FactLocations(attributes, conventions.RESOURCE).read(attributes)
