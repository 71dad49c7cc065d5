"""What a query walks over: judged turns, and their revisions."""

from operator import attrgetter

from msgspec import Struct

from whowrote.evidence.events import OUTSIDE_TURN, Content, Identity
from whowrote.evidence.ids import unrecorded_revision_id
from whowrote.ledger.indexes.traces import Join
from whowrote.queries.filters import Filter
from whowrote.queries.undo_results import REMEDY_TURN
from whowrote.rules.correlation import UNRECORDED
from whowrote.rules.facts import AttemptFact, ReadFact, TurnFacts
from whowrote.rules.lazy import lazy
from whowrote.rules.lineage import Parentage
from whowrote.rules.statements import PlacedSentence, Text, text_of

#: Sorts nodes, oldest first.
ORDER = attrgetter("time", "id")
_NOBODY = Identity()


class Judged:
    """A turn, with the revisions that its reads were matched to, and any misused identity."""

    def __init__(
        self, turn: TurnFacts, joins: list[Join], breach: str | None, *, is_only_turn: bool
    ) -> None:
        self.turn, self.joins, self.breach = turn, joins, breach
        who = turn.identity or _NOBODY
        if self.breach:
            who = Identity(None, who.user, who.session, who.credential, who.generation)
        self.identity = who
        #: It has no session and no other turn in its trace, so it shares its reads with no turn.
        self.is_alone = is_only_turn and not turn.conversations and who.session is None

    @property
    def is_remedy(self) -> bool:
        return self.turn.name == REMEDY_TURN

    @property
    def is_outside(self) -> bool:
        """Say whether the turn only recorded a change that someone unknown made to a file."""
        return self.turn.name == OUTSIDE_TURN

    @property
    def author(self) -> str | None:
        """The id of the turn that this turn's writes are credited to, or None if none is."""
        return None if self.is_outside else self.turn.id or None

    @lazy
    def parentage(self) -> Parentage:
        return Parentage(self.turn)

    @lazy
    def attempts_at(self) -> dict[str, int]:
        """For each write, how many attempts it took."""
        counts: dict[str, int] = {}
        for attempt in self.turn.attempts:
            counts[attempt.write] = counts.get(attempt.write, 0) + 1
        return counts

    @lazy
    def deleted(self) -> set[str]:
        """The records that the turn deleted."""
        return {e.record for e in self.turn.attempts if e.operation == "delete" and e.is_revision}

    @lazy
    def reads_of(self) -> dict[str, list[tuple[ReadFact, Join]]]:
        """For each revision, the reads that may have seen it."""
        index: dict[str, list[tuple[ReadFact, Join]]] = {}
        for read, join in zip(self.turn.reads, self.joins, strict=True):
            for id, _ in join.candidates:
                index.setdefault(id, []).append((read, join))
            if id := unrecorded_id(read, join):
                index.setdefault(id, []).append((read, join))
        return index

    @lazy
    def flagged(self) -> set[tuple[str, int | None]]:
        """The producer and seq of each intent that a screen flagged."""
        return {(each.producer, each.write) for each in self.turn.screenings if each.is_flagged}

    @lazy
    def restorers(self) -> dict[str, list[AttemptFact]]:
        """For each revision, the writes of an undo that put its value back."""
        index: dict[str, list[AttemptFact]] = {}
        for attempt in self.turn.attempts:
            if attempt.is_revision and attempt.intent and attempt.intent.restores:
                index.setdefault(attempt.intent.restores, []).append(attempt)
        return index


def unrecorded_id(read: ReadFact, join: Join) -> str:
    is_unrecorded = join.reason in UNRECORDED and read.digest
    return unrecorded_revision_id(read.record, read.digest) if is_unrecorded else ""


class Node(Struct, eq=False, gc=False):
    """A revision, with the turn that wrote it or, if none did, the first that read it."""

    id: str
    judged: Judged
    record: str
    store: str
    namespace: str
    key: str | None
    content: Content | None
    time: int
    attempt: AttemptFact | None
    is_older: bool = False  # than the install
    #: Of a long value: the statements that it was last compared with, and its lines like them.
    excerpt: tuple[list[str], Text] | None = None

    @classmethod
    def of(cls, judged: Judged, attempt: AttemptFact) -> "Node":
        place = attempt.record, attempt.store, attempt.namespace, attempt.key
        return cls(attempt.id, judged, *place, attempt.content, attempt.began, attempt)

    @property
    def order(self) -> tuple[int, str]:
        return self.time, self.id

    @property
    def is_remedy(self) -> bool:
        return self.judged.is_remedy

    @property
    def is_held(self) -> bool:
        """Whether this revision was written in a turn whose opening event has not arrived."""
        turn, attempt = self.judged.turn, self.attempt
        return bool(attempt and attempt.is_revision and turn.id and turn.identity is None)

    @property
    def is_edit(self) -> bool:
        """Say whether a remedy wrote this revision by removing statements from the value before."""
        intent = self.attempt and self.attempt.intent
        return bool(intent and intent.authors is not None and self.is_remedy)

    @property
    def remembered_authors(self) -> list[tuple[PlacedSentence, str]]:
        """For an erasure's edit: each statement, with the revision that introduced it."""
        intent = self.attempt and self.attempt.intent
        authors = intent.authors if intent and self.is_remedy else None
        statements = text_of(self.content).statements if authors else []
        return (
            list(zip(statements, authors, strict=True))
            if authors and len(authors) == len(statements)
            else []
        )

    @property
    def expires(self) -> bool:
        intent = self.attempt and self.attempt.intent
        return bool(intent and intent.options and intent.options.get("ttl"))

    def is_admitted_by(self, where: Filter) -> bool:
        who = self.judged.identity if self.attempt else _NOBODY
        return where.admits(who, self.store, self.time)
