"""Works out whether a value survived the deletions of its whole namespace or store."""

from collections.abc import Iterable, Iterator

from whowrote.evidence.ids import NAMESPACE_WIDTH, namespace_id, record_id
from whowrote.ledger.indexes.clearings import is_read_after, unnamed_deletions
from whowrote.ledger.indexes.namespaces import stores_of
from whowrote.queries.nodes import Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.completeness import Tristate
from whowrote.rules.history import StoredRevision
from whowrote.rules.order import NEVER, Interval, precedes


class Clearings:
    """The deletions of whole namespaces and stores that could affect some revisions.

    A store's deletion names no namespace, so the ledger files it under the empty one.
    """

    def __init__(self, snapshot: Snapshot, nodes: Iterable[Node]) -> None:
        self._snapshot = snapshot
        scopes = {scope for node in nodes for scope in _scopes(node) | _wildcards(node)}
        self._deletions: dict[str, list[StoredRevision]] = {}
        for deletion in unnamed_deletions(snapshot.session, [*scopes]) if scopes else ():
            self._deletions.setdefault(deletion.record, []).append(deletion)

    def applied_to(self, answer: Tristate, node: Node, time: int = NEVER - 1) -> Tristate:
        """Correct an `answer` about whether a value was held at `time` for these deletions."""
        if answer == "no":
            return answer
        for deletion, is_proved in self._after(node):
            if is_proved and deletion.ended <= time:
                return "no"
            if deletion.began <= time:
                answer = "unknown"
        return answer

    def end_of(self, node: Node) -> int | None:
        """Return when a deletion provably ended the value, if one did."""
        return min((d.ended for d, is_proved in self._after(node) if is_proved), default=None)

    def ending(self, node: Node) -> StoredRevision | None:
        """Return the deletion that provably ended the value, if one did."""
        return next((deletion for deletion, is_proved in self._after(node) if is_proved), None)

    def _after(self, node: Node) -> Iterator[tuple[StoredRevision, bool]]:
        """Yield the deletions that may have removed the value, and whether each surely did."""
        if not self._deletions or (node.attempt and node.attempt.operation == "delete"):
            return
        snapshot, skew = self._snapshot, self._snapshot.skew
        held = node.attempt or Interval("", node.time, node.time, "")
        lag = skew + int(snapshot.settings.export_delay * 1e9)
        for record in _wildcards(node):
            doubts = (each for each in self._deletions.get(record, ()) if each.ended == NEVER)
            yield from ((each, False) for each in doubts if each.began >= held.began)
        for scope in _scopes(node):
            for deletion in self._deletions.get(scope, ()):
                if precedes(deletion, held, skew):
                    continue
                known = snapshot.node(deletion.id, deletion.trace)  # None if it was pruned
                extent = known.attempt.clears if known and known.attempt else None
                if extent == "namespace" and scope != node.record[:NAMESPACE_WIDTH]:
                    continue
                is_proved = (
                    extent is not None
                    and deletion.ended != NEVER
                    and precedes(held, deletion, skew)
                    and not is_read_after(
                        snapshot.session, node.record, node.id, deletion.ended + lag
                    )
                )
                yield deletion, is_proved
                if is_proved:
                    break


def last_clearings(snapshot: Snapshot, namespaces: list[str]) -> dict[str, int]:
    """Return when each namespace, or its store, was last cleared. The time is 0 if it never was."""
    stores = stores_of(snapshot.session, namespaces)
    wide = {id: namespace_id(store, "") for id, store in stores.items()}
    deletions = unnamed_deletions(snapshot.session, [*{*namespaces, *wide.values()}])
    ends = {each.record: each.ended for each in deletions if each.ended != NEVER}
    return {id: max(ends.get(id, 0), ends.get(wide.get(id, id), 0)) for id in namespaces}


def _wildcards(node: Node) -> set[str]:
    """Return the records under which an adapter files a deletion whose records it cannot list."""
    return {record_id(node.store, namespace, "*") for namespace in (node.namespace, "")}


def _scopes(node: Node) -> set[str]:
    return {node.record[:NAMESPACE_WIDTH], namespace_id(node.store, "")}
