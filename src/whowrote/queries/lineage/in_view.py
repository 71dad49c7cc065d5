"""Looks backwards from a write or an answer, at the sources and reads that it had in view."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from operator import attrgetter
from typing import TypeVar

from whowrote.ledger.indexes.sessions import traces_around
from whowrote.ledger.indexes.traces import Join
from whowrote.queries.lineage.families import Deed, Families, TurnGroup
from whowrote.queries.nodes import Judged
from whowrote.queries.snapshot import Snapshot
from whowrote.rules import facts
from whowrote.rules.lineage import TIME
from whowrote.rules.view import IF_TEXT_MATCHES, Moment

T = TypeVar("T")

#: Looking back covers at most this many earlier turns of a session, and deeds of one kind.
SESSION_WINDOW, DEEDS_LOOKED_AT = 20, 1024

_BEGAN = attrgetter("turn.began")


class InView:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self.families = snapshot, Families(snapshot)
        self._windows: dict[Judged, list[TurnGroup]] = {}
        self._alone: dict[Judged, TurnGroup] = {}

    def sources(self, judged: Judged, branch: str, time: int) -> list[Deed[facts.SourceFact]]:
        """Return the latest sources of a turn and of the turns nested with it, oldest first."""
        return self._in_family(judged, branch, time, lambda group: group.sources, DEEDS_LOOKED_AT)

    def all_reads(
        self, judged: Judged, branch: str, time: int, limit: int
    ) -> list[tuple[facts.ReadFact, Join]]:
        """Return the latest reads in a turn's view, including its session's, oldest first."""
        earlier = (_latest(turn.reads, time, limit) for turn in self.earlier_turns(judged))
        own = self._in_family(judged, branch, time, lambda group: group.reads, limit)
        deeds = [*(deed for deeds in earlier for deed in deeds), *own][-limit:]
        return [(deed.judged.turn.reads[deed.item], deed.judged.joins[deed.item]) for deed in deeds]

    def _in_family(
        self,
        judged: Judged,
        branch: str,
        time: int,
        kind: Callable[[TurnGroup], list[Deed[T]]],
        limit: int,
    ) -> list[Deed[T]]:
        family = self.families.of(judged)
        if family.is_simple:
            return _latest(kind(family), time, limit)
        writer, through = Moment(judged.turn, branch, time), family.nesting.through
        found = [
            deed
            for group in family.sharing_with(judged)
            for until in {time, time + self._snapshot.skew}  # another host's clock may be ahead
            for deed in _latest(kind(group), until, limit)
            if (way := through(writer, deed.moment)) and way not in IF_TEXT_MATCHES
        ]
        return sorted(dict.fromkeys(found), key=TIME)[-limit:]

    def earlier_turns(self, judged: Judged) -> list[TurnGroup]:
        """Return the last few earlier turns of a turn's sessions, oldest first, each as a group."""
        if judged not in self._windows:
            family, turn, earlier = self.families.of(judged), judged.turn, list[Judged]()
            for name in family.sessions_of(judged)[:SESSION_WINDOW]:
                traces = traces_around(self._snapshot.session, name.id, turn.began, SESSION_WINDOW)
                self._snapshot.load(traces)
                for members in (self.families.in_session(trace, name) for trace in traces):
                    end = bisect_left(members, turn.began, key=_BEGAN)
                    earlier += members[max(0, end - SESSION_WINDOW) : end]
            others = [
                each for each in dict.fromkeys(earlier) if self.families.of(each) is not family
            ]
            latest = sorted(others, key=_BEGAN)[-SESSION_WINDOW:]
            self._windows[judged] = [self._group_of(each) for each in latest]
        return self._windows[judged]

    def _group_of(self, judged: Judged) -> TurnGroup:
        if judged not in self._alone:
            self._alone[judged] = TurnGroup([judged])
        return self._alone[judged]

    def outside_sources(
        self, judged: Judged, branch: str, time: int
    ) -> list[Deed[facts.SourceFact]]:
        """Return the sources from outside the agent that a turn or its session had at a time."""
        earlier = (_latest(g.sources, time, DEEDS_LOOKED_AT) for g in self.earlier_turns(judged))
        found = [
            *(deed for deeds in earlier for deed in deeds),
            *self.sources(judged, branch, time),
        ]
        return [
            deed
            for deed in found[-DEEDS_LOOKED_AT:]
            if self.families.of(deed.judged).nesting.is_from_outside(deed.judged.turn, deed.item)
        ]


def _latest(deeds: list[Deed[T]], time: int, limit: int) -> list[Deed[T]]:
    end = bisect_right(deeds, time, key=TIME)
    return deeds[max(0, end - limit) : end]
