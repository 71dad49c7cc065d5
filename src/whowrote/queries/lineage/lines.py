"""`blame --lines`: each statement of one record beside the revision that introduced it."""

import math

from whowrote.errors import NotFoundError, UsageError
from whowrote.queries import results
from whowrote.queries.filters import Filter
from whowrote.queries.history.current import current_now
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.lineage import naming
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.authors import Authors
from whowrote.queries.lineage.revisions import describe_value
from whowrote.queries.lineage.trust import Trusts
from whowrote.queries.nodes import Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.facts import label
from whowrote.rules.history import DELETED


def with_authors(snapshot: Snapshot, record: str, where: Filter) -> results.Revision:
    """Return a record's last value that fits the filter, with each statement's author.

    `record` is a key, a path or a revision's id.
    """
    authors = Authors(ancestry := Ancestry(snapshot), math.inf)
    node = _choose(snapshot, authors.timelines, record, where)
    revision = describe_value(node)
    (revision.trust,) = Trusts(ancestry).of_many([node], weigh_all=True)
    revision.current = current_now(snapshot, [node])[node.id]
    revision.statements = authors.describe(node, with_labels=True)
    return revision


def _choose(snapshot: Snapshot, timelines: Timelines, name: str, where: Filter) -> Node:
    is_id = bool(snapshot.find_revisions(name))
    is_surely_id = is_id and len(name) >= naming.SURELY_AN_ID
    records = set() if is_surely_id else naming.records_named(snapshot, name, where.store)
    if is_id and not records:
        return snapshot.revision(name)
    timelines.load(records)
    nodes = [node for record in records if (node := _last_value(timelines, record, where))]
    if not nodes:
        raise NotFoundError(
            f"No record {'that fits those filters ' * bool(records)}is called {name[:80]!r}. Give "
            "its key, or its path as `whowrote log` prints it." + snapshot.if_pruned
        )
    if len(nodes) > 1:
        paths = sorted(label(node.store, node.namespace, node.key) for node in nodes)
        more = f", and {len(paths) - 5:,} more" * (len(paths) > 5)
        raise UsageError(
            f"{len(paths):,} records are called {name[:80]!r}: {', '.join(paths[:5])}{more}. "
            "Give one's whole path."
        )
    return nodes[0]


def _last_value(timelines: Timelines, record: str, where: Filter) -> Node | None:
    """Return a record's last value that fits the filter, even if it has since been deleted."""
    for entry in reversed(timelines[record].entries):
        if entry.digest != DELETED and entry.time <= where.period[1]:
            node = timelines.node(entry)
            if node and node.is_admitted_by(where):
                return node
    return None
