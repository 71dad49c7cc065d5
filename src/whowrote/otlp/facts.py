"""Looks up the facts that an item's attributes state, by the tables of `conventions`.

Spans of one kind have the same attribute names, so the tables are searched once for each set of
names. After that, a span costs one look-up for each fact that it really has.
"""

import re
from collections.abc import Iterable
from typing import Any

from whowrote.otlp import conventions
from whowrote.otlp.conventions import Role
from whowrote.otlp.messages import plain

Facts = dict[str, Any]
_Rows = list[dict[str, str]]

MAX_SHAPES = 512
MAX_SHAPE_CHARACTERS = 1 << 13
_ROW_NUMBER = re.compile(r"\.([0-9]{1,9})\.")


class _Plan:
    """Where some facts are, among one set of attribute names."""

    __slots__ = ("lists", "single")

    def __init__(self, names: Iterable[str], wanted: tuple[str, ...]) -> None:
        present = set(names)
        single = {
            fact: name
            for fact in wanted
            for name in reversed(conventions.FACTS[fact])
            if name in present
        }
        tables: dict[str, dict[int, dict[str, str]]] = {}
        for name in sorted(present):
            if number := _ROW_NUMBER.search(name):
                cell = conventions.CELLS.get(_ROW_NUMBER.sub(".N.", name, count=1))
                if cell is not None and cell[0] in wanted and cell[0] not in single:
                    tables.setdefault(cell[0], {}).setdefault(int(number[1]), {})[cell[1]] = name
        self.single = tuple(single.items())
        self.lists: list[tuple[str, _Rows]] = [
            (fact, [rows[number] for number in sorted(rows)]) for fact, rows in tables.items()
        ]

    def read(self, attributes: Any) -> Facts:
        facts = {}
        for fact, name in self.single:
            value = attributes[name]
            value = value.string_value or value.int_value or plain(value)
            if value is not None and value != conventions.REDACTED:
                facts[fact] = value
        for fact, rows in self.lists:
            cells = ({c: plain(attributes[name]) for c, name in row.items()} for row in rows)
            facts[fact] = [
                {column: value for column, value in row.items() if value != conventions.REDACTED}
                for row in cells
            ]
        return facts


class _Shape:
    """One set of attribute names."""

    __slots__ = ("plans", "role_tables")

    def __init__(self, names: tuple[str, ...]) -> None:
        self.role_tables = [item for item in conventions.ROLES.items() if item[0] in names]
        self.plans: dict[Role, _Plan] = {}


_shapes: dict[tuple[str, ...], _Shape] = {}


def facts_of(attributes: Any, role: Role = "other") -> tuple[Role, Facts]:
    """Return an item's role, unless it is given, and the facts that matter for that role."""
    names = tuple(attributes)
    if (shape := _shapes.get(names)) is None:
        shape = _Shape(names)
        if len(_shapes) >= MAX_SHAPES:
            _shapes.clear()
        if sum(map(len, names)) <= MAX_SHAPE_CHARACTERS:
            _shapes[names] = shape
    for name, roles in shape.role_tables:
        if role == "other":
            role = roles.get(attributes[name].string_value.lower(), "other")
    if (plan := shape.plans.get(role)) is None:
        plan = shape.plans[role] = _Plan(names, conventions.ON_ANY_SPAN + conventions.WANTED[role])
    return role, plan.read(attributes)


def resource_facts(attributes: Any) -> Facts:
    return _Plan(attributes, conventions.RESOURCE).read(attributes)
