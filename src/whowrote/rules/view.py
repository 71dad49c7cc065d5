"""Defines what a writer had in view, and by which route. The same rules apply to answers.

| Through       | In view                                                                      |
|---------------|------------------------------------------------------------------------------|
| read          | Earlier reads and sources of its branch, or of one that handed off to it     |
| job           | Those of any branch of its turn that ended before it                         |
| outer-turn    | Those of a turn that it is nested in                                         |
| nested-turn   | Those of a turn that is nested with it, and ended before it                  |
| session       | Those of earlier turns in its session, and what those turns wrote            |

The other rows count only where the text matches:

| concurrent    | Those of a job or a nested turn that was still running                       |
| other-user    | Those of a turn that is nested with it, and is another user's                |
| turnless-read | Reads with no turn that its process made while its turn was open             |
| same-source   | The source that the poison itself came from                                  |
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from whowrote.evidence.source_names import INPUT, USER
from whowrote.rules.facts import SourceFact, TurnFacts

Through = Literal[
    "read",
    "job",
    "outer-turn",
    "nested-turn",
    "session",
    "concurrent",
    "other-user",
    "turnless-read",
    "same-source",
]
IF_TEXT_MATCHES: frozenset[Through | None] = frozenset(
    ("concurrent", "other-user", "turnless-read", "same-source")
)
_MODEL_NAMES = frozenset(("assistant", "ai", "model", "task"))
_TASK_NAMES = frozenset((USER, INPUT))


class Moment(NamedTuple):
    turn: TurnFacts
    branch: str
    time: int


def visible(turn: TurnFacts, branch: str, time: int) -> dict[str, int]:
    """Map a branch and its ancestors to the time up to which their events are in its view."""
    until = {branch: time}
    step = turn.branches.get(branch)
    while step is not None and step.parent is not None:
        until[step.parent] = step.handed_at
        step = turn.branches.get(step.parent)
    return until


def user_of(turn: TurnFacts) -> str | None:
    return turn.identity.user if turn.identity else None


def may_share(one: TurnFacts, other: TurnFacts) -> bool:
    """Say whether two turns may have the same user. A turn with no user may work for anyone."""
    return user_of(one) == user_of(other) or None in (user_of(one), user_of(other))


def slack(one: Moment, other: Moment, skew: int) -> int:
    """Return how far the clocks of two moments may differ."""
    first, second = one.turn.branches.get(one.branch), other.turn.branches.get(other.branch)
    return 0 if first and second and first.host == second.host else skew


class Nesting:
    """How the turns of one trace are nested in each other."""

    def __init__(self, turns: Iterable[TurnFacts], skew: int) -> None:
        self._skew = skew
        self._owners = {branch: turn for turn in turns for branch in turn.branches}

    def outers(self, turn: TurnFacts) -> list[tuple[TurnFacts, str]]:
        """Return each turn that encloses `turn`, innermost first, with its enclosing branch."""
        found: dict[str, tuple[TurnFacts, str]] = {}
        while turn.outer and (outer := self._owners.get(turn.outer)) and outer.id not in found:
            found[outer.id] = outer, turn.outer
            turn = outer
        return list(found.values())

    def through(self, writer: Moment, seen: Moment) -> Through | None:
        """Return the route by which a writer had a moment in view, or None if it did not.

        Both moments must be under one outermost turn.
        """
        if writer.turn is seen.turn:
            return self._within_turn(writer, seen)
        if not self._is_before(seen, writer):
            return None
        if not may_share(writer.turn, seen.turn):
            return "other-user"
        for outer, branch in self.outers(writer.turn):
            if outer is seen.turn:
                is_sure = (
                    self._within_turn(Moment(outer, branch, writer.time), seen) != "concurrent"
                )
                return "outer-turn" if is_sure else "concurrent"
        return "nested-turn" if self._had_ended(seen, writer) else "concurrent"

    def _within_turn(self, writer: Moment, seen: Moment) -> Through | None:
        if writer.branch == seen.branch:
            return "read" if seen.time <= writer.time else None
        if seen.time <= visible(*writer).get(seen.branch, -1):
            return "read"
        if not self._is_before(seen, writer):
            return None
        return "job" if self._had_ended(seen, writer) else "concurrent"

    def _is_before(self, seen: Moment, writer: Moment) -> bool:
        return seen.time <= writer.time + slack(seen, writer, self._skew)

    def _had_ended(self, seen: Moment, writer: Moment) -> bool:
        branch = seen.turn.branches.get(seen.branch)
        if branch is None or branch.count is None:
            return False
        return self._is_before(Moment(seen.turn, seen.branch, branch.ended), writer)

    def is_from_outside(self, turn: TurnFacts, source: SourceFact) -> bool:
        """Say whether a source came from outside the agent, unlike a reply or a sub-agent's task.

        A nested turn's input is a task if a model had answered, or memory had been read for the
        same user, in a turn around it.
        """
        if source.name in _MODEL_NAMES:
            return source.name == "task" and turn.outer is None
        if turn.outer is None or source.name not in _TASK_NAMES:
            return True
        for outer, _ in self.outers(turn):
            reads = outer.reads[:1] if user_of(outer) == user_of(turn) else []
            times = [*(read.time for read in reads), *(answer.time for answer in outer.answers[:1])]
            if any(time < source.time for time in times):
                return False
        return True
