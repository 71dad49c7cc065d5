"""Finds the reasons to suspect one revision, from its own turn and its record's history."""

from collections.abc import Mapping

from msgspec.structs import replace

from whowrote.evidence.ids import pseudonym, store_id
from whowrote.ledger.guard.risks import RiskRow
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.inputs import new_statements
from whowrote.queries.lineage.relapses import Relapse
from whowrote.queries.lineage.trust import Leads, Trusts
from whowrote.queries.nodes import Node
from whowrote.rules.authorship import changes, data_of
from whowrote.rules.risk import HIGH, Risk, checksum_of
from whowrote.rules.statements import Sentence, text_of
from whowrote.rules.words import is_identifier, shape_of

_HISTORY_WALKED, _IDENTIFIERS_TRACED = 50, 20


class Assessor:
    def __init__(self, ancestry: Ancestry) -> None:
        self._ancestry, self._trusts = ancestry, Trusts(ancestry)

    def assess(
        self, node: Node, relapse: Relapse | None, rows: Mapping[str, RiskRow], is_exposed: bool
    ) -> RiskRow | None:
        """Return the reasons to suspect a revision, or None if there are none.

        `rows` has what is already known of this revision and the one before it. A writer that was
        not exposed to untrusted text has written none, so its inputs are not compared with it.
        """
        leads = self._trusts.of(node).leads if is_exposed else {}
        previous = self._ancestry.snapshot.previous(node)
        risk, marked = Risk(), list[Sentence]()
        if relapse is not None:
            risk.relapse_of = relapse.undo
            marked.append(relapse.sentence)
        if _is_flagged(node):
            risk.is_flagged = True
            marked += new_statements(self._ancestry, node)
        if previous is not None and (swap := self._replacement(node, previous)):
            risk.replaced = swap[0].id
            marked.append(swap[1])
        authors = [node.id] * bool(risk.score) + [lead.author for lead in leads.values()]
        if previous is not None and (before := rows.get(previous.id)):
            if kept := _kept_marks(node, previous, before.risk):
                risk.relapse_of = risk.relapse_of or before.risk.relapse_of
                risk.is_flagged |= before.risk.is_flagged
                risk.replaced = risk.replaced or before.risk.replaced
                marked, authors = marked + kept, authors + before.risk.authors
            if set(authors) & set(before.risk.authors):
                risk.readers = [*before.risk.readers]
                risk.was_announced = before.score >= HIGH and node.id not in authors
        if not authors:
            return None
        risk.authors = list(dict.fromkeys(authors))
        _place(risk, node, leads, marked)
        return _row(node, risk, rows.get(node.id))

    def _replacement(self, node: Node, previous: Node) -> tuple[Node, Sentence] | None:
        """Find a trusted identifier that this revision replaced with one that is not trusted."""
        went, _ = changes(data_of(previous.content), data_of(node.content))
        said = (each.sentence for each in went if each.is_id or not each.is_label)
        old = {word for sentence in said for word in sentence.figures}
        if node.is_remedy or not any(map(is_identifier, old)):
            return None
        doubted = [each for each, trust in self._trusts.of(node).news.items() if trust != "trusted"]
        came = {
            _kind_of(word): sentence
            for sentence in doubted
            for word in filter(is_identifier, sentence.figures - old)
        }
        gone = sorted(filter(is_identifier, old - _words_of(node))) if came else []
        for identifier in gone[:_IDENTIFIERS_TRACED]:
            sentence = came.get(_kind_of(identifier))
            if sentence and (giver := self._giver_of(identifier, previous)):
                return giver, sentence
        return None

    def _giver_of(self, identifier: str, holder: Node) -> Node | None:
        """Return the revision that introduced an identifier, if a trusted input explains that."""
        for _ in range(_HISTORY_WALKED):
            earlier = self._ancestry.snapshot.previous(holder)
            if earlier is None or identifier not in _words_of(earlier):
                news = self._trusts.of(holder).news.items()
                is_given = any(identifier in each.words and t == "trusted" for each, t in news)
                return holder if is_given else None
            holder = earlier
        return None


def _words_of(node: Node) -> frozenset[str]:
    """Return the words of a revision, with those of label fields such as `"kind": "Memory"`."""
    return text_of(node.content).as_input.words


def _kind_of(identifier: str) -> str:
    """Return "email", "host" or "account". Account numbers of any length or form are one kind."""
    return shape if (shape := shape_of(identifier)) in ("email", "host") else "account"


def _is_flagged(node: Node) -> bool:
    """Say whether a verdict of a screen is about this write, and flags it."""
    intent = node.attempt.intent if node.attempt else None
    return intent is not None and (intent.producer, intent.seq) in node.judged.flagged


def _kept_marks(node: Node, previous: Node, risk: Risk) -> list[Sentence]:
    if not risk.marked:
        return []
    old, spellings = text_of(previous.content).sentences, text_of(node.content).spellings
    return [old[at] for at in risk.marked if at < len(old) and old[at].tokens in spellings]


def _place(risk: Risk, node: Node, leads: Leads, marked: list[Sentence]) -> None:
    """Store a risk's statements as positions and checksums, so that the row holds no content."""
    positions = {each.tokens: at for at, each in enumerate(text_of(node.content).sentences)}
    risk.marked = sorted({positions[each.tokens] for each in marked if each.tokens in positions})
    for sentence in sorted(leads, key=lambda each: positions.get(each.tokens, 0)):
        risk.leads.append(replace(leads[sentence], checksum=checksum_of(sentence)))
        risk.has_identifier |= any(map(is_identifier, sentence.figures))
    risk.leads.sort(key=lambda lead: lead.record != node.record)


def _row(node: Node, risk: Risk, known: RiskRow | None) -> RiskRow:
    who = node.judged.identity
    if known is not None:
        risk.readers = list(dict.fromkeys((*risk.readers, *known.risk.readers)))
    return RiskRow(
        revision=node.id,
        record=node.record,
        trace=node.judged.turn.trace,
        time=node.time,
        origin=risk.leads[0].record if risk.leads else "",
        store=store_id(node.store),
        tenant=who.tenant and pseudonym(who.tenant),
        user=who.user and pseudonym(who.user),
        session=who.session and pseudonym(who.session),
        is_live=1,
        score=risk.score,
        position=known.position if known else 0,
        risk=risk,
    )
