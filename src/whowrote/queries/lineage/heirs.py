"""Finds the statements of an erased revision that remain in later values of its record.

Erasing one contributor also erases each later revision that held their lines. The edit that removed
those lines (the heir) records who wrote the rest, so that they can still be undone or erased.
"""

from collections.abc import Iterable, Iterator

from whowrote.queries.history.timelines import Timelines
from whowrote.queries.nodes import Node
from whowrote.rules.statements import Text


def heirs_of(timelines: Timelines, roots: Iterable[Node]) -> Iterator[tuple[Node, Text, set[str]]]:
    """Yield each edit that kept statements of erased roots, the statements, and the roots' ids."""
    erased: dict[str, set[str]] = {}
    for root in roots:
        if root.content and root.content.absent == "erased":
            erased.setdefault(root.record, set()).add(root.id)
    for record, ids in erased.items():
        for entry in timelines[record].entries:
            node = timelines.node(entry) if entry.digest else None
            if node and (own := [pair for pair in node.remembered_authors if pair[1] in ids]):
                found = {author for _, author in own}
                yield node, Text(statement for statement, _ in own), found
                ids -= found
