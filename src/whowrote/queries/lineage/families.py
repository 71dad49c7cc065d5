"""Groups the turns that can pass values to each other, by nesting or through a session."""

from collections.abc import Iterator
from typing import Generic, TypeVar

from msgspec import Struct

from whowrote.queries.nodes import Judged
from whowrote.queries.snapshot import Snapshot
from whowrote.rules import facts
from whowrote.rules.lazy import lazy
from whowrote.rules.lineage import TIME
from whowrote.rules.sessions import SessionName, sessions_of
from whowrote.rules.view import Moment, Nesting, may_share, user_of

T = TypeVar("T")


class Deed(Struct, Generic[T], eq=False, gc=False):
    """Something that a turn did, with its branch and time: a write, read, source or answer."""

    judged: Judged
    branch: str
    time: int
    item: T

    @property
    def moment(self) -> Moment:
        return Moment(self.judged.turn, self.branch, self.time)


def _by_time(deeds: Iterator[Deed[T]]) -> list[Deed[T]]:
    return sorted(deeds, key=TIME)


class TurnGroup:
    """Some turns, with their writes, reads, sources and answers each sorted by time."""

    def __init__(self, turns: list[Judged]) -> None:
        self.turns = turns

    @lazy
    def writes(self) -> list[Deed[facts.AttemptFact]]:
        return _by_time(
            Deed(judged, attempt.branch, attempt.time, attempt)
            for judged in self.turns
            for attempt in judged.turn.attempts
            if attempt.is_revision and attempt.operation == "put"
        )

    @lazy
    def reads(self) -> list[Deed[int]]:
        """The turns' reads. Each deed's `item` is an index into its turn's reads and joins."""
        return _by_time(
            Deed(judged, read.branch, read.time, position)
            for judged in self.turns
            for position, read in enumerate(judged.turn.reads)
        )

    @lazy
    def sources(self) -> list[Deed[facts.SourceFact]]:
        return _by_time(Deed(j, s.branch, s.time, s) for j in self.turns for s in j.turn.sources)

    @lazy
    def answers(self) -> list[Deed[facts.AnswerFact]]:
        return _by_time(Deed(j, a.branch, a.time, a) for j in self.turns for a in j.turn.answers)


class Family(TurnGroup):
    """An outermost turn, and all that are nested in it."""

    def __init__(self, turns: list[Judged], nesting: Nesting) -> None:
        self.turns, self.nesting = turns, nesting
        #: A simple family is one turn with one branch, so each event has all earlier ones in view.
        self.is_simple = len(turns) == 1 and len(turns[0].turn.branches) <= 1

    @lazy
    def _by_user(self) -> dict[str | None, TurnGroup]:
        groups: dict[str | None, TurnGroup] = {}
        for judged in self.turns:
            groups.setdefault(user_of(judged.turn), TurnGroup([])).turns.append(judged)
        return groups

    def sharing_with(self, judged: Judged) -> list[TurnGroup]:
        """Return the family's turns that have this turn's user, or no user.

        Grouping by user keeps the cost linear when one outer turn loops over many users.
        """
        if len(self.turns) == 1 or (user := user_of(judged.turn)) is None:
            return [self]
        return [self._by_user[name] for name in (user, None) if name in self._by_user]

    @lazy
    def _sessions(self) -> dict[str, list[SessionName]]:
        own = {judged.turn.id: sessions_of(judged.turn) for judged in self.turns}
        if len(own) == 1:
            return own
        shared = {id: dict.fromkeys(names) for id, names in own.items()}
        for turn in (judged.turn for judged in self.turns):
            for outer, _ in self.nesting.outers(turn):
                if outer.id in own and may_share(turn, outer):
                    shared[turn.id].update(dict.fromkeys(own[outer.id]))
                    shared[outer.id].update(dict.fromkeys(own[turn.id]))
        return {id: list(names) for id, names in shared.items()}

    def sessions_of(self, judged: Judged) -> list[SessionName]:
        """Return a turn's sessions, with those of the turns around it and of those nested in it."""
        return self._sessions[judged.turn.id]


class Families:
    """Finds the family of each turn of a snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._alone = Nesting((), snapshot.skew)
        self._families: dict[Judged, Family] = {}
        self._members: dict[str, dict[SessionName, list[Judged]]] = {}

    def of(self, judged: Judged) -> Family:
        if judged not in self._families:
            turns = self._snapshot.turns(judged.turn.trace)
            if len(turns) == 1:
                self._families[judged] = Family(turns, self._alone)
            else:
                self._sort_out(turns)
        return self._families[judged]

    def _sort_out(self, turns: list[Judged]) -> None:
        nesting = Nesting((judged.turn for judged in turns), self._snapshot.skew)
        under: dict[str, list[Judged]] = {}
        for judged in turns:
            outers = nesting.outers(judged.turn)
            under.setdefault(outers[-1][0].id if outers else judged.turn.id, []).append(judged)
        for members in under.values():
            self._families.update(dict.fromkeys(members, Family(members, nesting)))

    def in_session(self, trace: str, name: SessionName) -> list[Judged]:
        """Return a trace's turns that are in a session, oldest first."""
        if trace not in self._members:
            members = self._members[trace] = {}
            for judged in self._snapshot.turns(trace):
                for each in () if judged.is_remedy else self.of(judged).sessions_of(judged):
                    members.setdefault(each, []).append(judged)
        return self._members[trace].get(name, [])
