"""Works out each revision's trust, and follows its untrusted statements back to their source."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from whowrote.ledger import risks, unranked
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.inputs import InputOrigin, inputs_in_view, new_statements, text_beside
from whowrote.queries.nodes import Node
from whowrote.rules.inputs import Rank
from whowrote.rules.lazy import once
from whowrote.rules.risk import Lead
from whowrote.rules.statements import Sentence, Text, text_of
from whowrote.rules.trust import Trust, trust_of_source, trust_of_statement, trust_of_value
from whowrote.rules.words import is_identifier

#: Lineage is followed back so many steps, and a long value counts as several. Beyond that, only
#: what ranking has stored is known.
DEPTH, _CHARACTERS_IN_A_STEP = 40, 20_000
#: The cost in steps of a revision that has been ranked. Its untrusted statements are stored, so
#: the walk only has to tell trusted from unknown.
_STEP_WHEN_RANKED = 6
_MOST_STATEMENTS = 1000

Leads = dict[Sentence, Lead]


class Pedigree(Struct, gc=False):
    """A revision's trust, with each untrusted statement that it holds, whether new or kept."""

    trust: Trust
    leads: Leads = {}
    news: dict[Sentence, Trust] = {}  # of the statements that it introduced


_UNKNOWN = Pedigree("unknown")


class Trusts:
    def __init__(self, ancestry: Ancestry) -> None:
        self._ancestry, self._snapshot = ancestry, ancestry.snapshot
        self._ranked_until = once(lambda: unranked.ranked_until(self._snapshot.session))
        self._known: dict[str, Pedigree] = {}

    def of(self, node: Node, depth: int = DEPTH) -> Pedigree:
        if (known := self._known.get(node.id)) is not None:
            return known
        if node.attempt is None or node.content is None or node.content.json is None:
            return _UNKNOWN
        if depth <= 0:
            return Pedigree("untrusted", leads) if (leads := self._stored(node)) else _UNKNOWN
        self._known[node.id] = _UNKNOWN  # in case forged evidence makes a circle
        steps = 1 + len(node.content.json) // _CHARACTERS_IN_A_STEP
        known = self._known[node.id] = self._work_out(node, depth - steps)
        return known

    def _is_ranked(self, node: Node) -> bool:
        return node.time < self._ranked_until()

    def _further(self, node: Node, depth: int) -> Pedigree:
        return self.of(node, depth - _STEP_WHEN_RANKED * self._is_ranked(node))

    def _stored(self, node: Node) -> Leads:
        if not (row := risks.of_revisions(self._snapshot.session, [node.id]).get(node.id)):
            return {}
        sentences = text_of(node.content).sentences
        leads = (lead for lead in row.risk.leads if lead.position < len(sentences))
        return {sentences[lead.position]: lead for lead in leads}

    def _leads(self, node: Node, depth: int) -> Leads:
        is_stored = node.id not in self._known and self._is_ranked(node)
        return self._stored(node) if is_stored else self.of(node, depth).leads

    def _work_out(self, node: Node, depth: int) -> Pedigree:
        previous = previous_of(self._ancestry, node)
        news = sorted(new_statements(self._ancestry, node), key=lambda each: -len(each.tokens))
        if previous is not None and not news and previous.content == node.content:
            return replace(self._further(previous, depth), news={})
        trusts: dict[Sentence, Trust] = dict.fromkeys(news, "unknown")
        leads = self._kept(node, previous, depth)
        if restored := self._restored(node):
            pedigree = self._further(restored, depth)
            leads |= self._kept(node, restored, depth)
            trusts = dict.fromkeys(news, "trusted" if pedigree.trust == "trusted" else "unknown")
        elif news and (origins := inputs_in_view(self._ancestry, node)):
            weighing = _Weighing(self, node, origins, news, depth)
            for sentence in news[:_MOST_STATEMENTS]:
                trusts[sentence], lead = weighing.weigh(sentence)
                if lead is not None:
                    leads[sentence] = replace(lead, author=node.id)
        return Pedigree("untrusted" if leads else trust_of_value([*trusts.items()]), leads, trusts)

    def _kept(self, node: Node, earlier: Node | None, depth: int) -> Leads:
        if earlier is None or not (leads := self._leads(earlier, depth)):
            return {}
        spellings = text_of(node.content).spellings
        return {each: lead for each, lead in leads.items() if each.tokens in spellings}

    def _restored(self, node: Node) -> Node | None:
        intent = node.attempt and node.attempt.intent
        return self._snapshot.node(intent.restores) if intent and intent.restores else None

    def declared_leads(self, node: Node, depth: int) -> Iterator[tuple[Sentence, Lead]]:
        """Yield the untrusted statements of a revision's declared parents."""
        judged = node.judged
        if node.attempt is not None and judged.turn.reads:
            for at, _ in judged.parentage.declared_parents(node.attempt):
                for parent, _ in self._ancestry.seen_by(judged.turn.reads[at], judged.joins[at]):
                    yield from self._leads(parent, depth).items()

    def of_input(
        self, origin: InputOrigin, text: Text, sentence: Sentence, writer: Node, depth: int
    ) -> tuple[Trust, Lead | None]:
        """Return the trust of the part of an input that explains a statement."""
        if not isinstance(origin, Node):
            source = origin.item
            trust = trust_of_source(source.name, source.trusted)
            lead = Lead(0, source.name, writer.id, writer.record, writer.time, writer.id)
            return trust, lead if trust == "untrusted" else None
        pedigree = self._further(origin, depth)
        if not pedigree.leads:
            return pedigree.trust, None

        def likeness(other: Sentence) -> tuple[int, int]:
            shared = other.words & sentence.words
            return sum(map(is_identifier, shared)), len(shared)

        nearest = max(pedigree.leads, key=likeness)
        if likeness(nearest) >= max(map(likeness, text.sentences), default=(0, 0)):
            return "untrusted", pedigree.leads[nearest]
        return "unknown", None


