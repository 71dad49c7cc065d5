"""Whether a revision is still what its record holds and, if it is not, what replaced it."""

from collections.abc import Sequence

from whowrote.evidence.encoding import MAX_TIME
from whowrote.ledger.indexes import lookups
from whowrote.ledger.indexes.histories import tails
from whowrote.ledger.indexes.reads import last_unverified
from whowrote.queries import results
from whowrote.queries.history.before_install import OlderValues
from whowrote.queries.history.bulk_deletions import Clearings
from whowrote.queries.history.selection import is_written_by
from whowrote.queries.nodes import Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.completeness import Tristate
from whowrote.rules.history import History

_FOR_EVER = 2 * MAX_TIME


def current_then(node: Node, history: History, time: int, older: OlderValues) -> Tristate:
    """Say whether a revision was current at a time, going only by the recorded writes."""
    live = history.current_at(time)
    if node.attempt is None:
        if is_written_by(history, time):
            return "no"
        seen = [each for each in older.of(node.record) if each.time <= time]
        return "yes" if len(seen) == 1 and not live else "unknown"
    if all(revision.id != node.id for revision in live):
        return "no"
    return "yes" if len(live) == 1 and live[0].ended <= time else "unknown"


def current_now(snapshot: Snapshot, nodes: Sequence[Node]) -> dict[str, Tristate]:
    """Say, for each revision, whether its record still holds it.

    The answer is "unknown" if the value may have expired, or if the last read shows a change that
    nobody recorded.
    """
    session, skew, older = snapshot.session, snapshot.skew, OlderValues(snapshot)
    records = [*{node.record for node in nodes}]
    found = zip(tails(session, records, skew), last_unverified(session, records), strict=True)
    known = dict(zip(records, found, strict=True))
    answers: dict[str, Tristate] = {}
    clearings = Clearings(snapshot, nodes)
    for node in nodes:
        tail, last_read = known[node.record]
        answer = current_then(node, tail, _FOR_EVER, older)
        if node.attempt is None:
            first = 0 if node.is_older else node.time
            seen = next((until for id, until in last_read if id == node.id), first)
            is_doubtful = answer == "no" and all(write.ended < seen for write in tail.revisions)
            has_changed = not node.is_older or any(id != node.id for id, _ in last_read)
            is_doubtful = is_doubtful or (answer == "yes" and has_changed)
        else:
            ended = node.attempt.ended
            later = (id for id, until in last_read if until > ended)
            is_doubtful = answer == "yes" and (
                node.key is None
                or node.expires
                or node.is_held
                or any(id not in snapshot.history(node.record).by_beginning[1] for id in later)
            )
        answers[node.id] = clearings.applied_to("unknown" if is_doubtful else answer, node)
    return answers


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
