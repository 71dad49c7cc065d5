"""Finds the revision that introduced each statement of a value, and its likely source."""

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from whowrote.evidence.escapes import embedded_json, json_lines
from whowrote.queries import results
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.inputs import (
    InputOrigin,
    Ranked,
    describe_input,
    inputs_in_view,
    text_beside,
)
from whowrote.queries.lineage.renames import renamed_from
from whowrote.queries.nodes import Node
from whowrote.rules.authorship import (
    Authorship,
    Claim,
    Introduced,
    claim_of,
    data_of,
    is_long,
    wording_of,
)
from whowrote.rules.history import DELETED
from whowrote.rules.inputs import rank
from whowrote.rules.statements import PlacedSentence, Sentence, Text, sentences_in, text_of

#: Unless a query asks only for authors, it walks at most this many revisions in all, and describes
#: at most this many statements.
REVISIONS_WALKED, STATEMENTS_DESCRIBED = 5000, 20_000
INPUTS_LISTED = 3
#: So many revisions are loaded together, or fewer if they are long.
_PAGE, _PAGE_IF_LONG = 64, 16


class Introduction(NamedTuple):
    """Statements that one revision introduced."""

    ancestry: Ancestry  # the one that `node` belongs to
    node: Node
    found: list[Introduced]
    proved: bool  # False if an earlier value is unknown, and may have held them
    replaced: list[PlacedSentence]  # what the revision took out of its record
    before: str = ""  # the revision that it was compared with


