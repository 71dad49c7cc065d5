"""Finds the adopted records of a user or tenant that `adopt` could not attribute to them."""

from collections.abc import Iterator

from whowrote.evidence.ids import column
from whowrote.ledger.indexes.adoptions import adopted_in, namespaces_holding
from whowrote.queries.nodes import Node
from whowrote.queries.snapshot import Snapshot
from whowrote.remedy.adopt.owners import labels_of
from whowrote.remedy.erase.subjects import Subject


def adopted_under_their_name(snapshot: Snapshot, subject: Subject) -> Iterator[Node]:
    """Yield the adopted revisions whose namespace names the subject.

    Each of the subject's names must match the adopted identity or, if that lacks it, be a whole
    part of the namespace, as `ana` is of `users.ana`.
    """
    names = {part: name for part in ("user", "tenant") if (name := getattr(subject, part))}
    for name in names.values():
        for id, namespace in namespaces_holding(snapshot.session, column(name)):
            labels = labels_of(namespace)
            if name not in labels or _is_ambiguous(name, labels, set(names.values())):
                continue
            for revision, trace in adopted_in(snapshot.session, id):
                if (node := snapshot.node(revision, trace)) and _fits(node, names, labels):
                    yield node


def _is_ambiguous(name: str, labels: list[str], names: set[str]) -> bool:
    """Say whether a numeric name could be another part of the namespace, as in `memories.1.2`."""
    return name.isdigit() and any(label.isdigit() and label not in names for label in labels)


def _fits(node: Node, names: dict[str, str], labels: list[str]) -> bool:
    adopted = {part: getattr(node.judged.identity, part) for part in names}
    return all(
        adopted[part] == it or (not adopted[part] and it in labels) for part, it in names.items()
    )
