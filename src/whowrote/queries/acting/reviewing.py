"""Checks a review's decisions against the ledger as it is now."""

from collections.abc import Sequence

from whowrote.errors import StaleError, UsageError
from whowrote.queries.gc_pause import in_bulk
from whowrote.queries.history.current import current_now
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Node
from whowrote.queries.snapshot import Snapshot

_MOST_WALKED = 100_000


@in_bulk()
def suspects_named(
    snapshot: Snapshot, root: Node, include: Sequence[str], exclude: Sequence[str]
) -> tuple[list[Node], list[Node]]:
    """Return the revisions to include, and those to dismiss."""
    included = {node.id: node for node in map(snapshot.revision, include)}
    dismissed = {node.id: node for node in map(snapshot.revision, exclude)}
    if both := sorted(included.keys() & dismissed.keys()):
        raise UsageError(f"Revision {both[0]} cannot be both included and dismissed.")
    if root.id in included or root.id in dismissed:
        raise UsageError(f"Revision {root.id} is the poison itself, and not one of its suspects.")
    if dismissed:
        derived = Spread(Poisoning(snapshot, [root]), _MOST_WALKED).reached
        if proved := sorted(dismissed.keys() & derived.keys()):
            raise StaleError(
                f"Revision {proved[0]} is proved to be derived from {root.id}, so it cannot be "
                "dismissed. Nothing was recorded. `whowrote undo --exclude` can spare it."
            )
    return [*included.values()], [*dismissed.values()]


def require_live(snapshot: Snapshot, nodes: Sequence[Node]) -> None:
    """Raise `StaleError` if any of these values has been replaced since the person saw it."""
    current = current_now(snapshot, nodes)
    if gone := [node.id for node in nodes if current[node.id] == "no"]:
        others = f", and so have {len(gone) - 1:,} more" if gone[1:] else ""
        raise StaleError(
            f"Revision {gone[0]} has been replaced or deleted since it was listed{others}. "
            "Nothing was recorded. List the suspects again, and decide on what stands now."
        )