class _Weighing:
    """Weighs the new statements of one revision against its inputs."""

    def __init__(
        self,
        trusts: Trusts,
        node: Node,
        origins: Sequence[InputOrigin],
        news: Sequence[Sentence],
        depth: int,
    ) -> None:
        self._trusts, self._node, self._origins, self._depth = trusts, node, origins, depth
        self._texts = [text_beside(origin, news) for origin in origins]
        self._declared = dict(trusts.declared_leads(node, depth))

    def _of_input(self, position: int, sentence: Sentence) -> tuple[Trust, Lead | None]:
        origin, text = self._origins[position], self._texts[position]
        return self._trusts.of_input(origin, text, sentence, self._node, self._depth)

    def weigh(self, sentence: Sentence) -> tuple[Trust, Lead | None]:
        def trust_of(ranked: Rank) -> Trust:
            return self._of_input(ranked.position, sentence)[0]

        trust, best = trust_of_statement(sentence, self._texts, trust_of)
        origin = best and self._origins[best.position]
        is_edit = isinstance(origin, Node) and origin.record == self._node.record
        if is_edit and self._is_correction(sentence):
            return "trusted", None
        if best is not None and trust == "untrusted":
            return self._of_input(best.position, sentence)
        if not self._declared or (trust == "trusted" and not isinstance(origin, Node)):
            return trust, None
        # A merge may reword an untrusted statement past recognition, or fold it into another.
        own = sentence.words - self._texts[best.position].words if best else sentence.words
        nearest = max(self._declared, key=lambda each: len(each.words & own))
        if trust == "trusted" and nearest.words.isdisjoint(own):
            return trust, None
        return "untrusted", self._declared[nearest]

    def _is_correction(self, sentence: Sentence) -> bool:
        """Say whether a statement has identifiers, and trusted sources gave every one of them."""
        wanted = set(filter(is_identifier, sentence.figures))
        given = (
            text.words
            for at, text in enumerate(self._texts)
            if not isinstance(self._origins[at], Node)
            and self._of_input(at, sentence)[0] == "trusted"
        )
        return bool(wanted) and not wanted.difference(*given)


def previous_of(ancestry: Ancestry, node: Node) -> Node | None:
    """Return the recorded write to the same record that began just before this one."""
    ordered, positions = ancestry.snapshot.history(node.record).by_beginning
    at = positions.get(node.id)
    return ancestry.snapshot.node(ordered[at - 1].id, ordered[at - 1].trace) if at else None
