"""Picks out the turns that may have had an untrusted statement in view, without reading any text.

Only their writes need to be compared with their inputs, which is most of the work of finding
suspects.
"""

from collections.abc import Sequence

from whowrote.ledger.guard import risks
from whowrote.ledger.indexes import sessions
from whowrote.queries.nodes import Judged
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.sessions import sessions_of
from whowrote.rules.trust import trust_of_source


class Sieve:
    """Finds the traces that may have had an untrusted statement in view.

    `others_since` is the start of the earliest turn that is neither ranked nor among `turns`.
    """

    def __init__(self, snapshot: Snapshot, turns: Sequence[Judged], others_since: int) -> None:
        #: For each trace, the ids of its sessions, each with the time of its last event there.
        self._sessions: dict[str, dict[str, int]] = {judged.turn.trace: {} for judged in turns}
        #: For each trace, the revisions that it read or wrote over, each with its own trace.
        touched: dict[str, set[tuple[str, str]]] = {trace: set() for trace in self._sessions}
        self._exposed: set[str] = set()
        for judged in turns:
            turn = judged.turn
            own_sessions = self._sessions[turn.trace]
            for id in (name.id for name in sessions_of(turn)):
                own_sessions[id] = max(turn.newest, own_sessions.get(id, 0))
            touched[turn.trace].update(each for join in judged.joins for each in join.candidates)
            for attempt in turn.attempts:
                if previous := snapshot.neighbour(attempt, -1):
                    touched[turn.trace].add((previous.id, previous.trace))
            if turn.newest >= others_since or _is_exposed(judged, snapshot.policy.trusted):
                self._exposed.add(turn.trace)
        ids = {id for own in touched.values() for id, _ in own}
        suspected = risks.of_revisions(snapshot.session, ids).keys()
        self._exposed.update(t for t, own in touched.items() if any(i in suspected for i, _ in own))
        in_sessions = {id for own in self._sessions.values() for id in own}
        self._spread(touched, sessions.exposed_among(snapshot.session, in_sessions))

    def _spread(self, touched: dict[str, set[tuple[str, str]]], known: set[str]) -> None:
        """Mark the traces that touch what an exposed trace wrote, or that share its session.

        `known` holds the sessions that were exposed already.
        """
        followers: dict[str, list[str]] = {}  # of each trace and each session
        for trace, own in touched.items():
            for id in (*(writer for _, writer in own), *self._sessions[trace]):
                followers.setdefault(id, []).append(trace)
        pending = [*self._exposed, *known]
        while pending:
            id = pending.pop()
            new = set(followers.pop(id, ())) - self._exposed
            self._exposed |= new
            pending += (*new, *self._sessions.get(id, ()))

    def is_exposed(self, judged: Judged) -> bool:
        return judged.turn.trace in self._exposed

    def exposed_sessions(self) -> list[tuple[str, int, str]]:
        """Return the exposed traces' rows in the index of sessions."""
        return [(*each, trace) for trace in self._exposed for each in self._sessions[trace].items()]


def _is_exposed(judged: Judged, trusted_names: frozenset[str]) -> bool:
    """Say whether a turn may have had untrusted text of its own in view.

    Undos and reads of a range always may, because they take in revisions that no join names.
    """
    turn = judged.turn
    trusts = (trust_of_source(each.name, each.trusted, trusted_names) for each in turn.sources)
    return (
        judged.is_remedy
        or "untrusted" in trusts
        or any(read.seen.since is not None for read in turn.reads)
    )
