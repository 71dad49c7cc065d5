"""The conversations that the subject of an erasure took part in."""

from collections.abc import Iterator, Sequence

from whowrote.evidence.content import json_of
from whowrote.evidence.ids import namespace_id
from whowrote.ledger.indexes.histories import records_in
from whowrote.ledger.indexes.sessions import traces_in_sessions
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.results import HeldSession, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.remedy.live.notices import is_notice, session_id


class Participation:
    """The subject's sessions, sorted into their own and those shared with others.

    A session is their own if no other user's or tenant's turn was ever in it.
    """

    def __init__(self, snapshot: Snapshot, turns: Sequence[Judged]) -> None:
        self.sessions: dict[str, HeldSession] = {}
        for judged in sorted(turns, key=lambda judged: judged.turn.began):
            who, began = judged.identity, moment(judged.turn.began)
            for id, transcript, name in _conversations_of(judged):
                users = [who.user] if who.user else []
                first = HeldSession(id, name, transcript, who.tenant, users, began, 0)
                self.sessions.setdefault(id, first).turns += 1
        found = traces_in_sessions(snapshot.session, dict.fromkeys(self.sessions, 0))
        traces = sorted({trace for each in found.values() for trace in each})
        snapshot.load(traces)
        theirs = {judged.turn.id for judged in turns}
        tenants = {None, *(judged.identity.tenant for judged in turns)}
        self.shared = {
            id
            for trace in traces
            for judged in snapshot.turns(trace)
            if judged.turn.id not in theirs
            if judged.identity.user is not None or judged.identity.tenant not in tenants
            for id, _, _ in _conversations_of(judged)
            if id in self.sessions
        }
        self.own = self.sessions.keys() - self.shared
        #: The records in which earlier undos kept the messages that they replaced in those
        #: sessions.
        self.records = {
            record
            for id in self.own
            for record in records_in(
                snapshot.session, namespace_id(self.sessions[id].transcript or "", id)
            )
        }

    def kept_messages(self, timelines: Timelines) -> list[Node]:
        timelines.load(self.records)
        nodes = (timelines.node(e) for record in self.records for e in timelines[record].entries)
        return [n for n in nodes if n and n.content and not is_notice(json_of(n.content))]


def _conversations_of(judged: Judged) -> Iterator[tuple[str, str, str]]:
    for transcript, session in judged.turn.conversations:
        if transcript:
            yield session_id(transcript, session), transcript, session
