"""Who replaced a value."""

from collections.abc import Sequence

from whowrote.ledger import lookups
from whowrote.queries import results
from whowrote.queries.nodes import Node
from whowrote.queries.snapshot import Snapshot


def replacements(snapshot: Snapshot, nodes: Sequence[Node]) -> dict[str, results.Replacement]:
    """Return the write that came next after each of these revisions, where it is still known."""
    # A value that is older than the install came before every write, whenever it was first read.
    times = [(node.record, 0 if node.is_older else _written_at(node)) for node in nodes]
    following = lookups.successors(snapshot.session, times)
    snapshot.load(revision.trace for revision in following if revision)
    found = {}
    for node, revision in zip(nodes, following, strict=True):
        if revision and (by := snapshot.node(revision.id, revision.trace)) and by.attempt:
            found[node.id] = results.Replacement(
                revision=by.id,
                operation=by.attempt.operation,
                turn=by.judged.author,
                user=by.judged.identity.user,
                time=results.moment(by.time),
                is_undo=by.is_remedy,
            )
    return found


def _written_at(node: Node) -> int:
    attempt = node.attempt
    return attempt.ended if attempt and attempt.state == "committed" else node.time
