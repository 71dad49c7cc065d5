"""Lineage inside one turn, graded because retrieval is not causation.

| Grade   | Evidence                                                                          |
|---------|-----------------------------------------------------------------------------------|
| derived | Declared by the caller or a compaction; or the writer had read it, and its text   |
|         | reappears in the new value and is not in the turn's own sources                   |
| exposed | The writing branch, or one that handed off to it, had read it first               |

No edge is stored: each is computed from the order of events, so the cost stays linear.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Literal

from whowrote.evidence.content import texts_of
from whowrote.evidence.events import Content, Event, Intent, Outcome, Span
from whowrote.rules.facts import Attempt, Read, Turn
from whowrote.rules.lazy import lazy
from whowrote.rules.phrases import Text, Words, is_copy, text_of

Basis = Literal["declared", "compaction", "text", "restore", "read"]
TIME = attrgetter("time")
_WRITES = Intent, Outcome, Span
_FEW = 8  # so many writes are quicker to compare one by one than to index


def visible(turn: Turn, branch: str, time: int) -> dict[str, int]:
    """Return, for each branch, until when its events are known to that moment of `branch`."""
    until = {branch: time}
    step = turn.branches.get(branch)
    while step is not None and step.parent is not None:
        until[step.parent] = step.handed_at
        step = turn.branches.get(step.parent)
    return until


def values_written(events: Iterable[Event]) -> dict[str, Content | None]:
    """Return all that a trace tried to write, by digest. None stands for several forms of one."""
    values: dict[str, Content | None] = {}
    for event in events:
        if isinstance(event, _WRITES):
            for write in event.changes if isinstance(event, Span) else (event,):
                if (value := write.content) and values.setdefault(value.digest, value) != value:
                    values[value.digest] = None
    return values


class _Writer:
    def __init__(self, turn: Turn) -> None:
        self.turn = turn

    @lazy
    def _sources(self) -> Text:
        return Text(text for source in self.turn.sources for text in texts_of(source.content))

    def copies(self, read: Read, record: str, old: Content | None, attempt: Attempt) -> bool:
        """Say whether the attempt took text from `old`, which `read` saw in `record`."""
        if read.time > visible(self.turn, attempt.branch, attempt.time).get(read.branch, -1):
            return False
        before, new, same_record = text_of(old), text_of(attempt.content), record == attempt.record
        return new.touches(before) and is_copy(before, new, self._sources, same_record=same_record)


class Lineage(_Writer):
    """Walks one turn forwards from its reads. `spread_*` report each revision at most once."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self._revisions = [attempt for attempt in turn.attempts if attempt.is_revision]
        self._derived: set[str] = set()

    @property
    def is_spent(self) -> bool:
        """Every revision of the turn has been reported as derived."""
        return len(self._derived) == len(self._revisions)

    @lazy
    def _declared(self) -> dict[object, list[Attempt]]:
        children: dict[object, list[Attempt]] = {}
        for attempt in self._revisions:
            if (intent := attempt.intent) is not None:
                parents = intent.derived_from
                for parent in (intent.compaction,) if parents is None else parents:
                    children.setdefault((attempt.branch, parent), []).append(attempt)
        return children

    @lazy
    def _by_phrase(self) -> dict[Words, list[Attempt]]:
        index: dict[Words, list[Attempt]] = {}
        for attempt in self._revisions:
            if attempt.id not in self._derived:
                for phrase in text_of(attempt.content).phrases:
                    index.setdefault(phrase, []).append(attempt)
        return index

    def spread_derived(
        self, read: Read, record: str, value: Content | None
    ) -> Iterator[tuple[Attempt, Basis]]:
        """Yield the revisions derived from `value`, which `read` saw in `record`."""
        for parent in (read.cited_as, *read.compactions):
            children = self._declared.get((read.branch, parent), []) if parent else []
            basis: Basis = "declared" if parent is read.cited_as else "compaction"
            while children and children[-1].time > read.time:
                if (attempt := children.pop()).id not in self._derived:
                    self._derived.add(attempt.id)
                    yield attempt, basis
        if self.is_spent:
            return
        similar: Iterable[Attempt] = self._revisions
        if len(self._revisions) > _FEW:
            holders = (self._by_phrase.get(phrase, ()) for phrase in text_of(value).distinctive)
            by_id = {attempt.id: attempt for attempts in holders for attempt in attempts}
            similar = sorted(by_id.values(), key=lambda attempt: (attempt.time, attempt.id))
        for attempt in similar:
            if attempt.id not in self._derived and self.copies(read, record, value, attempt):
                self._derived.add(attempt.id)
                yield attempt, "text"

    @lazy
    def _by_branch(self) -> dict[str, list[Attempt]]:
        branches: dict[str, list[Attempt]] = {}
        for attempt in self._revisions:
            branches.setdefault(attempt.branch, []).append(attempt)
        return branches

    @lazy
    def _handed_to(self) -> dict[str | None, list[tuple[int, str]]]:
        children: dict[str | None, list[tuple[int, str]]] = {}
        for branch in sorted(self.turn.branches.values(), key=lambda branch: branch.handed_at):
            children.setdefault(branch.parent, []).append((branch.handed_at, branch.id))
        return children

    def spread_exposed(self, read: Read) -> Iterator[Attempt]:
        """Yield the revisions whose writer had made this read first."""
        stack = [(read.branch, read.time)] if self.turn.id else []
        while stack:
            branch, time = stack.pop()
            attempts, children = self._by_branch.get(branch, []), self._handed_to.get(branch, [])
            while attempts and attempts[-1].time >= time:
                yield attempts.pop()
            while children and children[-1][0] >= time:
                stack.append((children.pop()[1], 0))


class Parentage(_Writer):
    """Walks one turn backwards, from a revision to the reads that it came from."""

    @lazy
    def _reads_by_name(self) -> dict[object, list[int]]:
        index: dict[object, list[int]] = {}
        for position, read in enumerate(self.turn.reads):
            for name in (read.cited_as, *read.compactions):
                index.setdefault((read.branch, name), []).append(position)
        return index

    def declared_parents(self, attempt: Attempt) -> Iterator[tuple[int, Basis]]:
        """Yield the positions, in the turn's reads, of what a revision is declared to come from."""
        intent, reads = attempt.intent, self.turn.reads
        if intent is not None and intent.derived_from is not None:
            for cited in intent.derived_from:
                for position in self._reads_by_name.get((attempt.branch, cited), ()):
                    yield position, "declared"
        elif intent is not None and intent.compaction is not None:
            for position in self._reads_by_name.get((attempt.branch, intent.compaction), ()):
                if reads[position].time < attempt.time:
                    yield position, "compaction"


def count_answers(turn: Turn) -> Callable[[Read], tuple[int, int]]:
    """Return a count, for a read, of the answers after it and of those that quote it."""
    after: dict[tuple[str, str | None], list[int]] = {}
    for answer in turn.answers:
        for branch, time in visible(turn, answer.branch, answer.time).items():
            for digest in (None, *(answer.found or ())):
                after.setdefault((branch, digest), []).append(time)
    for times in after.values():
        times.sort()

    def count(read: Read) -> tuple[int, int]:
        every, quoting = (
            after.get((read.branch, None), ()),
            after.get((read.branch, read.digest), ()),
        )
        return (
            len(every) - bisect_left(every, read.time),
            len(quoting) - bisect_left(quoting, read.time),
        )

    return count
