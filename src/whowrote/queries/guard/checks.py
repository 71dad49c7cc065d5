"""The findings that need another turn's identity or text. Ranking makes them, not judging."""

from collections.abc import Iterator

from whowrote.evidence.ids import record_id
from whowrote.queries.lineage.relapses import Relapse
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules import facts
from whowrote.rules.authorship import changes, data_of, wording_of
from whowrote.rules.causes import cause
from whowrote.rules.correlation import is_verified
from whowrote.rules.facts import label
from whowrote.rules.findings import Violation, Wait
from whowrote.rules.history import DELETED, StoredRevision
from whowrote.rules.order import NEVER, precedes
from whowrote.rules.ownership import names_user, owns
from whowrote.rules.statements import text_of


def _personal_user(snapshot: Snapshot, judged: Judged) -> str | None:
    """Return a turn's user, unless that is a service user."""
    user = judged.identity.user
    return None if judged.turn.is_service or user in snapshot.policy.service_users else user


def cross_user_reads(snapshot: Snapshot, judged: Judged) -> Iterator[Violation]:
    if not (reader := _personal_user(snapshot, judged)):
        return
    for read, join in zip(judged.turn.reads, judged.joins, strict=True):
        namespace, key = read.seen.namespace, read.seen.key
        if not namespace and "user" not in (key or ""):
            continue
        if read.shared or names_user(namespace or key or "", reader):
            continue
        # Which write it was need not be known, so long as it was one of these.
        if is_verified(join.reason) or join.reason == "several-writes":
            nodes = (snapshot.node(id, trace) for id, trace in join.candidates)
            writers = (node and _personal_user(snapshot, node.judged) for node in nodes)
            if all(writer and owns(writer, namespace, key) for writer in writers):
                subject = label(read.store, namespace, key)
                causes = [cause("other-user")]
                yield Violation("cross-user-read", causes, read.ended, subject, Wait.WATERMARKS)


def lost_update(snapshot: Snapshot, node: Node) -> Violation | None:
    """Return a finding if a write dropped a statement that another turn added after its read."""
    attempt = node.attempt
    if attempt is None or attempt.state != "committed" or not _has_text(node):
        return None
    previous = snapshot.neighbour(attempt, -1)
    if previous is None or not precedes(previous, attempt, snapshot.skew):
        return None
    is_known, base = _last_known(snapshot, node.judged, attempt)
    if not is_known or (base is not None and base.id == previous.id):
        return None
    other = snapshot.node(previous.id, previous.trace)
    if other is None or not _has_text(other) or other.judged.turn.id == node.judged.turn.id:
        return None
    if base is not None and not _has_text(base):
        return None
    if not _came_unseen(snapshot, node.judged, base, previous, attempt):
        return None
    if not _is_written_back(node, attempt, base):
        return None
    _, added = changes(data_of(base.content if base else None), data_of(other.content))
    kept = (text_of(each.content).sentences for each in (node, base) if each is not None)
    present = {wording_of(sentence) for sentences in kept for sentence in sentences}
    if all(each.is_label or wording_of(each.sentence) in present for each in added):
        return None
    finding = update_lost_by(node)
    finding.leads.append(cause("last-held-by", other.id))
    return finding


def _is_written_back(node: Node, attempt: facts.AttemptFact, base: Node | None) -> bool:
    """Say whether a write builds on its turn's read: it is in that branch, or keeps some of it.

    A job that replaces a value which its turn once looked at has lost no update.
    """
    turn = node.judged.turn
    branches = {read.branch for read in turn.reads if read.record == attempt.record}
    branches.update(miss.branch for miss in _misses_before(turn, attempt))
    if attempt.branch in branches:
        return True
    if base is None or (base.attempt and base.judged is node.judged):
        return False  # a retry keeps the text of its first attempt, which was never read
    return not text_of(base.content).spellings.isdisjoint(text_of(node.content).spellings)


def _misses_before(turn: facts.TurnFacts, attempt: facts.AttemptFact) -> list[facts.Miss]:
    """Return the turn's earlier lookups of the attempt's record that found nothing."""
    place = attempt.store, attempt.namespace, attempt.key
    return [
        miss
        for miss in turn.misses
        if (miss.store, miss.namespace, miss.key) == place and miss.ended < attempt.time
    ]


