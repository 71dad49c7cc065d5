"""The lineage that a turn declares. Retrieval is not causation, so lineage is graded.

| Grade   | Evidence                                                                          |
|---------|-----------------------------------------------------------------------------------|
| derived | Declared by the caller or a compaction; or copied from something in view          |
| exposed | The writer had it in view, as `view` defines that                                 |

No edge is stored: each is computed from the order of events, so the cost stays linear.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Literal

from whowrote.evidence.events import Content, Event, ForeignSpan, Intent, Outcome
from whowrote.rules.copies import original_of
from whowrote.rules.facts import AttemptFact, ReadFact, TurnFacts
from whowrote.rules.lazy import lazy
from whowrote.rules.statements import text_of
from whowrote.rules.view import visible

Basis = Literal["declared", "compaction", "text", "restore", "read"]
TIME = attrgetter("time")
_WRITES = Intent, Outcome, ForeignSpan


def values_written(events: Iterable[Event]) -> dict[str, Content | None]:
    """Return the values that a trace tried to write, by digest.

    A digest maps to None if it was written in several forms.
    """
    values: dict[str, Content | None] = {}
    for event in events:
        if isinstance(event, _WRITES):
            for write in event.changes if isinstance(event, ForeignSpan) else (event,):
                if (value := write.content) and values.setdefault(value.digest, value) != value:
                    values[value.digest] = None
    return values


class Declarations:
    """Walks one turn forwards, from its reads to the revisions declared to come of them."""

    def __init__(self, turn: TurnFacts) -> None:
        self._children: dict[object, list[AttemptFact]] = {}
        for attempt in turn.attempts:
            if attempt.is_revision and (intent := attempt.intent) is not None:
                parents = intent.derived_from
                for parent in (intent.compaction,) if parents is None else parents:
                    self._children.setdefault((attempt.branch, parent), []).append(attempt)

    def made_from(self, read: ReadFact) -> Iterator[tuple[AttemptFact, Basis]]:
        """Yield the revisions that are declared to come from a read.

        Each is yielded only once, so a compaction's revisions go to the first of its reads that is
        passed here.
        """
        for parent in (read.cited_as, *read.compactions):
            children = self._children.get((read.branch, parent), []) if parent else []
            while children and children[-1].time > read.time:
                yield children.pop(), "declared" if parent is read.cited_as else "compaction"


class Parentage:
    """Walks one turn backwards, from a revision to the reads that it is declared to come from."""

    def __init__(self, turn: TurnFacts) -> None:
        self.turn = turn

    @lazy
    def _reads_by_name(self) -> dict[object, list[int]]:
        index: dict[object, list[int]] = {}
        for position, read in enumerate(self.turn.reads):
            for name in (read.cited_as, *read.compactions):
                index.setdefault((read.branch, name), []).append(position)
        return index

    def declared_parents(self, attempt: AttemptFact) -> Iterator[tuple[int, Basis]]:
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


def count_answers(turn: TurnFacts) -> Callable[[ReadFact], tuple[int, int]]:
    """Return a function that counts the answers after a read, and the answers that quote it."""
    after: dict[tuple[str, str | None], list[int]] = {}
    for answer in turn.answers:
        for branch, time in visible(turn, answer.branch, answer.time).items():
            for digest in (None, *(answer.found or ())):
                after.setdefault((branch, digest), []).append(time)
    for times in after.values():
        times.sort()

    def count(read: ReadFact) -> tuple[int, int]:
        every, quoting = (
            after.get((read.branch, None), ()),
            after.get((read.branch, read.digest), ()),
        )
        return (
            len(every) - bisect_left(every, read.time),
            len(quoting) - bisect_left(quoting, read.time),
        )

    return count


def written_after(turn: TurnFacts, read: ReadFact) -> Iterator[AttemptFact]:
    """Yield the revisions of a turn that had a read in view, directly or through a hand-off."""
    for attempt in turn.attempts if turn.id else ():
        until = visible(turn, attempt.branch, attempt.time)
        if attempt.is_revision and read.time <= until.get(read.branch, -1):
            yield attempt


def derived_in_turn(turn: TurnFacts, read: ReadFact, value: Content | None) -> list[AttemptFact]:
    """Return one turn's revisions that are derived from a read, using only that turn's evidence."""
    original, sources = original_of(text_of(value)), [text_of(s.content) for s in turn.sources]
    copies = (
        attempt
        for attempt in (written_after(turn, read) if value and value.json else ())
        if original.is_copied_in(
            text_of(attempt.content), lambda: sources, in_place=attempt.record == read.record
        )
    )
    declared = (attempt for attempt, _ in Declarations(turn).made_from(read))
    return list({attempt.id: attempt for attempt in (*declared, *copies)}.values())