class Authors:
    def __init__(self, ancestry: Ancestry, reach: float = REVISIONS_WALKED) -> None:
        self._ancestry, self._reach = ancestry, reach
        self.timelines = Timelines(ancestry.snapshot)
        self._described: dict[str, dict[Claim, results.Statement]] = {}

    def introducer(self, node: Node, sentence: Sentence) -> tuple[Node, Sentence, bool]:
        """Return the revision that brought a statement into its record.

        Also return the statement as that revision wrote it, and whether the attribution is proved.
        """
        statements, wording = text_of(node.content).statements, wording_of(sentence)
        wanted = [at for at, each in enumerate(statements) if wording_of(each.sentence) == wording]
        for each in self._walk(node, Authorship(node.content, statements, wanted[:1])):
            for _, written in each.found:
                first = self._ancestry.snapshot.node(each.node.id, each.node.judged.turn.trace)
                return first or node, written, each.proved
        return node, sentence, True

    def in_record(self, node: Node, claims: Container[Claim]) -> dict[Claim, str]:
        """Map each of `claims` to the id of the revision that brought it into `node`'s record."""
        statements = text_of(node.content).statements
        wanted = [at for at, each in enumerate(statements) if claim_of(each) in claims]
        steps = self._walk(node, Authorship(node.content, statements, wanted))
        return {claim_of(statements[at]): step.node.id for step in steps for at, _ in step.found}

    def add_statements(self, nodes: Iterable[Node], revisions: Sequence[results.Revision]) -> None:
        """Fill in `statements`, oldest first while the limits allow, and always for the last."""
        by_id, left = {node.id: node for node in nodes}, STATEMENTS_DESCRIBED
        self.timelines.load(node.record for node in by_id.values())
        for revision in revisions:
            if (left > 0 and self._reach > 0) or revision is revisions[-1]:
                revision.statements = self.describe(by_id[revision.revision], with_labels=False)
                left -= len(revision.statements)

    def describe(self, node: Node, *, with_labels: bool) -> list[results.Statement]:
        text = text_of(node.content)
        statements, said = text.statements, set(text.sentences)
        wanted = [at for at, each in enumerate(statements) if with_labels or each.sentence in said]
        authors: dict[int, results.Statement] = {}
        # Each job is a revision, and a map from its own statements to positions in `statements`.
        jobs = [(node, {at: [at] for at in wanted})]
        while jobs:
            value, standing_for = jobs.pop()
            for at, author, copied in self._authors_in_record(value, standing_for):
                for position in standing_for[at]:
                    authors[position] = author
                if copied and self._reach > 0:
                    _add_job(jobs, *copied, standing_for[at])
        lines = list(_line_numbers(data_of(node.content), statements))
        described = [
            replace(
                authors[at],
                text=statements[at].sentence.text,
                path=list(statements[at].path),
                line=lines[at],
            )
            for at in wanted
        ]
        claims = (claim_of(statements[at]) for at in wanted)
        self._described[node.id] = dict(zip(claims, described, strict=True))
        return described

    def _authors_in_record(
        self, node: Node, wanted: Iterable[int]
    ) -> Iterator[tuple[int, results.Statement, tuple[Node, int] | None]]:
        """Yield each position with its author, and with its original if it was copied."""
        statements = text_of(node.content).statements
        authorship = Authorship(node.content, statements, wanted)
        for step in self._walk(node, authorship):
            origins, texts = _inputs_of(step) if step.found else ([], [])
            for at, sentence in step.found:
                ranks = [] if statements[at].is_label else rank([sentence], texts)
                best = [
                    Ranked(origins[r.position], texts[r.position], r) for r in ranks[:INPUTS_LISTED]
                ]
                yield at, _author(step, best), self._original(step, sentence, best)
            if known := self._described.get(step.before):
                for at, claims in authorship.settle(known).items():
                    yield at, max((known[claim] for claim in claims), key=attrgetter("time")), None

    def _original(
        self, step: Introduction, sentence: Sentence, best: list[Ranked]
    ) -> tuple[Node, int] | None:
        """Return the revision and position from which a statement was provably copied verbatim."""
        if not (best and isinstance(best[0].origin, Node)):
            return None
        # A session may have read several revisions that hold it, and only one of them is linked.
        holders = [
            each.origin
            for each in best
            if isinstance(each.origin, Node) and sentence.tokens in each.text.spellings
        ]
        links = step.ancestry.links(step.node) if best[0].origin in holders else ()
        records = {holder.record for holder in holders}
        linked = (k.parent for k in links if k.proved and k.parent.record in records)
        if (parent := next(linked, None)) is None:
            return None
        wording = wording_of(sentence)
        for at, each in enumerate(text_of(parent.content).statements):
            if wording_of(each.sentence) == wording:
                own = self._ancestry.snapshot.node(parent.id, parent.judged.turn.trace)
                return (own, at) if own else None
        return None

    def _walk(self, node: Node, authorship: Authorship) -> Iterator[Introduction]:
        """Yield each revision from this one back, until no statement is left without its author."""
        ancestry, proved = self._ancestry, True
        earlier = self._earlier(node)
        undo = None
        while True:
            yield from _remembered(ancestry, node, authorship)
            if not authorship.pending:
                return
            if self._reach <= 0:
                yield Introduction(ancestry, node, authorship.give_up(), False, [])
                return
            self._reach -= 1
            if origin := renamed_from(ancestry, node):
                earlier = chain([(origin.id, ancestry, origin)], self._earlier(origin))
            id, its_ancestry, older = next(earlier, ("", ancestry, None))
            if id and (older is None or (older.content and older.content.json is None)):
                proved = False  # it was pruned, erased or not kept
                continue
            value = older.content if older else None
            found, replaced = authorship.step_back(value, is_undo=node.is_remedy)
            yield (step := Introduction(ancestry, node, found, proved, replaced, id))
            undo = undo or (step if node.is_remedy else None)
            if older is None:  # anything left is what an undo put back from a value now unknown
                yield (undo or step)._replace(found=authorship.give_up(), proved=False, before="")
                return
            ancestry, node, proved = its_ancestry, older, True

    def _earlier(self, node: Node) -> Iterator[tuple[str, Ancestry, Node | None]]:
        """Yield the values that the record surely held before, newest first.

        After the first few, each page is loaded apart, so that a long history is never held whole.
        """
        timeline, ancestry = self.timelines[node.record], self._ancestry
        end, size = timeline.positions.get(node.id, 0) if node.key is not None else 0, 1
        most = _PAGE_IF_LONG if is_long(node.content) else _PAGE
        while end > 0:
            page = [each for each in timeline.entries[max(0, end - size) : end] if each.is_proved]
            if size == most:
                ancestry = Ancestry(ancestry.snapshot.fresh())
            ancestry.snapshot.load(each.trace for each in page if each.trace)
            for entry in reversed(page):
                older = ancestry.snapshot.node(entry.id, entry.trace)
                is_unknown = older is not None and not older.content and entry.digest != DELETED
                yield entry.id, ancestry, None if is_unknown else older
            end, size = end - size, min(2 * size, most)