def _came_unseen(
    snapshot: Snapshot,
    judged: Judged,
    base: Node | None,
    other: StoredRevision,
    attempt: facts.AttemptFact,
) -> bool:
    """Say whether `other` surely came after `base`, unseen, and was what the attempt replaced."""
    turn = judged.turn
    if turn.dropped or any(branch.lost for branch in turn.branches.values()):
        return False  # what is missing may be a read
    is_vague = any(
        read.store == attempt.store and (read.seen.key is None or read.seen.since is not None)
        for read in turn.reads
        if read.seen.namespace in ("", attempt.namespace)
    )
    if is_vague or other.id in judged.reads_of:
        return False
    slack = 0 if other.host == attempt.host else snapshot.skew
    misses = _misses_before(turn, attempt) if base is None else []
    if any(other.ended <= miss.began + slack for miss in misses):
        return False  # it was gone before the turn looked, as when it expires
    if base and base.attempt and not precedes(base.attempt, other, snapshot.skew):
        return False
    return snapshot.held_before(attempt) == {other.id}


def update_lost_by(node: Node) -> Violation:
    """Return a lost-update finding.

    The finding waits for watermarks, because a write that has yet to arrive may be the one that
    dropped the text.
    """
    subject, causes = label(node.store, node.namespace, node.key), [cause("update-lost", node.id)]
    return Violation("lost-update", causes, node.time, subject, Wait.WATERMARKS)


def relapse(node: Node, found: Relapse | None) -> Violation | None:
    """Return a finding if an undone poison is proved to have been written again.

    A revision that only resembles the poison is a suspect, and gets no finding.
    """
    if found is None or not found.is_proved:
        return None
    subject, leads = label(node.store, node.namespace, node.key), [cause("undone-in", found.undo)]
    return Violation("relapse", [cause("written-again")], node.time, subject, leads=leads)


def cut_histories(snapshot: Snapshot, judged: Judged) -> Iterator[Violation]:
    """Yield a finding for each read of a chat history whose end was cut off.

    The end was cut off if a recorded write had certainly stored the row after the last one read.
    """
    for read, join in zip(judged.turn.reads, judged.joins, strict=True):
        if read.seen.next is None or join.reason != "digest":
            continue
        place = read.store, read.seen.namespace, read.seen.next
        history = snapshot.history(record_id(*place))
        rows = history.candidates(read)
        if not rows or history.predates_install(read):
            continue
        # A row from before the history's last one is left from an earlier life of the session.
        last = snapshot.node(*join.candidates[0])
        if last and all(
            r.digest != DELETED and last.time <= r.began <= r.ended < NEVER for r in rows
        ):
            causes = [cause("end-cut-off")]
            yield Violation("bypass", causes, read.ended, label(*place), Wait.WATERMARKS)


def _has_text(node: Node) -> bool:
    return node.content is not None and node.content.json is not None


def _last_known(
    snapshot: Snapshot, judged: Judged, attempt: facts.AttemptFact
) -> tuple[bool, Node | None]:
    """Return whether the turn knew what the record held before a write, and that revision.

    The turn knows from its last read of the record, or from a write of its own after a read.
    """
    turn, record = judged.turn, attempt.record
    known: list[tuple[int, bool, Node | None]] = []
    for read, join in zip(turn.reads, judged.joins, strict=True):
        if read.record == record and read.time < attempt.time and read.seen.since is None:
            seen = snapshot.node(*join.candidates[0]) if is_verified(join.reason) else None
            if join.reason == "older-than-install" and read.digest:
                seen = Node("", judged, record, "", "", None, read.seen.content, read.time, None)
            known.append((read.time, seen is not None, seen))
    known += ((miss.ended, not miss.is_withheld, None) for miss in _misses_before(turn, attempt))
    if not known:
        return False, None
    for own in turn.attempts:
        if own.record == record and own.time < attempt.time and own.is_revision:
            known.append((own.time, True, Node.of(judged, own) if own.content else None))
    return max(known, key=lambda each: each[0])[1:]
