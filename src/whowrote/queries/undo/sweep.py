"""The sweep: finds each value in the ledger that repeats the poison, whatever its lineage says."""

import re
from collections.abc import Container, Iterator

from msgspec import Struct

from whowrote.ledger.search import fold
from whowrote.queries.lineage.repeats import traces_repeating
from whowrote.queries.nodes import Judged, Node, unrecorded_id
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.copies import Run
from whowrote.rules.statements import Sentence, text_of
from whowrote.rules.suspicion import Recogniser
from whowrote.rules.words import is_identifier


class Hit(Struct, gc=False):
    node: Node
    run: Run
    sentence: Sentence  # the revision's statement that holds the run


class Sweep:
    """Searches the ledger for the poison's text.

    `turns` holds the turns that have some of it, and `hits` yields their values that repeat a
    distinctive run.
    """

    def __init__(self, snapshot: Snapshot, recogniser: Recogniser, limit: int) -> None:
        self._snapshot, self._recogniser = snapshot, recogniser
        needles = needles_of(recogniser)
        traces = sorted(traces_repeating(snapshot.session, recogniser.whole, needles, limit))
        self.is_truncated = len(traces) > limit
        snapshot.load(traces[:limit])
        self.turns = [judged for trace in traces[:limit] for judged in snapshot.turns(trace)]

    def hits(self, known: Container[str]) -> Iterator[Hit]:
        """Yield the values that repeat the poison, except those whose ids are in `known`."""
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


def needles_of(recogniser: Recogniser) -> list[str]:
    """Return a few strings to search for. Each distinctive run of the poison holds one."""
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
    """Return a piece as the sentence spells it, with the common words between its tokens.

    The search index finds only literal text.
    """
    match = re.search(".{0,40}?".join(map(re.escape, piece)), fold(sentence.text))
    return match[0] if match else fold(max(piece, key=len))
