"""Finds the traces whose text may repeat some statements."""

from collections.abc import Iterator, Sequence

from whowrote.ledger.database import Session
from whowrote.ledger.text.passages import Holders
from whowrote.ledger.text.texts import first_traces_holding
from whowrote.rules.copies import Original, starts_in
from whowrote.rules.statements import Sentence

#: One search costs about as much as reading this many rows of text.
_ROWS_FOR_A_SEARCH = 50
_FEW_SEARCHES = 32
_PAGE = 2000


def traces_repeating(
    session: Session, original: Original, needles: Sequence[str], limit: int
) -> set[str]:
    """Return the traces whose text may repeat the original.

    The `needles` are pieces of the original. More than `limit` traces means that some are left out.
    """
    if len(needles) > _FEW_SEARCHES and session.count_text() < len(needles) * _ROWS_FOR_A_SEARCH:
        return set(_scan(session, original))
    found: set[str] = set()
    for needle in needles:
        if len(found) <= limit:
            found.update(first_traces_holding(session, needle, limit + 1))
    return found


def _scan(session: Session, original: Original) -> Iterator[str]:
    starts, last, holders = original.runs.keys(), 0, Holders(session)
    while rows := session.read_text(last, _PAGE):
        last = rows[-1][0]
        for _, owner, began, body in rows:
            if not starts.isdisjoint(starts_in(Sentence(body))):
                yield from (trace for _, trace in holders.of(began, owner))
