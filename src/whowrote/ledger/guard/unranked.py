"""The queue of traces that have been judged, and are waiting to be ranked in the background."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from whowrote.ledger.database import Session, read_meta, write_meta
from whowrote.ledger.guard import ranked_findings, risks
from whowrote.rules.facts import TurnFacts
from whowrote.rules.order import NEVER

_TURNS_IN_A_ROW = 250
_FAILED, _FAILURES_KEPT = "unrankable", 100
_COLUMNS = "size, since, traces"
_NEWEST_RANKED, _SHUFFLED = "newest_ranked", "unranked_is_shuffled"


class Share(NamedTuple):
    """The oldest rows of the queue of unranked traces, which one round of ranking takes on."""

    ids: list[int]
    traces: list[str]
    last: int  # the id of the queue's last row


def queue(session: Session, turns: Sequence[TurnFacts]) -> None:
    """Queue these turns' traces for ranking. One row lists many traces, so this is cheap."""
    used = [turn for turn in turns if turn.attempts or turn.reads or _takes_in_text(turn)]
    rows = []
    for at in range(0, len(used), _TURNS_IN_A_ROW):
        group = used[at : at + _TURNS_IN_A_ROW]
        traces = dict.fromkeys([turn.trace for turn in group])
        rows.append((len(traces), min([turn.began for turn in group]), " ".join(traces)))
    if rows:
        session.insert("unranked", _COLUMNS, rows)


def _takes_in_text(turn: TurnFacts) -> bool:
    """Say whether a turn has a source. Filing leaves the sources of spans in the spans."""
    return bool(turn.sources) or any(span.sources for span in turn.spans)


def queue_all(session: Session) -> None:
    """Make the queue anew, with every trace, oldest first."""
    session.run("DELETE FROM unranked")
    session.run("DELETE FROM meta WHERE name IN (?*)", [_NEWEST_RANKED, _SHUFFLED, _FAILED])
    sql = """SELECT began, trace FROM turns WHERE began >= ? AND (began > ? OR trace > ?)
        ORDER BY began, trace LIMIT ?"""
    began, trace = 0, ""
    while rows := session.run(sql, began, began, trace, _TURNS_IN_A_ROW):
        traces = dict.fromkeys(trace for _, trace in rows)
        session.insert("unranked", _COLUMNS, [(len(traces), rows[0][0], " ".join(traces))])
        began, trace = rows[-1]


def failed(session: Session) -> list[str]:
    """Return the latest traces whose ranking raised an error. `queue_all` tries them again."""
    return (read_meta(session, _FAILED) or "").split()


def note_failures(session: Session, tried: Container[str], failures: Sequence[str]) -> None:
    before = failed(session)
    if (after := [*(trace for trace in before if trace not in tried), *failures]) != before:
        write_meta(session, _FAILED, " ".join(after[-_FAILURES_KEPT:]))


def note_shuffled(session: Session) -> None:
    """Note that all traces are about to be queued out of order.

    Ranking is far quicker oldest first.
    """
    write_meta(session, _SHUFFLED, 1)


def is_shuffled(session: Session) -> bool:
    return read_meta(session, _SHUFFLED) is not None


def last_id(session: Session) -> int:
    """Return the id of the queue's last row, or 0 if the queue is empty."""
    return int(session.run("SELECT MAX(id) FROM unranked")[0][0] or 0)


def ranked_until(session: Session, after: int = 0) -> int:
    """Return the time before which every turn is ranked.

    Turns in the queue's rows up to the id `after` count as ranked.
    """
    since = session.run("SELECT MIN(since) FROM unranked WHERE id > ?", after)[0][0]
    return NEVER if since is None else int(since)


def others_since(session: Session, share: Share, later: Sequence[str]) -> int:
    """Return when the earliest turn began that this round of ranking leaves for another.

    Those are the turns that are queued behind `share`, and the turns of the traces in `later`.
    """
    rows = session.run("SELECT began FROM turns WHERE trace IN (?*)", [*later])
    return min([ranked_until(session, share.ids[-1]), *(int(began) for (began,) in rows)])


def newest_ranked(session: Session) -> int:
    return int(read_meta(session, _NEWEST_RANKED) or 0)


def note_ranked(session: Session, time: int) -> None:
    if time > newest_ranked(session):
        write_meta(session, _NEWEST_RANKED, time)


def forget_ranks(session: Session, traces: Sequence[str]) -> None:
    """Drop all that ranking has stored about traces that are erased or pruned."""
    risks.forget_traces(session, traces)
    note_failures(session, set(traces), ())
    ranked_findings.forget(session, traces)


def count(session: Session) -> int:
    return int(session.run("SELECT COALESCE(SUM(size), 0) FROM unranked")[0][0])


def next_share(session: Session, size: int) -> Share:
    """Return about `size` of the traces that have waited longest."""
    ids, total = [], 0
    lengths = session.run("SELECT id, size FROM unranked ORDER BY id LIMIT ?", size)
    for id, length in lengths:
        if total < size:
            ids.append(id)
            total += length
    rows = session.run("SELECT traces FROM unranked WHERE id IN (?*) ORDER BY id", ids)
    traces = (trace for (listed,) in rows for trace in listed.split())
    return Share(ids, [*dict.fromkeys(traces)], last_id(session))


def is_waiting(session: Session, share: Share) -> bool:
    """Say whether all of a share's rows are still queued, so no other process has ranked them."""
    return len(session.run("SELECT id FROM unranked WHERE id IN (?*)", share.ids)) == len(share.ids)


def unchanged(session: Session, share: Share, traces: Sequence[str]) -> set[str]:
    """Return those traces that have not been judged again, or removed, since a share was read."""
    newer = session.run("SELECT traces FROM unranked WHERE id > ?", share.last)
    stored = session.run("SELECT trace FROM traces WHERE trace IN (?*)", [*traces])
    return {trace for (trace,) in stored}.difference(*(listed.split() for (listed,) in newer))


def remove(session: Session, share: Share) -> None:
    session.run("DELETE FROM unranked WHERE id IN (?*)", share.ids)
