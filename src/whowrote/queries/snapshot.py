"""One consistent view of the ledger at one time, which loads each trace at most once."""

import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from whowrote.errors import NotFoundError, UsageError
from whowrote.evidence.events import Content
from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.ledger.database import Session, read_meta, seconds_left
from whowrote.ledger.guard.policy import Policy, load_policy
from whowrote.ledger.indexes import unjudged
from whowrote.ledger.indexes.histories import (
    revisions_of_namespace,
    revisions_of_record,
    revisions_of_records,
)
from whowrote.ledger.indexes.names import names_starting, traces_starting
from whowrote.ledger.indexes.reads import readers_of
from whowrote.ledger.indexes.stretches import LongHistory, short_histories
from whowrote.ledger.indexes.traces import Join, StoredTrace, load_traces, read_in_outline
from whowrote.ledger.log.chunks import ValueReader
from whowrote.ledger.removal.tombstones import PRUNED_BEFORE
from whowrote.queries.nodes import Judged, Node, unrecorded_id
from whowrote.queries.results import moment
from whowrote.rules.assembly import assemble
from whowrote.rules.facts import AttemptFact, ReadFact
from whowrote.rules.history import History, StoredRevision, start_of
from whowrote.rules.lazy import lazy
from whowrote.rules.lineage import values_written
from whowrote.rules.statements import Text, text_of
from whowrote.settings import Settings

MIN_PREFIX = 4
_ID = re.compile(rf"[0-9a-f]{{{MIN_PREFIX},32}}").fullmatch
_LOAD_STEP = _KEPT_CHARACTERS = 2000


