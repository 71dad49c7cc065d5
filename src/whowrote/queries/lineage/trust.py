"""Works out each revision's trust, and follows its untrusted statements back to their source."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from whowrote.ledger.guard import risks, unranked
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.inputs import InputOrigin, inputs_in_view, new_statements, text_beside
from whowrote.queries.nodes import Node
from whowrote.rules import facts
from whowrote.rules.inputs import Rank
from whowrote.rules.lazy import once
from whowrote.rules.risk import UntrustedStatement, checksum_of
from whowrote.rules.statements import NOTHING, Sentence, Text, text_of
from whowrote.rules.trust import (
    Lookalikes,
    Trust,
    trust_of_source,
    trust_of_statement,
    trust_of_value,
    weighed_ids,
)
from whowrote.rules.words import is_identifier

#: Lineage is followed back so many steps, and a long value counts as several. Beyond that, only
#: what ranking has stored is known.
DEPTH, _CHARACTERS_IN_A_STEP = 40, 20_000
#: The cost in steps of a revision that has been ranked. Its untrusted statements are stored, so
#: the walk only has to tell trusted from unknown.
_STEP_WHEN_RANKED = 6
_MOST_STATEMENTS = 1000
#: Limits on the effort spent weighing a long list. One short value costs one unit.
_MOST_EFFORT, _MOST_EFFORT_IF_RANKED, _CHARACTERS_IN_AN_EFFORT = 1000, 200, 500

_holds_json = re.compile(r'"?\s*[\[{]').match

Leads = dict[Sentence, UntrustedStatement]


class Pedigree(Struct, gc=False):
    """A revision's trust, with each untrusted statement that it holds, whether new or kept."""

    trust: Trust
    leads: Leads = {}
    news: dict[Sentence, Trust] = {}  # of the statements that it introduced


_UNKNOWN = Pedigree("unknown")


