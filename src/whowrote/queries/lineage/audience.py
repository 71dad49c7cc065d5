"""Finds what turns wrote and answered after the poison came into their view.

No lineage edge is stored. Each group of turns keeps a list of the deeds that a search has yet to
report, so a walk costs the same however often the poison enters one turn or one session.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from msgspec import Struct

from whowrote.ledger.indexes.sessions import traces_in_sessions
from whowrote.queries.lineage.families import Deed, Families, TurnGroup
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.lazy import lazy
from whowrote.rules.lineage import TIME
from whowrote.rules.order import NEVER
from whowrote.rules.sessions import SessionName
from whowrote.rules.view import IF_TEXT_MATCHES, Moment, Through, may_share, slack

T = TypeVar("T")
Select = Callable[[TurnGroup], list[Deed[T]]]


class Presence(Struct, gc=False):
    """The moment at which a revision came into the view of a branch."""

    node: Node | None  # None for the words of a user who is being erased
    judged: Judged
    branch: str
    time: int
    #: How the revision came into view, if that route is faint: it counts only where text matches.
    faint: Through | None = None
    #: The same, for the later turns of this turn's sessions.
    faint_in_session: Through | None = None
    is_certain: bool = True  # False if the read may have seen another revision

    @property
    def moment(self) -> Moment:
        return Moment(self.judged.turn, self.branch, self.time)


class SessionTurns(TurnGroup):
    """The turns of one session, from the start of the walk on."""

    def __init__(
        self, name: SessionName, turns: list[Judged], mends: Mapping[str, Sequence[int]]
    ) -> None:
        self.name, self.turns = name, turns
        #: The transcripts that keep this session's messages.
        self.transcripts = {
            transcript
            for judged in turns
            for transcript, session in judged.turn.conversations
            if transcript and session == name.session and name.transcript in (None, transcript)
        }
        ids = {name.id, *(SessionName(name.session, None, each).id for each in self.transcripts)}
        times = sorted(time for id in ids for time in mends.get(id, ()))
        # Ignore a mend that happened during a turn, as that turn may have saved the old messages
        # again.
        self._mends = [time for time in times if not any(_spans(j, time) for j in turns)]

    def mended_after(self, time: int) -> int:
        """Return when the session was next mended after a time, or NEVER if it has not been."""
        at = bisect_right(self._mends, time)
        return self._mends[at] if at < len(self._mends) else NEVER

    @lazy
    def neighbours(self) -> dict[SessionName, list[Judged]]:
        """The other transcripts that these turns add to, such as mem0's buffer beside a thread."""
        found: dict[SessionName, list[Judged]] = {}
        for judged in self.turns:
            for transcript, session in judged.turn.conversations:
                if transcript and (name := SessionName(session, None, transcript)) != self.name:
                    found.setdefault(name, []).append(judged)
        return found


def _body_ended(judged: Judged) -> int:
    body = judged.turn.body
    return NEVER if body is None or body.count is None else body.ended


def _spans(judged: Judged, time: int) -> bool:
    return judged.turn.began < time < _body_ended(judged) < NEVER


