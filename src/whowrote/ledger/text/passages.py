"""Indexes a record's large values by passage, so that text which its revisions share has one row.

A passage's row in `texts` has `<record>/<number>` in place of a trace. Each passage runs on into
the next, so a needle of up to `OVERLAP` visible characters is always found whole in one of them.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from whowrote.ledger.database import Row, Session
from whowrote.ledger.log.cutting import cut
from whowrote.ledger.log.pieces import HeldPieces, SharedPieces

OVERLAP = 120
PASSAGES = SharedPieces("passages", "passage_holders")
_start_of_needle = re.compile(rf"(?:\s*+\S){{{OVERLAP}}}").match
# One more than a needle has, as the needle may begin and end with white space.
_overlap = re.compile(rf"(?:\s*+\S){{0,{OVERLAP + 1}}}\s?").match


def passages_of(text: str) -> list[bytes]:
    lengths = [len(piece.decode()) for piece in cut(text.encode())]
    return [
        text[start : match.end() if (match := _overlap(text, end)) else end].encode()
        for start, end in pairwise(accumulate(lengths, initial=0))
    ]


def add_passages(
    session: Session, record: str, trace: str, began: int, text: str, ids: Iterator[int]
) -> None:
    """Note that a trace holds this text. Each new row of `texts` takes the next of the `ids`."""
    passages = passages_of(text)
    numbers, new = PASSAGES.number(session, record, passages)
    # A row must be as old as its oldest holder, which may arrive last.
    sql = "SELECT number, digest, text FROM passages WHERE record = ? AND number IN (?*)"
    if younger := session.run(f"{sql} AND began > ?", record, numbers, began):
        _delete(session, record, [number for number, _, _ in younger])
        by_number = dict(zip(numbers, passages, strict=True))
        new += ((record, number, digest, by_number[number]) for number, digest, _ in younger)
    texts, rows = [], []
    for (_, number, digest, body), id in zip(new, ids, strict=False):
        texts.append((id, f"{record}/{number}", began, body.decode()))
        rows.append((record, number, digest, id, began))
    session.insert("texts", "id, trace, began, body", texts)
    session.insert("passages", "record, number, digest, text, began", rows)
    PASSAGES.hold(session, record, HeldPieces(began, trace, set(numbers)))


def delete_unheld(session: Session, records: list[str]) -> None:
    for record in records:
        _delete(session, record, PASSAGES.unheld(session, record))


def _delete(session: Session, record: str, numbers: list[int]) -> None:
    session.forget_text(_text_ids(session, record, numbers))
    PASSAGES.delete(session, record, numbers)


def _text_ids(session: Session, record: str, numbers: list[int]) -> list[int]:
    sql = "SELECT text FROM passages WHERE record = ? AND number IN (?*)"
    return [id for (id,) in session.run(sql, record, numbers)]


def texts_held_by(session: Session, traces: list[str]) -> set[int]:
    """Return the rows of `texts` that are passages of these traces' large values."""
    ids: set[int] = set()
    for record in PASSAGES.records_held_by(session, traces):
        numbers = set[int]().union(*(h.numbers for h in PASSAGES.holdings(session, record, traces)))
        ids.update(_text_ids(session, record, [*numbers]))
    return ids


def findable_start(session: Session, needle: str) -> str:
    """Return the text to look up in the index for a needle: all of it, or only its start.

    A long needle may be split between two passages, but its start is always whole in one of them.
    """
    start = _start_of_needle(needle)
    return start[0] if start and session.run("SELECT 1 FROM passages LIMIT 1") else needle


class Holders:
    """Leads from rows of `texts` to the traces that hold them, within one snapshot."""

    def __init__(self, session: Session, among: Iterable[str] | None = None) -> None:
        self._session, self._among = session, None if among is None else [*among]
        self._holdings: dict[str, list[HeldPieces]] = {}

    def of(self, began: int, owner: str) -> list[Row]:
        """Return the start time and id of each trace that holds a row of `texts`, oldest first.

        `began` is the row's time, and `owner` is its `trace` column.
        """
        record, is_passage, number = owner.partition("/")
        if not is_passage:
            return [(began, owner)]
        if record not in self._holdings:
            self._holdings[record] = sorted(PASSAGES.holdings(self._session, record, self._among))
        wanted = int(number)
        return [(it.began, it.trace) for it in self._holdings[record] if wanted in it.numbers]