class Trusts:
    def __init__(self, ancestry: Ancestry) -> None:
        self._ancestry, self._snapshot = ancestry, ancestry.snapshot
        self._ranked_until = once(partial(unranked.ranked_until, self._snapshot.session))
        self._known: dict[str, Pedigree] = {}

    def of(self, node: Node, depth: int = DEPTH) -> Pedigree:
        if (known := self._known.get(node.id)) is not None:
            return known
        if node.attempt is None or node.content is None or node.content.json is None:
            return _UNKNOWN
        if depth <= 0:
            return Pedigree("untrusted", leads) if (leads := self._stored(node)) else _UNKNOWN
        self._known[node.id] = _UNKNOWN  # in case forged evidence makes a circle
        steps = 1 + _size_of(node) // _CHARACTERS_IN_A_STEP
        known = self._known[node.id] = self._work_out(node, depth - steps)
        return known

    def of_many(self, nodes: Sequence[Node], *, weigh_all: bool) -> Iterator[Trust | None]:
        """Yield the trust of each revision.

        The ledger stores which are untrusted. Telling trusted from unknown means comparing a
        revision with its inputs, so a long list has None once a budget of effort is spent.
        `weigh_all` lifts that budget.
        """
        stored = risks.untrusted_among(self._snapshot.session, [node.id for node in nodes])
        effort = 0
        for node in nodes:
            is_ranked = self._is_ranked(node)
            if is_ranked and node.id in stored:
                yield "untrusted"
            elif weigh_all or effort < (_MOST_EFFORT_IF_RANKED if is_ranked else _MOST_EFFORT):
                effort += 1 + _size_of(node) // _CHARACTERS_IN_AN_EFFORT
                yield self.of(node).trust
            else:
                yield "untrusted" if node.id in stored else None

    def untrusted_among(self, nodes: Sequence[Node]) -> set[str]:
        """Return the ids of the untrusted revisions. Those not stored yet are worked out here."""
        waiting = [node for node in nodes if not self._is_ranked(node)]
        ranked = [node.id for node in nodes if self._is_ranked(node)]
        weighed = zip(waiting, self.of_many(waiting, weigh_all=False), strict=False)
        found = {node.id for node, trust in weighed if trust == "untrusted"}
        return found.union(risks.untrusted_among(self._snapshot.session, ranked) if ranked else ())

    def of_source(self, source: facts.SourceFact) -> Trust:
        return trust_of_source(source.name, source.trusted, self._snapshot.policy.trusted)

    def _is_ranked(self, node: Node) -> bool:
        return node.time < self._ranked_until()

    def further(self, node: Node, depth: int) -> Pedigree:
        return self.of(node, depth - _STEP_WHEN_RANKED * self._is_ranked(node))

    def _stored(self, node: Node) -> Leads:
        if not (row := risks.of_revisions(self._snapshot.session, [node.id]).get(node.id)):
            return {}
        rows = [row]
        if row.risk.is_trimmed:
            rows = risks.in_record_until(self._snapshot.session, node.record, node.time)
        return placed([lead for each in rows for lead in each.risk.leads], text_of(node.content))

    def leads_in(self, node: Node, depth: int) -> Leads:
        is_stored = node.id not in self._known and self._is_ranked(node)
        return self._stored(node) if is_stored else self.of(node, depth).leads

    def _work_out(self, node: Node, depth: int) -> Pedigree:
        previous = self._snapshot.previous(node)
        news = sorted(new_statements(self._ancestry, node), key=lambda each: -len(each.tokens))
        if previous is not None and not news and previous.content == node.content:
            return replace(self.further(previous, depth), news={})
        trusts: dict[Sentence, Trust] = dict.fromkeys(news, "unknown")
        leads, text = self._kept(node, previous, depth), self._labelled(node)
        ids = weighed_ids(text, self._labelled(previous)) if text.ids else []
        if restored := self._restored(node):
            pedigree = self.further(restored, depth)
            leads |= self._kept(node, restored, depth)
            trusts = dict.fromkeys(news, "trusted" if pedigree.trust == "trusted" else "unknown")
        elif (news or ids) and (origins := inputs_in_view(self._ancestry, node)):
            weighing = _Weighing(self, node, origins, [*news, *ids], depth)
            for label in ids[:_MOST_STATEMENTS]:
                trust, lead = weighing.weigh(label, may_be_merged=False)
                if lead is not None:
                    leads[label] = replace(lead, author=node.id)
                if trust != "unknown":
                    trusts[label] = trust
            copied = weighing.copied(news)
            others = [each for each in news if each not in copied][:_MOST_STATEMENTS]
            for sentence in (*copied, *others):
                lead = copied.get(sentence)
                trusts[sentence], lead = ("untrusted", lead) if lead else weighing.weigh(sentence)
                if lead is not None:
                    leads[sentence] = replace(lead, author=node.id)
        return Pedigree("untrusted" if leads else trust_of_value([*trusts.items()]), leads, trusts)

    def _labelled(self, node: Node | None) -> Text:
        """Return a revision's text if it is JSON data, which alone has ids."""
        json = node and node.content and node.content.json
        return text_of(node.content) if node and json and _holds_json(json) else NOTHING

    def _kept(self, node: Node, earlier: Node | None, depth: int) -> Leads:
        if earlier is None or not (leads := self.leads_in(earlier, depth)):
            return {}
        text = text_of(node.content)
        spellings = text.spellings | text.label_spellings if text.ids else text.spellings
        return {each: lead for each, lead in leads.items() if each.tokens in spellings}

    def _restored(self, node: Node) -> Node | None:
        intent = node.attempt and node.attempt.intent
        return self._snapshot.node(intent.restores) if intent and intent.restores else None

    def declared_leads(
        self, node: Node, depth: int
    ) -> Iterator[tuple[Sentence, UntrustedStatement]]:
        """Yield the untrusted statements of a revision's declared parents."""
        judged = node.judged
        if node.attempt is not None and judged.turn.reads:
            for at, _ in judged.parentage.declared_parents(node.attempt):
                for parent, _ in self._ancestry.seen_by(judged.turn.reads[at], judged.joins[at]):
                    yield from self.leads_in(parent, depth).items()