class Audience:
    """Finds the turns and sessions that had the poison in view, and what they did afterwards.

    `mends` maps each session's id to the times at which this poison was removed from it.
    """

    def __init__(
        self, snapshot: Snapshot, families: Families, since: int, mends: Mapping[str, Sequence[int]]
    ) -> None:
        self._snapshot, self._families, self._since, self._mends = snapshot, families, since, mends
        self._sessions: dict[SessionName, SessionTurns] = {}
        self._waiting: dict[tuple[TurnGroup, Hashable], list[Deed[Any]]] = {}
        self._earliest: dict[tuple[TurnGroup, Hashable], int] = {}
        self._entered: set[Judged] = set()
        #: For each session, when the poison first entered it. The inner key is the time of the
        #: next mend.
        self._held: dict[SessionTurns, dict[int, int]] = {}

    def load(self, turns: Iterable[Judged]) -> None:
        """Fetch the sessions of these turns together, ahead of their use."""
        families = self._families
        sharing = (judged for judged in turns if not judged.is_alone)
        self._load({name for j in sharing for name in families.of(j).sessions_of(j)})

    def _load(self, names: Iterable[SessionName]) -> None:
        if not (wanted := [name for name in names if name not in self._sessions]):
            return
        since = {name.id: self._since - self._snapshot.skew for name in wanted}
        traces = traces_in_sessions(self._snapshot.session, since)
        self._snapshot.load(trace for own in traces.values() for trace in own)
        for name in wanted:
            turns = [j for t in traces[name.id] for j in self._families.in_session(t, name)]
            turns.sort(key=lambda judged: judged.turn.began)
            self._sessions[name] = SessionTurns(name, turns, self._mends)

    def _sessions_of(self, judged: Judged) -> list[SessionTurns]:
        if judged.is_alone:
            return []
        self._load(names := self._families.of(judged).sessions_of(judged))
        return [self._sessions[name] for name in names]

    def has_faint_ways(self, presence: Presence) -> bool:
        """Say whether a `Presence` reaches a `Deed` by a route that counts only if text matches."""
        return presence.faint is not None or not self._families.of(presence.judged).is_simple

    def after(
        self, presence: Presence, search: Hashable, select: Select[T], *, faint: bool
    ) -> Iterator[tuple[Deed[T], Through]]:
        """Yield the selected deeds that had the presence in view, each once for one `search`.

        With `faint`, this includes the routes that count only where the text matches.
        """
        if not presence.judged.turn.id:
            return
        if faint or presence.faint is None:
            yield from self._in_family(presence, search, select, faint)
        if faint or presence.faint_in_session is None:
            for session in self._sessions_of(presence.judged):
                yield from self._in_session(presence, session, search, select)

    def _in_family(
        self, presence: Presence, search: Hashable, select: Select[T], faint: bool
    ) -> Iterator[tuple[Deed[T], Through]]:
        family = self._families.of(presence.judged)
        if family.is_simple:  # every later deed has it in view, so one time marks what is reported
            until = self._earliest.get((family, search), NEVER)
            if presence.time < until:
                self._earliest[family, search], way = presence.time, presence.faint or "read"
                yield from (
                    (each, way) for each in select(family) if presence.time <= each.time < until
                )
            return
        seen = presence.moment

        def through(deed: Deed[T]) -> Through | None:
            way = family.nesting.through(deed.moment, seen)
            return way and (presence.faint or way) if faint or way not in IF_TEXT_MATCHES else None

        for group in [family] if faint else family.sharing_with(presence.judged):
            if self._is_first(group, (search, presence.branch), presence.time):
                since = presence.time - self._snapshot.skew
                yield from self._take(group, search, select, since, through)

    def _in_session(
        self, presence: Presence, session: SessionTurns, search: Hashable, select: Select[T]
    ) -> Iterator[tuple[Deed[T], Through]]:
        mended, seen, skew = (
            session.mended_after(presence.time),
            presence.moment,
            self._snapshot.skew,
        )
        if not self._is_first(session, (search, mended), presence.time):
            return
        own = self._families.of(presence.judged)

        def through(deed: Deed[T]) -> Through | None:
            if deed.judged.turn.began > mended or self._families.of(deed.judged) is own:
                return None
            start = presence.time - slack(deed.moment, seen, skew)
            is_later = deed.time >= start and _body_ended(deed.judged) >= start
            return (presence.faint_in_session or "session") if is_later else None

        yield from self._take(session, search, select, presence.time - skew, through)

    def _is_first(self, group: TurnGroup, search: Hashable, time: int) -> bool:
        """Say whether `time` is this search's earliest in the group so far, and if so remember it.

        If the poison comes into view later, it can reach nothing that the earlier time did not
        reach.
        """
        if time >= self._earliest.get((group, search), NEVER):
            return False
        self._earliest[group, search] = time
        return True

    def _take(
        self,
        group: TurnGroup,
        search: Hashable,
        select: Select[T],
        since: int,
        through: Callable[[Deed[T]], Through | None],
    ) -> list[tuple[Deed[T], Through]]:
        if (waiting := self._waiting.get((group, search))) is None:
            waiting = self._waiting[group, search] = list(select(group))
        start = bisect_left(waiting, since, key=TIME)
        ways = [(deed, through(deed)) for deed in waiting[start:]]
        waiting[start:] = [deed for deed, way in ways if way is None]
        return [(deed, way) for deed, way in ways if way is not None]

    def enter(self, presence: Presence, *, holds: bool) -> None:
        """Note that the poison reached a turn.

        With `holds`, the turn's sessions hold the poison from then on.
        """
        judged = presence.judged
        self._entered.add(judged)
        for session in self._sessions_of(judged) if holds and judged.turn.id else ():
            if self._hold(session, presence.time):
                self._load(session.neighbours)
                mended = session.mended_after(presence.time)
                for name, turns in session.neighbours.items():
                    for each in turns:
                        if _body_ended(each) >= presence.time and each.turn.began <= mended:
                            self._hold(self._sessions[name], max(each.turn.began, presence.time))

    def _hold(self, session: SessionTurns, time: int) -> bool:
        entries, mended = self._held.setdefault(session, {}), session.mended_after(time)
        is_first = time < entries.get(mended, NEVER)
        if is_first:
            entries[mended] = time
        return is_first

    def sessions(self) -> Iterator[tuple[SessionTurns, int, bool]]:
        """Yield each session that the poison entered, when it entered, and whether it is mended."""
        for session, entries in self._held.items():
            yield session, min(entries.values()), NEVER not in entries

    def has_reached(self, judged: Judged) -> bool:
        """Say whether a turn that has not finished may have the poison in view."""
        family = self._families.of(judged)
        if any(
            each in self._entered and may_share(each.turn, judged.turn) for each in family.turns
        ):
            return True
        sessions = (self._sessions.get(name) for name in family.sessions_of(judged))
        return any(
            judged.turn.began <= mended and _body_ended(judged) >= time - self._snapshot.skew
            for session in sessions
            if session is not None
            for mended, time in self._held.get(session, {}).items()
        )

    @property
    def turns(self) -> set[Judged]:
        """The turns that the poison came into directly."""
        return self._entered