class Snapshot:
    def __init__(
        self,
        session: Session,
        settings: Settings,
        copied: Mapping[str, int],
        stuck: str | None = None,
        *,
        is_ranking_behind: bool = False,
    ) -> None:
        #: The query needs every trace to be ranked, and could not wait for that.
        self.is_ranking_behind = is_ranking_behind
        self.session, self.settings = session, settings
        self.copied = copied  # live producers whose journals were read just now
        self.stuck = stuck  # why evidence that is waiting could not be judged
        self.now = time.time_ns()
        self.skew, self.grace = int(settings.skew * 1e9), int(settings.grace * 1e9)
        self.overdue_before = self.now - self.grace
        self._export_delay = int(settings.export_delay * 1e9)
        self._reader = ValueReader(session)
        self._stored: dict[str, StoredTrace | None] = {}  # fetched, and not yet assembled
        self._values: dict[str, dict[str, Content | None]] = {}  # in those, by digest
        self._traces: dict[str, list[Judged]] = {}
        self._readers: dict[str, dict[str, list[Judged]]] = {}
        self._texts: dict[str, Text] = {}
        self._nodes: dict[str, Node | None] = {}
        self._histories: dict[str, History] = {}
        self._long_histories: dict[str, LongHistory] = {}
        self._namespaces: dict[str, dict[str, History]] = {}

    @lazy
    def pruned_before(self) -> datetime | None:
        before = read_meta(self.session, PRUNED_BEFORE)
        return moment(int(before)) if before else None

    @lazy
    def policy(self) -> Policy:
        return load_policy(self.session)

    @lazy
    def unjudged(self) -> int:
        """How many traces an answer may miss: those set aside, and those read only in outline."""
        return unjudged.count(self.session) + len(read_in_outline(self.session))

    @property
    def if_pruned(self) -> str:
        """Sentences to add to a "not found" message, if turns were pruned or are not judged."""
        before, count = self.pruned_before, self.unjudged
        pruned = f" Turns from before {before:%Y-%m-%d %H:%M:%S} UTC were pruned." if before else ""
        aside = (
            f" {count:,} trace(s) are not judged or read whole; see `whowrote audit`."
            if count
            else ""
        )
        return pruned + aside

    def fresh(self) -> "Snapshot":
        """Return a view of the same evidence with nothing loaded, for one page of a long job."""
        fresh = Snapshot(self.session, self.settings, self.copied, self.stuck)
        fresh.is_ranking_behind = self.is_ranking_behind
        fresh._reader = self._reader
        return fresh

    def is_overdue(self, since: int) -> bool:
        return since < self.overdue_before

    def fetch(self, traces: Iterable[str]) -> None:
        """Fetch traces together, ahead of their use. Each is assembled only if it is needed."""
        wanted = [
            t for t in dict.fromkeys(traces) if t not in self._traces and t not in self._stored
        ]
        for at in range(0, len(wanted), _LOAD_STEP):
            seconds_left(0)
            self._stored |= dict.fromkeys(step := wanted[at : at + _LOAD_STEP])
            self._stored |= load_traces(self.session, step, or_outlines=True, reader=self._reader)

    def load(self, traces: Iterable[str]) -> None:
        """Fetch and assemble traces together, ahead of their use."""
        wanted = [trace for trace in dict.fromkeys(traces) if trace not in self._traces]
        for at in range(0, len(wanted), _LOAD_STEP):
            seconds_left(0)
            self.fetch(step := wanted[at : at + _LOAD_STEP])
            for trace in step:
                self._assemble(trace)

    def _assemble(self, trace: str) -> None:
        all_judged = self._traces[trace] = []
        if (stored := self._stored.pop(trace)) is None:
            return
        turns, judgement = assemble(trace, stored.events, self._export_delay), stored.judgement
        for turn, joins in zip(turns, judgement.joins, strict=True):
            breach = judgement.breaches.get(turn.id)
            all_judged.append(judged := Judged(turn, joins, breach, is_only_turn=len(turns) == 1))
            for attempt in turn.attempts:
                self._nodes[attempt.id] = Node.of(judged, attempt)

    def turns(self, trace: str) -> list[Judged]:
        if trace not in self._traces:
            self.load([trace])
        return self._traces[trace]

    def readers_in(self, trace: str, revision: str) -> Sequence[Judged]:
        """Return a trace's turns that may have read or restored a revision.

        Others may be included.
        """
        if len(turns := self.turns(trace)) <= 1:
            return turns
        if trace not in self._readers:
            index = self._readers[trace] = {}
            for judged in turns:
                for id in {*judged.reads_of, *judged.restorers}:
                    index.setdefault(id, []).append(judged)
        return self._readers[trace].get(revision, ())

    def judged(self, turns: Sequence[tuple[str, str]]) -> list[Judged]:
        """Load the turns that these (trace id, turn id) pairs name, in the same order."""
        self.load(traces := {trace for trace, _ in turns})
        found = {(trace, each.turn.id): each for trace in traces for each in self._traces[trace]}
        return [found[turn] for turn in turns]

    def text(self, content: Content | None) -> Text:
        """Return a value's statements. A walk needs many values twice, so short ones are kept."""
        if content is None or content.json is None or len(content.json) > _KEPT_CHARACTERS:
            return text_of(content)
        if (text := self._texts.get(content.json)) is None:
            text = self._texts[content.json] = text_of(content)
        return text

    def content(self, revision: str, trace: str, digest: str) -> Content | None:
        """Return a revision's value, given its digest. This usually avoids assembling its turn."""
        if stored := self._stored.get(trace):
            if trace not in self._values:
                self._values[trace] = values_written(stored.events)
            if content := self._values[trace].get(digest):
                return content
        node = self.node(revision, trace)
        return node.content if node else None

    def node(self, revision: str, trace: str | None = None) -> Node | None:
        """Return a revision by its whole id, or None if it has been pruned or never was."""
        if revision not in self._nodes:
            for found in [trace] if trace else self.named(revision).values():
                for judged in self.turns(found):
                    if revision not in self._nodes and revision in judged.reads_of:
                        return self.unrecorded(judged.reads_of[revision][0][0].record, revision)
        return self._nodes.get(revision)

    def unrecorded(self, record: str, revision: str) -> Node | None:
        """Return a value that no recorded write left, from the first read that carried it."""
        if revision in self._nodes:
            return self._nodes[revision]
        node = None
        for judged, read, join in self.reads_of_unrecorded(record, revision):
            if node is None:
                place = record, read.store, read.seen.namespace, read.seen.key
                is_older = join.reason == "older-than-install"
                node = Node(revision, judged, *place, read.seen.content, read.ended, None, is_older)
            content = read.seen.content
            if content is not None and (content.json is not None or content.absent):
                node.content = content
                break
        self._nodes[revision] = node
        return node

    def reads_of_unrecorded(self, record: str, id: str) -> Iterator[tuple[Judged, ReadFact, Join]]:
        """Yield the reads of a value that no recorded write left, oldest first."""
        for trace in readers_of(self.session, [(record, id)])[0]:
            for judged in self.turns(trace):
                for read, join in judged.reads_of.get(id, ()):
                    if unrecorded_id(read, join) == id:
                        yield judged, read, join

    def load_histories(self, records: Iterable[str]) -> None:
        """Fetch histories together, ahead of their use."""
        wanted = [record for record in records if record not in self._histories]
        found = revisions_of_records(self.session, wanted) if wanted else {}
        for record, revisions in found.items():
            self._histories[record] = History(revisions, self.skew)

    def history(self, record: str) -> History:
        if record not in self._histories:
            self._histories[record] = History(revisions_of_record(self.session, record), self.skew)
        return self._histories[record]

    def load_short_histories(self, records: Iterable[str]) -> None:
        """Fetch together what `neighbour` and `held_before` need of these records.

        A long history is left to be read in stretches.
        """
        wanted = [r for r in records if r not in self._histories and r not in self._long_histories]
        short = short_histories(self.session, wanted) if wanted else {}
        for record in wanted:
            if record in short:
                self._histories[record] = History(short[record], self.skew)
            else:
                self._long_histories[record] = LongHistory(self.session, record, self.skew)

    def neighbour(self, attempt: AttemptFact | None, step: int) -> StoredRevision | None:
        """Return the revision of its record that began just before a write (-1), or after (1)."""
        if attempt is None or not attempt.is_revision:
            return None
        if isinstance(history := self._any_history(attempt.record), LongHistory):
            return history.neighbour(attempt.id, start_of(attempt), step)
        ordered, positions = history.by_beginning
        at = positions.get(attempt.id, len(ordered) + 1) + step
        return ordered[at] if 0 <= at < len(ordered) else None

    def previous(self, node: Node) -> Node | None:
        """Return the recorded write to the same record that began just before this one."""
        earlier = self.neighbour(node.attempt, -1)
        return self.node(earlier.id, earlier.trace) if earlier else None

    def held_before(self, attempt: AttemptFact) -> set[str]:
        """Return the ids of the revisions that a write may have replaced."""
        history = self._any_history(attempt.record)
        return {each.id for each in history.candidates(attempt)} - {attempt.id}

    def _any_history(self, record: str) -> History | LongHistory:
        if record not in self._histories:
            self.load_short_histories([record])
        return self._histories.get(record) or self._long_histories[record]

    def histories_in(self, namespace: str) -> dict[str, History]:
        """Return the history of each record in a namespace."""
        namespace = namespace[:NAMESPACE_WIDTH]
        if namespace not in self._namespaces:
            records: dict[str, list[StoredRevision]] = {}
            for revision in revisions_of_namespace(self.session, namespace):
                records.setdefault(revision.record, []).append(revision)
            histories = {record: History(own, self.skew) for record, own in records.items()}
            self._histories |= histories
            self._namespaces[namespace] = histories
        return self._namespaces[namespace]

    def named(self, prefix: str) -> dict[str, str]:
        """Return the ids of turns and revisions with this prefix, each with its trace."""
        prefix = prefix.strip().lower()
        if not _ID(prefix) or len(prefix) > 16:
            return {}
        return names_starting(self.session, prefix)

    def traces_named(self, prefix: str) -> list[str]:
        """Return the first few traces whose ids have this prefix."""
        if not _ID(start := prefix.strip().lower()):
            return []
        if len(start) == 32:
            return [start] if self.turns(start) else []
        return traces_starting(self.session, start)

    def find_revisions(self, prefix: str) -> list[Node]:
        return [node for id, trace in self.named(prefix).items() if (node := self.node(id, trace))]

    def find_turns(self, prefix: str) -> list[Judged]:
        """Return the turn with that id, or all the turns of the trace with that id."""
        found = {
            id: [judged for judged in self.turns(trace) if judged.turn.id == id]
            for id, trace in self.named(prefix).items()
        }
        if not any(found.values()):
            found = {trace: self.turns(trace) for trace in self.traces_named(prefix)}
        ids = [id for id, turns in found.items() if turns]
        require_unique(prefix, ids)
        return found[ids[0]] if ids else []

    def revision(self, prefix: str) -> Node:
        nodes = self.find_revisions(prefix)
        require_unique(prefix, [node.id for node in nodes])
        if not nodes:
            raise NotFoundError(
                f"No revision has the id {prefix[:40]!r}. Find one with `whowrote blame TEXT`."
                + self.if_pruned
            )
        return nodes[0]


def require_unique(prefix: str, ids: list[str]) -> None:
    if len(ids) > 1:
        raise UsageError(f"{prefix!r} is ambiguous: {', '.join(ids[:5])}. Give more of the id.")
