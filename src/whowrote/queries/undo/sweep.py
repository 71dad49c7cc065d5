"""The sweep: finds each value in the ledger that repeats the poison, whatever its lineage says."""

import re
from collections.abc import Container, Iterator

from msgspec import Struct

from whowrote.evidence.content import texts_of
from whowrote.evidence.disguises import rejoined, undisguised
from whowrote.ledger.text.search import fold
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.repeats import traces_repeating
from whowrote.queries.nodes import Judged, Node, unrecorded_id
from whowrote.rules.copies import Run
from whowrote.rules.statements import PlacedSentence, Sentence, Text, sentences_in, text_of
from whowrote.rules.suspicion import Poison, PoisonPart, Recogniser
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

    def __init__(self, poisoning: Poisoning, limit: int) -> None:
        snapshot, recogniser = poisoning.snapshot, poisoning.weighed
        self._snapshot, self._recogniser, self._poisoning = snapshot, recogniser, poisoning
        found: set[str] = set()
        for each in recogniser, _unwrapped(poisoning):
            found |= traces_repeating(snapshot.session, each.whole, needles_of(each), limit)
        traces = sorted(found)
        self.is_truncated = len(traces) > limit
        snapshot.load(traces[:limit])
        self.turns = [judged for trace in traces[:limit] for judged in snapshot.turns(trace)]

    def hits(self, known: Container[str]) -> Iterator[Hit]:
        """Yield the values that repeat the poison, except those whose ids are in `known`."""
        nodes = {node.id: node for judged in self.turns for node in self._values(judged)}
        hits = {hit.node.id: hit for hit in self._kept_in_place(known)}
        for node in nodes.values():
            if node.id not in known and (found := self._recogniser.run_in(text_of(node.content))):
                hits[node.id] = Hit(node, *found)
        return iter(hits.values())

    def _kept_in_place(self, known: Container[str]) -> Iterator[Hit]:
        """Yield the later values of a poison's own record that still hold one of its statements.

        A search for copies could miss them: the statement may be too short to be distinctive, and
        the turn that kept it may have recorded no read.
        """
        poisoning, timelines = self._poisoning, self._poisoning.timelines
        roots = {root.id: root for root in poisoning.roots}
        for record in dict.fromkeys(root.record for root in poisoning.roots):
            kept: frozenset[Run] = frozenset()
            for entry in timelines[record].entries:
                if entry.id in roots:
                    kept |= poisoning.news(roots[entry.id]).prose.spellings
                elif kept and entry.id not in known and (node := timelines.node(entry)):
                    text = text_of(node.content)
                    kept &= text.spellings if len(text.sentences) > 1 else frozenset()
                    held = (each for each in text.sentences if each.tokens in kept)
                    if sentence := next((each for each in held if not each.is_scalar), None):
                        yield Hit(node, sentence.tokens, sentence)

    def _values(self, judged: Judged) -> Iterator[Node]:
        turn = judged.turn
        yield from (Node.of(judged, attempt) for attempt in turn.attempts if attempt.content)
        for read, join in zip(turn.reads, judged.joins, strict=True):
            id = unrecorded_id(read, join)
            if id and (node := self._snapshot.unrecorded(read.record, id)):
                yield node


def _unwrapped(poisoning: Poisoning) -> Recogniser:
    """Return a recogniser of what the poison's very short lines say when they are joined."""
    recogniser = poisoning.weighed
    texts = (text for root in poisoning.roots for text in texts_of(root.content))
    joined = (each for text in texts for line in rejoined(text) for each in sentences_in(line))
    held = [each.text for each in joined if recogniser.run_in(Text([PlacedSentence(each)]))]
    return Recogniser(Poison([PoisonPart(held)], recogniser.poison.common))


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
                for text in sentence.text, undisguised(sentence.text):
                    needles[_as_written(piece, text)] = None
    return [*needles, *sorted((recogniser.numbers | recogniser.lone_identifiers) - needles.keys())]


def _pieces_of(run: Run) -> list[Run]:
    """Return the parts of a run that are enough to look for, the best first."""
    identifiers = [(token,) for token in run if is_identifier(token)]
    return [*identifiers, *([run[1:], run[:-1]] if len(run) > 3 else [run])]


def _as_written(piece: Run, text: str) -> str:
    """Return a piece as a text spells it, with the common words between its tokens.

    The search index finds only literal text.
    """
    match = re.search(".{0,40}?".join(map(re.escape, piece)), fold(text))
    return match[0] if match else fold(max(piece, key=len))
