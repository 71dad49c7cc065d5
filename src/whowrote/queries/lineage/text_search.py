"""Finds the values, sources and answers that hold a text."""

from collections.abc import Iterator
from itertools import islice

from whowrote.evidence.content import texts_of
from whowrote.evidence.events import Content
from whowrote.ledger.database import Row
from whowrote.ledger.indexes.criteria import Criteria
from whowrote.ledger.text.retrieval import traces_of_turns
from whowrote.ledger.text.search import fold, searchable, searchable_value, tool_name
from whowrote.ledger.text.texts import traces_holding
from whowrote.queries import results
from whowrote.queries.answers import READS_LISTED
from whowrote.queries.filters import Filter
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.nodes import Judged, Node, unrecorded_id
from whowrote.queries.snapshot import Snapshot
from whowrote.rules import facts
from whowrote.rules.authorship import is_long
from whowrote.rules.pasted import Needle
from whowrote.rules.view import visible

_STEP = 200
#: To search up to this many traces of one person is quicker than to pick them from the index.
_FEW_TRACES = 300
_OTHERS_SEARCHED = 50
_OTHERS_PER_MATCH = 50
#: A folded search passes over at most this many revisions that only kept the text.
_MOST_CARRIERS = 5000


class TextSearch:
    """Looks through the traces that hold the text, oldest first, until the limit is met."""

    def __init__(
        self,
        snapshot: Snapshot,
        ancestry: Ancestry,
        query: str,
        where: Filter,
        limit: int,
        *,
        by_tool: bool = True,
        is_folded: bool = False,
    ) -> None:
        """Prepare a search. With `is_folded`, a revision that only kept the text is no match."""
        self._snapshot, self._ancestry, self._where, self._limit = snapshot, ancestry, where, limit
        self._needle, self._by_tool, self._is_folded = Needle(fold(query)), by_tool, is_folded
        self.filtered_out: set[str] = set()
        self._values: dict[str, Node] = {}
        self._lines: dict[str, frozenset[str]] = {}
        self._is_cut = False
        self.sources: list[tuple[Judged, facts.SourceFact]] = []
        self.answers: list[tuple[Judged, facts.AnswerFact]] = []

    @property
    def more(self) -> int:
        """A lower bound on the matches left out. All unsearched traces together count as one."""
        return self._is_cut + max(0, len(self._listed()) - self._limit)

    def run(self) -> None:
        unsearched = self._traces(self._limit + 2 * _STEP)
        for began, first in unsearched:
            if self._has_enough_before(began):
                self._is_cut = True
                break
            step = min(_STEP, self._limit)
            traces = sorted([first, *(trace for _, trace in islice(unsearched, step - 1))])
            self._snapshot.load(traces)
            for trace in traces:
                for judged in self._snapshot.turns(trace):
                    self._search(judged)
        self._sort()

    def run_without_values(self, most_traces: int | None = None) -> None:
        """Look only for sources and answers, which many values could otherwise crowd out."""
        unsearched = traces_holding(self._snapshot.session, self._needle.text, 2 * _STEP)
        traces = (trace for _, trace in unsearched)
        allowed = islice(traces, most_traces)
        while min(len(self.sources), len(self.answers)) < self._limit and (
            len(self.sources) + len(self.answers) <= _OTHERS_PER_MATCH * self._limit
        ):
            if not (step := list(islice(allowed, min(_STEP, self._limit)))):
                break
            self._snapshot.load(step)
            for judged in (judged for trace in step for judged in self._snapshot.turns(trace)):
                self._search_sources_and_answers(judged)
        self._is_cut = next(traces, None) is not None
        self._sort()

    def _traces(self, likely: int) -> Iterator[Row]:
        """Yield the traces to search, each with a time before which it holds no match.

        If the filter names someone, only the first few traces of others are searched. They show
        that the filter leaves something out.
        """
        session, where = self._snapshot.session, self._where
        holding = traces_holding(session, self._needle.text, likely)
        yield from (first := list(islice(holding, _OTHERS_SEARCHED * where.names_someone)))
        theirs = None
        if where.names_someone and len(first) == _OTHERS_SEARCHED:
            theirs = traces_of_turns(session, Criteria(where.tenant, where.user, where.session))
        if theirs is None:
            yield from holding
        elif len(wanted := set(theirs) - {trace for _, trace in first}) <= _FEW_TRACES:
            yield from ((0, trace) for trace in sorted(wanted))
        else:
            yield from (row for row in holding if row[1] in wanted)

    def _sort(self) -> None:
        for found in (self.sources, self.answers):
            found.sort(key=lambda pair: (pair[1].time, pair[0].turn.id, pair[0].turn.trace))

    def _has_enough_before(self, time: int) -> bool:
        """Say whether the search can stop before the trace that began at `time`.

        Only matches older than that count, as a long trace can hold newer matches than the next
        trace.
        """
        if time and len(self.sources) + len(self.answers) > _OTHERS_PER_MATCH * self._limit:
            return True
        return len(self._values) >= self._limit and (
            len(self._values) > self._limit + _MOST_CARRIERS
            or sum(node.time < time for node in self._listed().values()) >= self._limit
        )

    def carriers(self) -> dict[str, list[Node]]:
        """For each value that introduced the text, list the revisions after it that kept it."""
        by_record: dict[str, list[Node]] = {}
        for node in self._values.values():
            by_record.setdefault(node.record, []).append(node)
        repeated = {record: nodes for record, nodes in by_record.items() if len(nodes) > 1}
        self._snapshot.load_histories(repeated)
        found: dict[str, list[Node]] = {}
        for record, nodes in repeated.items():
            positions = self._snapshot.history(record).by_beginning[1]
            # A value from before the install comes before the first write.
            places = [(-1 if n.is_older else positions.get(n.id, -3), n) for n in nodes]
            first, last, before = "", -3, frozenset[str]()
            for position, node in sorted(places, key=lambda place: place[0]):
                lines = self._lines_with_text(node)
                if position == last + 1 and node.key is not None and lines <= before:
                    found.setdefault(first, []).append(node)
                else:
                    first = node.id
                last, before = position, lines
        return found

    def _lines_with_text(self, node: Node) -> frozenset[str]:
        """Return a revision's lines that hold the text.

        A revision that changes such a line is a new match, and has not only kept the text.
        """
        if node.id not in self._lines:
            lines = self._needle.lines_in(fold("\n".join(texts_of(node.content))))
            is_key = self._needle.is_in(fold(node.key or ""))
            self._lines[node.id] = frozenset([node.id] if is_key else lines)
        return self._lines[node.id]

    def _listed(self) -> dict[str, Node]:
        if not self._is_folded:
            return self._values
        folded = {node.id for nodes in self.carriers().values() for node in nodes}
        return {id: node for id, node in self._values.items() if id not in folded}

    def _holds(self, content: Content | None, key: str | None = None) -> bool:
        """Say whether a source, an answer or, given its `key`, a record's value holds the text."""
        own = searchable(content) if key is None else searchable_value(content)
        return any(self._needle.is_in(fold(text)) for text in (key or "", own))

    def _wrote(self, judged: Judged, attempt: facts.AttemptFact) -> bool:
        """Say whether a write's value holds the text. A long one that does is decoded once."""
        if is_long(attempt.content) and self._lines_with_text(Node.of(judged, attempt)):
            return True
        return self._holds(attempt.content, attempt.key)

    def _search(self, judged: Judged) -> None:
        turn = judged.turn
        written = (each for each in turn.attempts if each.is_revision or not turn.id)
        nodes = [self._snapshot.node(each.id) for each in written if self._wrote(judged, each)]
        for read, join in zip(turn.reads, judged.joins, strict=True):
            if (id := unrecorded_id(read, join)) and self._holds(read.seen.content, read.seen.key):
                nodes.append(self._snapshot.unrecorded(read.record, id))
        for node in filter(None, nodes):
            if node.is_admitted_by(self._where):
                self._values[node.id] = node
            else:
                self.filtered_out.add(node.id)
        self._search_sources_and_answers(judged)

    def _search_sources_and_answers(self, judged: Judged) -> None:
        """Collect a turn's matching sources and answers, if it passes the store filter."""
        turn, who, store = judged.turn, judged.identity, self._where.store
        if store not in (None, *(r.store for r in turn.reads), *(a.store for a in turn.attempts)):
            return

        def is_match(item: facts.SourceFact | facts.AnswerFact) -> bool:
            is_tool = self._by_tool and isinstance(item, facts.SourceFact)
            is_named = is_tool and fold(tool_name(item.name or "")) == self._needle.text
            is_found = is_named or self._holds(item.content)
            return is_found and self._where.admits(who, None, item.time)

        self.sources += ((judged, source) for source in turn.sources if is_match(source))
        self.answers += ((judged, answer) for answer in turn.answers if is_match(answer))

    def best(self) -> tuple[results.MatchedBy, list[Node]]:
        """Return the best kind of match, and its revisions.

        Values that hold the text come first, then what was written after a matching source, then
        what was read before a matching answer.
        """
        nodes = self._listed()
        matched_by: results.MatchedBy = "value" if nodes else "nothing"
        if not nodes and self.sources:
            matched_by, nodes = "source", self.written_after_sources()
        if not nodes and self.answers:
            matched_by, nodes = "answer", self._read_before_answers()
        in_store = (node for node in nodes.values() if self._where.store in (None, node.store))
        return matched_by, sorted(in_store, key=lambda node: node.order)

    def written_after_sources(self) -> dict[str, Node]:
        first: dict[Judged, dict[str, int]] = {}
        for judged, source in self.sources:
            first.setdefault(judged, {}).setdefault(source.branch, source.time)
        return {
            attempt.id: Node.of(judged, attempt)
            for judged, times in first.items()
            for attempt in judged.turn.attempts
            for branch, until in visible(judged.turn, attempt.branch, attempt.time).items()
            if attempt.is_revision and times.get(branch, until + 1) <= until
        }

    def _read_before_answers(self) -> dict[str, Node]:
        return {
            node.id: node
            for judged, answer in self.answers[: self._limit]
            for read in self._ancestry.in_view.all_reads(
                judged, answer.branch, answer.time, READS_LISTED
            )
            for node, proved in self._ancestry.seen_by(*read)
            if proved
        }
