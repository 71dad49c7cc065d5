"""The sweep: finds each value in the ledger that repeats the poison, whatever its lineage says."""

import re
from collections.abc import Container, Iterator

from msgspec import Struct

from whowrote.ledger.passages import Holders
from whowrote.ledger.search import fold
from whowrote.ledger.texts import first_traces_holding
from whowrote.queries.nodes import Judged, Node, unrecorded_id
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.copies import Run, starts_in
from whowrote.rules.statements import Sentence, text_of
from whowrote.rules.suspicion import Recogniser
from whowrote.rules.words import is_identifier

#: One search costs about as much as reading so many rows of text.
_ROWS_FOR_A_SEARCH = 50
_FEW_SEARCHES = 32
_PAGE = 2000


class Hit(Struct, gc=False):
    node: Node
    run: Run
    sentence: Sentence  # the statement of it that holds the run


class Sweep:
    """`turns` holds some text of the poison, and `hits` those of their values that repeat a run."""

    def __init__(self, snapshot: Snapshot, recogniser: Recogniser, limit: int) -> None:
        self._snapshot, self._recogniser, self._limit = snapshot, recogniser, limit
        traces = sorted(self._traces())
        self.is_truncated = len(traces) > limit
        snapshot.load(traces[:limit])
        self.turns = [judged for trace in traces[:limit] for judged in snapshot.turns(trace)]

    def hits(self, known: Container[str]) -> Iterator[Hit]:
        """Values that are `known` already are not compared."""
        nodes = {node.id: node for judged in self.turns for node in self._values(judged)}
        for node in nodes.values():
            if node.id not in known and (found := self._recogniser.run_in(text_of(node.content))):
                yield Hit(node, *found)

    def _values(self, judged: Judged) -> Iterator[Node]:
        turn = judged.turn
        yield from (Node.of(judged, attempt) for attempt in turn.attempts if attempt.content)
        for read, join in zip(turn.reads, judged.joins, strict=True):
            id = unrecorded_id(read, join)
            if id and (node := self._snapshot.unrecorded(read.record, id)):
                yield node

    def _traces(self) -> set[str]:
        session, needles = self._snapshot.session, needles_of(self._recogniser)
        is_many = len(needles) > _FEW_SEARCHES
        if is_many and session.count_text() < len(needles) * _ROWS_FOR_A_SEARCH:
            return set(self._scan())
        found: set[str] = set()
        for needle in needles:
            if len(found) <= self._limit:
                found.update(first_traces_holding(session, needle, self._limit + 1))
        return found

    def _scan(self) -> Iterator[str]:
        starts, last = self._recogniser.whole.runs.keys(), 0
        holders = Holders(self._snapshot.session)
        while rows := self._snapshot.session.read_text(last, _PAGE):
            last = rows[-1][0]
            for _, owner, began, body in rows:
                if not starts.isdisjoint(starts_in(Sentence(body))):
                    yield from (trace for _, trace in holders.of(began, owner))


def needles_of(recogniser: Recogniser) -> list[str]:
    """Return few pieces of the poison's text, such that each distinctive run holds one of them."""
    by_sentence: dict[Sentence, list[Run]] = {}
    for runs in recogniser.whole.runs.values():
        for run, sentence in runs.items():
            if recogniser.is_rare(run):
                by_sentence.setdefault(sentence, []).append(run)
    needles: dict[str, None] = {}
    for sentence, own in by_sentence.items():
        pieces: set[Run] = set()
        for run in sorted(own, key=lambda run: not any(map(is_identifier, run))):
            if pieces.isdisjoint(_pieces_of(run)):
                pieces.add(piece := _pieces_of(run)[0])
                needles[_as_written(piece, sentence)] = None
    return list(needles)


def _pieces_of(run: Run) -> list[Run]:
    """Return the parts of a run that are enough to look for, the best first."""
    identifiers = [(token,) for token in run if is_identifier(token)]
    return [*identifiers, *([run[1:], run[:-1]] if len(run) > 3 else [run])]


def _as_written(piece: Run, sentence: Sentence) -> str:
    """The index finds literal text, so put back the common words between the tokens."""
    match = re.search(".{0,40}?".join(map(re.escape, piece)), fold(sentence.text))
    return match[0] if match else fold(max(piece, key=len))
