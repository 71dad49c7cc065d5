"""The undos that have been applied, and still stand."""

from collections.abc import Iterable, Iterator

from whowrote.queries.nodes import Judged, Node
from whowrote.queries.plans import REMEDY_TURN, UNDO_CREDENTIAL, named_in
from whowrote.queries.snapshot import Snapshot


def undos_by_root(snapshot: Snapshot, undoing: Iterable[Node] = ()) -> dict[str, Judged]:
    """For each revision that an undo started from, return the latest such undo.

    `undoing` are the roots of one that is being planned.
    """
    found: dict[str, Judged] = {}
    named, withdrawn = {root.id for root in undoing}, set[str]()
    for undo in _newest_first(snapshot):
        written = {attempt.id for attempt in undo.turn.attempts if attempt.is_revision}
        if written and written <= named:  # it has been, or is being, taken back
            withdrawn.update(named_in(undo.turn, "undo"))
            continue
        for id in set(named_in(undo.turn, "undo")) - withdrawn:
            named.add(id)
            found.setdefault(id, undo)
    return found


def _newest_first(snapshot: Snapshot) -> Iterator[Judged]:
    sql = "SELECT trace, turn FROM turns WHERE credential = ? ORDER BY since DESC, turn, trace"
    turns = snapshot.judged(snapshot.session.run(sql, UNDO_CREDENTIAL[0]))
    return (judged for judged in turns if judged.turn.name == REMEDY_TURN)
