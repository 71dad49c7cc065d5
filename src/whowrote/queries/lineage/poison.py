"""Works out what the poison is: what its revisions introduced, and the sources behind that."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from whowrote.evidence.events import Content
from whowrote.evidence.source_names import USER
from whowrote.ledger.indexes.readers import traces_before
from whowrote.ledger.text.search import fold
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.erased import heirs_of, is_only_form, without_borrowed
from whowrote.queries.lineage.families import Deed
from whowrote.queries.lineage.repeats import traces_repeating
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules import facts
from whowrote.rules.authorship import changes, claim_of, data_of, labels_set
from whowrote.rules.copies import Original, Quotations, Run
from whowrote.rules.inputs import EXPLAINS, passage_for, rank, supplied
from whowrote.rules.lazy import lazy
from whowrote.rules.statements import (
    NOTHING,
    TELLING_KEY_WORDS,
    PlacedSentence,
    Sentence,
    Text,
    text_of,
)
from whowrote.rules.suspicion import Poison, PoisonPart, Recogniser, common_words
from whowrote.rules.view import user_of
from whowrote.rules.words import tokens_of

#: A word's rarity is measured on this many earlier turns, as later ones may repeat the poison.
BACKGROUND_TURNS = 300
_BACKGROUND_CHARACTERS = 4000  # of each value or source
_NEEDLE_CHARACTERS = 80
_READS_TRIED = 200


class Origin:
    """A source that a root came from, and the passage of it that the root repeats or rewords."""

    def __init__(self, root: Node, source: Deed[facts.SourceFact], passage: list[Sentence]) -> None:
        self.root, self.source, self.passage = root, source, passage


class Confirmed(NamedTuple):
    """The statements that made a revision suspect. Its other statements are not poison."""

    text: Text
    is_new_wording: bool  # True if the poison's known wording would not match them


class Poisoning:
    """The poison of one walk: the text that its root revisions introduced.

    An erasure passes `subject`, the turns of the person to erase. All their sources are then part
    of the poison, but the same words from another person's own source belong to that other person.

    `confirmed` holds, by id, the roots that a person picked from the suspects of the other roots.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        roots: Sequence[Node],
        subject: Collection[Judged] | None = None,
        confirmed: Mapping[str, Confirmed] | None = None,
    ) -> None:
        self.snapshot, self.roots, self._confirmed = snapshot, roots, confirmed or {}
        self.subject = None if subject is None else dict.fromkeys(subject)
        self.ancestry, self.timelines = Ancestry(snapshot), Timelines(snapshot)
        self.in_view = self.ancestry.in_view
        self.timelines.load(root.record for root in roots)
        #: Edits that hold statements of erased roots. Each is a root too, for those statements.
        self.inherited: dict[str, Text] = {}
        self._bequeathed: set[str] = set()
        # When an erasure runs again, its roots include other users' revisions that the first run
        # erased.
        own = (root for root in roots if self.subject is None or root.judged in self.subject)
        for heir, text, ids in heirs_of(self.timelines, own):
            if self.subject is not None and is_only_form(text):
                continue
            self.roots, self.inherited[heir.id] = [*self.roots, heir], text
            self._bequeathed |= ids
        self._carries: dict[str | None, bool] = {}  # by the text of a source
        #: The statements that made revisions suspect. A tool result that quotes one clears
        #: nothing.
        self.suspected = Quotations()

    @lazy
    def is_take_back(self) -> bool:
        """Say whether an undo is itself being undone.

        The roots are then that undo's own writes, and the values that it restored are not poison to
        search for.
        """
        return bool(self.roots) and all(root.is_remedy for root in self.roots)

    def previous(self, node: Node) -> Node | None:
        """Return the revision that a revision replaced."""
        return self.timelines.node(self.timelines[node.record].before(node.id))

    def text_before(self, node: Node) -> Text:
        previous = self.previous(node)
        return text_of(previous.content) if previous else NOTHING

    def introduced(self, node: Node) -> Text:
        """Return a revision's new statements: those neither kept from before nor copied."""
        parents = (text_of(link.parent.content) for link in self.ancestry.links(node))
        fresh = text_of(node.content).without(self.text_before(node))
        news = fresh.without(*parents)
        # A copy whose only difference from its original is a count or a score introduces nothing.
        is_copy = fresh.prose is not fresh and all(each.is_scalar for each in news.sentences)
        return NOTHING if is_copy else news

    def confirmed_in(self, root: Node) -> list[Sentence]:
        """Return the statements for which a person has included a suspect, if they are known."""
        return self._confirmed[root.id].text.sentences if root.id in self._confirmed else []

    def news(self, root: Node) -> Text:
        """Return the statements of a root that count as poison.

        These are normally the statements that it introduced. If it introduced none, they are what
        it copied, or else its whole value. A root that only removed statements, moved them to other
        fields or changed a sign has none.
        """
        if root.id in self.inherited:
            return self.inherited[root.id]
        if root.id in self._confirmed:
            return self._confirmed[root.id].text
        news, whole = self._with_labels(root, self.introduced(root)), text_of(root.content)
        if self.subject is not None:
            return without_borrowed(self.ancestry, root, news, self.subject)
        if news.statements:
            return news
        copied = whole.without(before := self.text_before(root))
        if copied.statements or root.is_remedy:
            return copied if copied.statements else whole
        is_removal = bool(whole.statements) and whole.spellings < before.spellings
        return NOTHING if is_removal or self._adds_no_word(root) else whole

    def _with_labels(self, root: Node, news: Text) -> Text:
        """Return `news` plus the label fields, such as `payee_id`, that carry a root's meaning.

        Those labels are a key that is a sentence, an id that a source gave, and any label of an
        edit that changed nothing else.
        """
        whole, previous = text_of(root.content), self.previous(root)
        if not whole.labels or root.is_remedy:
            return news
        before = previous.content if previous else None
        is_alone = before is not None and before.json is not None
        is_alone = is_alone and not whole.without(text_of(before)).statements
        if not (is_alone or any(each.is_id for each in whole.statements)):
            return news
        labels = [
            PlacedSentence(each.sentence)
            for each in labels_set(data_of(before), data_of(root.content))
            if each.sentence.tokens not in news.spellings
            if is_alone
            or (each.is_key and len(each.sentence.words) >= TELLING_KEY_WORDS)
            or (each.is_id and self._is_from_a_source(root, each.sentence))
        ]
        return Text([*news.statements, *labels]) if labels else news

    def _is_from_a_source(self, root: Node, label: Sentence) -> bool:
        """Say whether every word of a label is in a source that the root's turn had in view.

        The turn's own user, tenant and session never count, as the program supplies them.
        """
        who, attempt = root.judged.identity, root.attempt
        own = {tokens_of(name) for name in (who.user, who.tenant, who.session) if name}
        if attempt is None or label.tokens in own or not label.words:
            return False
        sources = self.in_view.outside_sources(root.judged, attempt.branch, attempt.time)
        return supplied(label.words, (text_of(s.item.content) for s in sources)) == label.words

    def _adds_no_word(self, root: Node) -> bool:
        """Say whether a revision only changed signs, or moved statements to other fields."""
        previous = self.previous(root)
        if previous is None or not text_of(previous.content).statements:
            return False
        went, came = changes(data_of(previous.content), data_of(root.content))
        return not {*map(claim_of, came)} <= {*map(claim_of, went)}

    @lazy
    def _news_of_roots(self) -> list[tuple[Node, Text]]:
        known = {id for id, each in self._confirmed.items() if not each.is_new_wording}
        roots = (root for root in self.roots if root.id not in known)
        return [(root, news.prose) for root in roots if (news := self.news(root)).statements]

    @lazy
    def origins(self) -> list[Origin]:
        """For each statement of the poison, the source that explains it best, if any does."""
        found = []
        for root, news in self._news_of_roots if self.subject is None else ():
            if (attempt := root.attempt) is not None:
                sources = self.in_view.outside_sources(root.judged, attempt.branch, attempt.time)
                texts = [text_of(source.item.content) for source in sources]
                for sentence in news.sentences:
                    ranks = rank([sentence], texts)
                    # If sources tie, such as two fetches of one page, each is an origin.
                    for each in (r for r in ranks if r.score >= max(EXPLAINS, ranks[0].score)):
                        passage = passage_for(sentence, texts[each.position])
                        found.append(Origin(root, sources[each.position], passage))
        return found

    @lazy
    def _origin_digests(self) -> set[str]:
        return {origin.source.item.content.digest for origin in self.origins} - {""}

    @lazy
    def since(self) -> int:
        """The earliest time at which the poison, or the source that it came from, was in view."""
        times = [root.time if root.attempt else 0 for root in self.roots]
        times += (origin.source.time for origin in self.origins)
        return min([*times, *(judged.turn.began for judged in self.subject or ())], default=0)

    @lazy
    def recogniser(self) -> Recogniser:
        """The recogniser of the poison, before it knows which words are common.

        That is enough to find copies. `weighed` adds the common words.
        """
        parts = [_part(news, self._replaced(root, news)) for root, news in self._news_of_roots]
        contents = [r.content for r in self.roots if r.content and r.id not in self._bequeathed]
        for source in (s for judged in self.subject or () for s in judged.turn.sources):
            contents.append(source.content)
            if (text := text_of(source.content)).statements:
                parts.append(_part(text, []))
                parts[-1].is_fetched = source.name != USER
        passages = dict.fromkeys(each.text for origin in self.origins for each in origin.passage)
        is_blind = any(content.json is None for content in contents)
        return Recogniser(Poison(parts, [], [*passages], is_blind, self.subject is not None))

    def _replaced(self, root: Node, news: Text) -> list[Sentence]:
        """Return the statements of the previous value that a root removed or closely resembles."""
        kept, original = text_of(root.content).spellings, Original(news)
        return [
            each
            for each in self.text_before(root).sentences
            if each.tokens not in news.spellings
            if each.tokens not in kept or any(original.runs_in(each))
        ]

    @lazy
    def weighed(self) -> Recogniser:
        """The recogniser, once it knows which of the poison's words are common."""
        recogniser = self.recogniser
        if words := recogniser.whole.text.words:
            recogniser.set_common(common_words(words, [*map(self._words_in, self._background)]))
        return recogniser

    @lazy
    def _background(self) -> list[facts.TurnFacts]:
        snapshot = self.snapshot
        snapshot.load(traces := traces_before(snapshot.session, self.since, BACKGROUND_TURNS))
        turns = [judged.turn for trace in traces for judged in snapshot.turns(trace)]
        return [turn for turn in turns if turn.began < self.since][-BACKGROUND_TURNS:]

    @lazy
    def scalars(self) -> set[tuple[str, ...]]:
        """The flags and scores that came in with the poison, and that no earlier value had."""
        news = (each for root in self.roots for each in self.news(root).sentences)
        found = {each.tokens for each in news if each.is_scalar}
        for turn in self._background if found else ():
            earlier = (each.content for each in turn.attempts[:8] if each.time < self.since)
            for content in _small(earlier):
                found -= text_of(content).spellings
        return found

    def run_in(self, text: Text) -> Run | None:
        """Return a distinctive run of the poison that a text repeats, if there is one."""
        found = self.recogniser.run_in(text) and self.weighed.run_in(text)
        return found[0] if found else None

    def _words_in(self, turn: facts.TurnFacts) -> frozenset[str]:
        """Return a sample of a turn's words, for measuring which words are common.

        Earlier attempts at the same poison are left out, or they would make its words look common.
        """
        contents = [*(s.content for s in turn.sources[:8]), *(a.content for a in turn.attempts[:8])]
        texts = [text_of(c) for c in _small(contents) if c.digest not in self._origin_digests]
        if any(self.recogniser.is_restated_in(text) for text in texts):
            return frozenset()
        return frozenset().union(*(text.words for text in texts))

    def innocent_sources(
        self, judged: Judged, branch: str, time: int, since: int
    ) -> list[facts.SourceFact]:
        """Return the sources in view at a time that did not themselves carry the poison.

        The poison was in the turn's view from `since`.
        """
        sources = self.in_view.outside_sources(judged, branch, time)
        return [source.item for source in sources if self._is_innocent(source, since)]

    def _is_innocent(self, source: Deed[facts.SourceFact], since: int) -> bool:
        content = source.item.content
        if self.subject is None:
            if content.digest in self._origin_digests:
                return self._is_anothers_words(source)
        elif source.judged in self.subject:
            return False
        if source.item.name == USER:
            return True
        if self.subject is not None and source.time < since and not self._follows_a_recall(source):
            return True
        if content.json not in self._carries:
            self._carries[content.json] = self.recogniser.is_carried_by(text_of(content))
        return not (self._carries[content.json] or self._quotes_a_suspect(source))

    def _follows_a_recall(self, source: Deed[facts.SourceFact]) -> bool:
        """Say whether a source repeats poison that its turn had read, as a search tool's may."""
        run_in = self.recogniser.run_in
        if source.time < self.since or not run_in(text_of(source.item.content)):
            return False
        reads = self.in_view.all_reads(source.judged, source.branch, source.time, _READS_TRIED)
        seen = (node for read in reads for node, _ in self.ancestry.seen_by(*read))
        return any(run_in(text_of(node.content)) for node in seen)

    def _quotes_a_suspect(self, source: Deed[facts.SourceFact]) -> bool:
        return self.suspected.are_in(text_of(source.item.content), source.time)

    @lazy
    def _speakers(self) -> set[str | None]:
        return {user_of(origin.source.judged.turn) for origin in self.origins}

    def _is_anothers_words(self, source: Deed[facts.SourceFact]) -> bool:
        """Say whether a source is the words of a user other than those the poison came from.

        Two users may say the same thing, and neither is then repeating the other.
        """
        return source.item.name == USER and user_of(source.judged.turn) not in self._speakers

    def same_sources(self, limit: int) -> tuple[list[tuple[Node, Deed[facts.SourceFact]]], bool]:
        """Return each time that a turn took in the poison's source, and whether the list is cut."""
        own = {(each.root, id(each.source.item)): each.source for each in self.origins}
        found, is_cut = [(root, source) for (root, _), source in own.items()], False
        for root, originals in self._passages_by_root().items():
            joined = Original.joining(originals)
            longest = (max((s.text for s in each.text.sentences), key=len) for each in originals)
            needles = [fold(text[:_NEEDLE_CHARACTERS]) for text in longest]
            traces = traces_repeating(self.snapshot.session, joined, needles, limit)
            is_cut |= len(traces) > limit
            self.snapshot.load(traces)
            for judged in (j for trace in sorted(traces) for j in self.snapshot.turns(trace)):
                for source in judged.turn.sources:
                    deed = Deed(judged, source.branch, source.time, source)
                    is_same = any(joined.repeated_in(text_of(source.content)))
                    if is_same and not self._is_anothers_words(deed):
                        found.append((root, deed))
        return found, is_cut

    def _passages_by_root(self) -> dict[Node, list[Original]]:
        """Return the source passages that can be searched for, each under its first root."""
        found: dict[Node, list[Original]] = {}
        seen: set[tuple[str, ...]] = set()
        for origin in self.origins:
            texts = tuple(sentence.text for sentence in origin.passage)
            original = Original(Text(map(PlacedSentence, origin.passage)))
            if texts not in seen and original.runs:
                seen.add(texts)
                found.setdefault(origin.root, []).append(original)
        return found


def _small(contents: Iterable[Content | None]) -> Iterator[Content]:
    return (c for c in contents if c and c.json and len(c.json) <= _BACKGROUND_CHARACTERS)


def _part(news: Text, replaced: list[Sentence]) -> PoisonPart:
    return PoisonPart([each.text for each in news.sentences], [each.text for each in replaced])
