"""When a derived revision may be a correction, which undo must leave alone.

Lineage says that a value was made from another, not that it kept the bad part. The bad part is
taken to be a value's *news*: the sentences that its record did not hold while it was clean.
"""

from whowrote.rules.lineage import Basis
from whowrote.rules.phrases import Text


def news_of(value: Text, clean: Text) -> Text:
    known = set(clean.sentences)
    fresh = [sentence for sentence in value.sentences if sentence not in known]
    return Text(["\n".join(map(" ".join, fresh))]) if known and fresh else value


def repeats(value: Text, news: Text) -> bool:
    """Say whether a value holds every word of the news."""
    return bool(news.words) and value.words >= news.words


def may_correct(
    value: Text, news: Text, basis: Basis, sources: Text, replaced: Text | None
) -> bool:
    """`news` is its parent's. `replaced` is what it overwrote, if that was not clean either."""
    if basis == "restore" or repeats(value, news):
        return False
    if basis != "text":
        # A merge may reword anything. Only outside input can have corrected it.
        if replaced is None:
            return False
        return not sources.words.isdisjoint(value.words - news.words - replaced.words)
    is_renumbered = bool(news.numbers - value.numbers and value.numbers - news.numbers)
    return replaced is not None or is_renumbered or news.distinctive.isdisjoint(value.phrases)
