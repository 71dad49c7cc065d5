"""The queue of traces that have been judged, and are waiting to be ranked in the background."""

from collections.abc import Sequence
from typing import NamedTuple

from whowrote.ledger.database import Session
from whowrote.rules.facts import Turn
from whowrote.rules.order import NEVER

_TURNS_IN_A_ROW = 250


class Share(NamedTuple):
    """The head of the queue, as one snapshot saw it."""

    ids: list[int]
    traces: list[str]
    last: int  # the id of the queue's last row


def queue(session: Session, turns: Sequence[Turn]) -> None:
    """This is all that ranking costs judging: one row for many traces."""
    used = [turn for turn in turns if turn.attempts or turn.reads or turn.misses]
    rows = []
    for at in range(0, len(used), _TURNS_IN_A_ROW):
        group = used[at : at + _TURNS_IN_A_ROW]
        traces = dict.fromkeys([turn.trace for turn in group])
        rows.append((len(traces), min([turn.began for turn in group]), " ".join(traces)))
    if rows:
        session.insert("unranked", "size, since, traces", rows)


def last_id(session: Session) -> int:
    """Return 0 if the queue is empty."""
    return int(session.run("SELECT MAX(id) FROM unranked")[0][0] or 0)


def ranked_until(session: Session) -> int:
    """Return the time before which every revision has been ranked."""
    since = session.run("SELECT MIN(since) FROM unranked")[0][0]
    return NEVER if since is None else int(since)


def count(session: Session) -> int:
    return int(session.run("SELECT COALESCE(SUM(size), 0) FROM unranked")[0][0])


def next_share(session: Session, size: int) -> Share:
    """Return about so many of the traces that have waited longest."""
    ids, traces = [], list[str]()
    for id, listed in session.run("SELECT id, traces FROM unranked ORDER BY id LIMIT ?", 100):
        if len(traces) < size:
            ids.append(id)
            traces += listed.split()
    return Share(ids, list(dict.fromkeys(traces)), last_id(session) if ids else 0)


def take(session: Session, share: Share) -> set[str]:
    """Take a share off the queue, and return those of its traces whose ranks are still right.

    A trace may have been judged again since the snapshot, or ranked by another process.
    """
    if len(session.run("SELECT id FROM unranked WHERE id IN (?*)", share.ids)) < len(share.ids):
        return set()
    session.run("DELETE FROM unranked WHERE id IN (?*)", share.ids)
    newer = session.run("SELECT traces FROM unranked WHERE id > ?", share.last)
    return set(share.traces).difference(*(listed.split() for (listed,) in newer))