def _remembered(ancestry: Ancestry, edit: Node, authorship: Authorship) -> Iterator[Introduction]:
    """Yield the authors that an erasure's edit recorded for the statements that it kept.

    Those authors' own values were erased, so they cannot be found by comparing.
    """
    if not (remembered := edit.remembered_authors):
        return
    nodes = {id: ancestry.snapshot.node(id) for _, id in remembered if id}
    known = {
        claim_of(each): (node, each.sentence) for each, id in remembered if (node := nodes.get(id))
    }
    found: dict[Node, list[Introduced]] = {}
    for at, claims in authorship.settle(known).items():
        node, sentence = max((known[claim] for claim in claims), key=lambda pair: pair[0].time)
        found.setdefault(node, []).append(Introduced(at, sentence))
    yield from (Introduction(ancestry, node, own, True, []) for node, own in found.items())


def _add_job(
    jobs: list[tuple[Node, dict[int, list[int]]]],
    original: Node,
    at: int,
    positions: list[int],
) -> None:
    standing_for = next((each for node, each in jobs if node.id == original.id), None)
    if standing_for is None:
        jobs.append((original, standing_for := {}))
    standing_for.setdefault(at, []).extend(positions)


def _inputs_of(step: Introduction) -> tuple[list[InputOrigin], list[Text]]:
    """Return a revision's inputs and their texts.

    If its record's previous value is long, only the statements that the revision removed from it
    count.
    """
    origins, texts = inputs_in_view(step.ancestry, step.node), []
    for origin in origins:
        if (
            isinstance(origin, Node)
            and origin.record == step.node.record
            and is_long(origin.content)
        ):
            texts.append(Text(step.replaced))
        else:
            texts.append(text_beside(origin, [each.sentence for each in step.found]))
    return origins, texts


def _author(step: Introduction, best: list[Ranked]) -> results.Statement:
    node = step.node
    is_written = node.attempt is not None
    return results.Statement(
        text="",
        revision=node.id,
        turn=node.judged.author if is_written else None,
        user=node.judged.identity.user if is_written else None,
        time=results.moment(node.time),
        inputs=[*map(describe_input, best)],
        proved=step.proved,
    )


def _line_numbers(data: Any, statements: Sequence[PlacedSentence]) -> Iterator[int]:
    """Yield each statement's line within its own leaf or its JSON Lines, counting from 1."""
    parsed = cache(embedded_json)
    is_json_lines = isinstance(data, str) and len(json_lines(data) or ()) > 1
    for path, group in groupby(statements, key=attrgetter("path")):
        leaf, count = data, len(list(group))
        if is_json_lines:
            yield from [path[0] + 1] * count
            continue
        for step in path:
            leaf = (parsed(leaf) if isinstance(leaf, str) else leaf)[step]
        lines = enumerate(leaf.splitlines(), 1) if isinstance(leaf, str) else ()
        numbers = [number for number, line in lines for _ in sentences_in(line)]
        yield from (numbers + [1] * count)[:count]
