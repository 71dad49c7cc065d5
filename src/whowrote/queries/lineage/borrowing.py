"""Separates what a user who is being erased said from what they only repeated from others."""

from collections.abc import Container

from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.inputs import inputs_in_view, rank_origins
from whowrote.queries.nodes import Judged, Node
from whowrote.rules.inputs import EXPLAINS
from whowrote.rules.statements import PlacedSentence, Sentence, Text
from whowrote.rules.suspicion import LIKELY_SHARE, LIKELY_WORDS
from whowrote.rules.view import user_of


def without_borrowed(
    ancestry: Ancestry, root: Node, news: Text, subject: Container[Judged]
) -> Text:
    """Return `news` without the statements that come from another user's memory.

    A statement that one of the erased user's own sources explains is kept.

    A customer's profile may repeat a team's note. The profile is still erased, but other people's
    copies of that note are not the customer's to erase.
    """
    inputs = inputs_in_view(ancestry, root) if news.statements else []
    sources = [each for each in inputs if not isinstance(each, Node)]
    others = [
        each
        for each in inputs
        if isinstance(each, Node) and each.attempt and each.judged not in subject
        if user_of(each.judged.turn) not in (None, user_of(root.judged.turn))
    ]
    if not (others and sources):  # with no source recorded, anything may be the subject's own
        return news

    def is_borrowed(sentence: Sentence) -> bool:
        own = max((each.rank.score for each in rank_origins(sources, [sentence])), default=0)
        return own < EXPLAINS and any(
            best.rank.score > max(own, LIKELY_SHARE)
            and len(sentence.words & best.text.words) >= LIKELY_WORDS
            for best in rank_origins(others, [sentence])[:1]
        )

    return news.without(Text(map(PlacedSentence, filter(is_borrowed, news.sentences))))
