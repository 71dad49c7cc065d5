"""Finds revisions by the name of a record, a session or a finding."""

import re
from itertools import combinations

from whowrote.evidence.ids import derive, record_id
from whowrote.ledger.indexes import lookups
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.nodes import ORDER, Judged, Node
from whowrote.queries.snapshot import Snapshot, require_unique
from whowrote.rules.facts import label

#: A query shorter than this may be text, such as an account number, so text is tried first.
SURELY_AN_ID = 12
_MOST_PARTS = 20  # text with more slashes than this is not tried as a path
_IS_FINDING = re.compile(r"[0-9a-f]{8,32}").fullmatch


def records_at(snapshot: Snapshot, path: str) -> set[str]:
    """Return the records whose path, as whowrote prints it, is `store/namespace/key`."""
    if not 1 < len(parts := path.split("/")) <= _MOST_PARTS:
        return set()
    # Each of the three names may hold slashes, and a namespace may be empty.
    cuts = [
        *combinations(range(1, len(parts)), 2),
        *((cut, cut) for cut in range(1, len(parts))),
    ]
    possible = [
        record_id("/".join(parts[:first]), "/".join(parts[first:last]), "/".join(parts[last:]))
        for first, last in cuts
    ]
    return lookups.known_records(snapshot.session, possible)


def records_named(snapshot: Snapshot, name: str, store: str | None) -> set[str]:
    """Return the records with that whole path, or else that key, or else that `namespace/key`."""
    session = snapshot.session
    if found := records_at(snapshot, name):
        return found
    key = derive(name)
    everywhere = [
        id + key
        for id, its_store, _ in lookups.namespaces_named(session, None)
        if store in (None, its_store)
    ]
    return lookups.known_records(session, everywhere) or records_in_any_store(snapshot, name)


def records_in_any_store(snapshot: Snapshot, path: str) -> set[str]:
    """Return the records whose path, without its store, is `namespace/key`."""
    if not 1 < len(parts := path.split("/")) <= _MOST_PARTS:
        return set()
    keys = {"/".join(parts[:cut]): "/".join(parts[cut:]) for cut in range(1, len(parts))}
    found = lookups.namespaces_named(snapshot.session, [*keys])
    possible = [id + derive(keys[name]) for id, _, name in found if name in keys]
    return lookups.known_records(snapshot.session, possible)


def revisions_of(snapshot: Snapshot, records: set[str], limit: int | None) -> list[Node]:
    """Return the first `limit` revisions of each record, oldest first."""
    timelines = Timelines(snapshot)
    timelines.load(records)
    entries = [entry for record in records for entry in timelines[record].entries[:limit]]
    snapshot.load(entry.trace for entry in entries if entry.trace)
    return sorted(filter(None, map(timelines.node, entries)), key=ORDER)


def turns_of_session(snapshot: Snapshot, name: str, limit: int) -> list[Judged]:
    return snapshot.judged(lookups.turns_of_session(snapshot.session, name, limit))


def subject_of_finding(snapshot: Snapshot, prefix: str) -> tuple[list[Judged], list[Node]]:
    """Return a finding's turn, and the values in that turn which the finding is about."""
    prefix = prefix.lower()
    found = lookups.findings_starting(snapshot.session, prefix) if _IS_FINDING(prefix) else []
    require_unique(prefix, [id for id, *_ in found])
    if not found:
        return [], []
    _, trace, turn, subject = found[0]
    turns = [judged for judged in snapshot.turns(trace) if judged.turn.id in (turn, "")]
    touched = [
        snapshot.node(id)
        for judged in turns
        for id in (*(attempt.id for attempt in judged.turn.attempts), *judged.reads_of)
    ]
    nodes = [
        node
        for node in touched
        if node and subject in ("", label(node.store, node.namespace, node.key))
        if subject or node.judged in turns
    ]
    return turns, sorted(nodes, key=ORDER)
