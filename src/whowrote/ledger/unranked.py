"""The queue of traces that have been judged, and are waiting to be ranked in the background."""

from collections.abc import Sequence
from typing import NamedTuple

from whowrote.ledger.database import Session
from whowrote.rules.facts import Turn

_TRACES_IN_A_ROW = 250


class Share(NamedTuple):
    """The head of the queue, as one snapshot saw it."""

    ids: list[int]
    traces: list[str]
    last: int  # the id of the queue's last row


def queue(session: Session, turns: Sequence[Turn]) -> None:
    """This is all that ranking costs judging: one row for many traces."""
    used = (turn.trace for turn in turns if turn.attempts or turn.reads or turn.misses)
    traces = list(dict.fromkeys(used))
    groups = [traces[at : at + _TRACES_IN_A_ROW] for at in range(0, len(traces), _TRACES_IN_A_ROW)]
    if groups:
        session.insert("unranked", "size, traces", ((len(g), " ".join(g)) for g in groups))


def count(session: Session) -> int:
    return int(session.run("SELECT COALESCE(SUM(size), 0) FROM unranked")[0][0])


def next_share(session: Session, size: int) -> Share:
    """Return about so many of the traces that have waited longest."""
    ids, traces = [], list[str]()
    for id, listed in session.run("SELECT id, traces FROM unranked ORDER BY id LIMIT ?", 100):
        if len(traces) < size:
            ids.append(id)
            traces += listed.split()
    last = session.run("SELECT MAX(id) FROM unranked")[0][0] if ids else 0
    return Share(ids, list(dict.fromkeys(traces)), last)


def take(session: Session, share: Share) -> set[str]:
    """Take a share off the queue, and return those of its traces whose ranks are still right.

    A trace may have been judged again since the snapshot, or ranked by another process.
    """
    if len(session.run("SELECT id FROM unranked WHERE id IN (?*)", share.ids)) < len(share.ids):
        return set()
    session.run("DELETE FROM unranked WHERE id IN (?*)", share.ids)
    newer = session.run("SELECT traces FROM unranked WHERE id > ?", share.last)
    return set(share.traces).difference(*(listed.split() for (listed,) in newer))