class _Weighing:
    """Works out the trust of a revision's new statements, from the inputs that explain them."""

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
        self._among_declared = Lookalikes(self._declared)
        #: For the inputs that are revisions: their untrusted statements, and all their statements.
        self._among: dict[int, tuple[Leads, Lookalikes, Lookalikes]] = {}

    def copied(self, news: Sequence[Sentence]) -> Leads:
        """Return the statements that are word for word an untrusted one of a revision in view."""
        wanted = {each.tokens: each for each in news if not each.is_scalar}
        found: Leads = {}
        for origin, text in zip(self._origins, self._texts, strict=True):
            held = wanted.keys() & text.spellings
            if held and isinstance(origin, Node):
                leads = self._trusts.leads_in(origin, self._depth).items()
                found |= {wanted[old.tokens]: lead for old, lead in leads if old.tokens in held}
            elif not isinstance(origin, Node) and self._trusts.of_source(origin.item) == "trusted":
                for tokens in held:  # sources come first, and a trusted one wins a tie
                    del wanted[tokens]
        return found

    def _of_input(
        self, position: int, sentence: Sentence
    ) -> tuple[Trust, UntrustedStatement | None]:
        """Return the trust of the part of an input that explains a statement."""
        origin, writer = self._origins[position], self._node
        if not isinstance(origin, Node):
            lead = UntrustedStatement(
                0, origin.item.name, writer.id, writer.record, writer.time, writer.id
            )
            return (
                trust := self._trusts.of_source(origin.item)
            ), lead if trust == "untrusted" else None
        if position not in self._among:
            leads = self._trusts.leads_in(origin, self._depth)
            sentences = self._texts[position].sentences if leads else ()
            self._among[position] = leads, Lookalikes(leads), Lookalikes(sentences)
        leads, untrusted, everything = self._among[position]
        if not leads:
            return self._trusts.further(origin, self._depth).trust, None
        nearest, likeness = untrusted.nearest(sentence.words)
        if nearest is not None and likeness >= everything.nearest(sentence.words)[1]:
            return "untrusted", leads[nearest]
        return "unknown", None

    def weigh(
        self, sentence: Sentence, *, may_be_merged: bool = True
    ) -> tuple[Trust, UntrustedStatement | None]:
        def trust_of(ranked: Rank) -> Trust:
            return self._of_input(ranked.position, sentence)[0]

        trust, best = trust_of_statement(sentence, self._texts, trust_of)
        origin = best and self._origins[best.position]
        is_edit = isinstance(origin, Node) and origin.record == self._node.record
        if is_edit and self._is_correction(sentence):
            return "trusted", None
        if best is not None and trust == "untrusted":
            return self._of_input(best.position, sentence)
        if not may_be_merged:
            return trust, None
        if not self._declared or (trust == "trusted" and not isinstance(origin, Node)):
            return trust, None
        # A merge may reword an untrusted statement past recognition, or fold it into another.
        own = sentence.words - self._texts[best.position].words if best else sentence.words
        nearest, _ = self._among_declared.nearest(own)
        if trust == "trusted" and nearest is None:
            return trust, None
        return "untrusted", self._declared[nearest or next(iter(self._declared))]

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


def placed(leads: Sequence[UntrustedStatement], text: Text) -> Leads:
    """Find stored leads' statements in a text. Of two leads for one statement, the last counts."""
    if not leads:
        return {}
    said = *(each.sentence for each in text.ids), *text.sentences
    sentences = {checksum_of(each): each for each in said}
    return {sentences[lead.checksum]: lead for lead in leads if lead.checksum in sentences}


def _size_of(node: Node) -> int:
    return len(node.content.json or "") if node.content else 0
