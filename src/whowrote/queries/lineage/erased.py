"""Works out which statements belong to a user who is being erased, or was erased before.

A root is a revision that an erasure starts from, because that user wrote it.
"""

from collections.abc import Container, Iterable, Iterator

from whowrote.queries.history.timelines import Timelines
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


def heirs_of(timelines: Timelines, roots: Iterable[Node]) -> Iterator[tuple[Node, Text, set[str]]]:
    """Yield each edit that kept statements of erased roots, the statements, and the roots' ids.

    Erasing one contributor also erases each later revision that held their lines. The edit that
    removed those lines (the heir) records who wrote the rest, so that they can still be undone or
    erased.
    """
    erased: dict[str, set[str]] = {}
    for root in roots:
        if root.content and root.content.absent == "erased":
            erased.setdefault(root.record, set()).add(root.id)
    for record, ids in erased.items():
        for entry in timelines[record].entries:
            node = timelines.node(entry) if entry.digest else None
            if node and (own := [pair for pair in node.remembered_authors if pair[1] in ids]):
                found = {author for _, author in own}
                yield node, Text(statement for statement, _ in own), found
                ids -= found


def is_only_form(text: Text) -> bool:
    """Say whether some statements are only flags, scores and fields like `kind`, naming nobody.

    The first writer of a record is the author of these, but they are not that person's to erase.
    """
    return all(
        (each.is_label or each.sentence.is_scalar) and not each.is_id for each in text.statements
    )
