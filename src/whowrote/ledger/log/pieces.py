"""Keeps each piece of a record's large values once, for as long as some trace holds it.

The log keeps `chunks` in this way, and the search index keeps `passages`. A record's pieces are
numbered, so that a trace's list of them takes about a byte for each.
"""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import accumulate, pairwise
from typing import NamedTuple

from whowrote.evidence import events as ev
from whowrote.evidence.ids import record_id
from whowrote.ledger.blobs import Blob
from whowrote.ledger.database import Row, Session
from whowrote.ledger.log.cutting import LARGE_CHARACTERS

_STEPS = Blob(list[int])
_WITH_VALUES = ev.Intent, ev.Outcome, ev.ReadEvent


class HeldPieces(NamedTuple):
    began: int  # the earliest time at which the trace had a large value of the record
    trace: str
    numbers: set[int]


def values_in(event: ev.Event) -> list[ev.Content | None]:
    """Return the record values in an event. The log refers to them by their place in this list."""
    if type(event) is ev.Intent or type(event) is ev.Outcome:
        return [event.content]
    if type(event) is ev.ReadEvent:
        return [each.content for each in event.seen]
    if type(event) is ev.ForeignSpan:
        return [each.content for each in event.seen] + [each.content for each in event.changes]
    return []


class LargeValue(NamedTuple):
    event: int  # its event's place in the list
    place: int  # its own place in `values_in` that event
    record: str
    time: int
    content: ev.Content


def large_values(events: Sequence[ev.Event]) -> Iterator[LargeValue]:
    if not _may_have_large(events):
        return
    intents = {(it.producer, it.seq): it for it in events if type(it) is ev.Intent}
    for at, event in enumerate(events):
        owner = intents.get((event.producer, event.intent)) if type(event) is ev.Outcome else event
        for place, content in enumerate(values_in(event)):
            if content and _is_large(content) and (record := _record_of(owner, place)):
                time = event.began if type(event) is ev.ForeignSpan else event.time
                yield LargeValue(at, place, record, time, content)


def _is_large(content: ev.Content) -> bool:
    return len(content.json or "") >= LARGE_CHARACTERS


def _may_have_large(events: Sequence[ev.Event]) -> bool:
    """Say whether any event may hold a large value. This runs for every trace, so it is quick."""
    for event in events:
        if (
            (event.seen or event.changes)
            if type(event) is ev.ForeignSpan
            else type(event) in _WITH_VALUES
        ):
            for content in values_in(event):
                if content and content.json and len(content.json) >= LARGE_CHARACTERS:
                    return True
    return False


def _record_of(event: ev.Event | None, place: int) -> str | None:
    item: ev.Intent | ev.Seen | ev.Change
    if type(event) is ev.Intent:
        item = event
    elif type(event) is ev.ReadEvent:
        item = event.seen[place]
    elif type(event) is ev.ForeignSpan:
        seen = len(event.seen)
        item = event.seen[place] if place < seen else event.changes[place - seen]
    else:
        return None
    return record_id(event.store, item.namespace, item.key)


def as_steps(numbers: Iterable[int]) -> list[int]:
    """Return how much each number exceeds the one before. `accumulate` gives them back."""
    return [after - before for before, after in pairwise([0, *numbers])]


def digest_of_piece(piece: bytes) -> str:
    return b64encode(sha256(piece).digest()[:24]).decode()


class SharedPieces:
    """A table of pieces, and the table that says which traces hold them."""

    def __init__(self, pieces: str, holders: str) -> None:
        self._pieces, self._holders = pieces, holders

    def number(
        self, session: Session, record: str, pieces: Sequence[bytes]
    ) -> tuple[list[int], list[Row]]:
        """Return each piece's number, and a row for each new piece, which the caller must store.

        A row has the record, the number, the digest and the piece.
        """
        digests = [*map(digest_of_piece, pieces)]
        sql = f"SELECT digest, number FROM {self._pieces} WHERE record = ? AND digest IN (?*)"
        known: dict[str, int] = dict(session.run(sql, record, digests))
        sql = f"SELECT COALESCE(MAX(number), 0) FROM {self._pieces} WHERE record = ?"
        last, new = session.run(sql, record)[0][0], []
        for digest, piece in zip(digests, pieces, strict=True):
            if digest not in known:
                known[digest] = last = last + 1
                new.append((record, last, digest, piece))
        return [known[digest] for digest in digests], new

    def hold(self, session: Session, record: str, holding: HeldPieces) -> None:
        began, trace, numbers = holding
        for earlier in self.holdings(session, record, [trace]):
            began, numbers = min(began, earlier.began), numbers | earlier.numbers
        session.run(
            f"INSERT INTO {self._holders} (record, trace, began, numbers) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (record, trace)"
            " DO UPDATE SET began = excluded.began, numbers = excluded.numbers",
            *(record, trace, began, _STEPS.dump(as_steps(sorted(numbers)))),
        )

    def holdings(
        self, session: Session, record: str, among: list[str] | None = None
    ) -> Iterator[HeldPieces]:
        sql = f"SELECT began, trace, numbers FROM {self._holders} WHERE record = ?"
        if among is None:
            rows = session.run(sql, record)
        else:
            rows = session.run(f"{sql} AND trace IN (?*)", record, among)
        for began, trace, steps in rows:
            yield HeldPieces(began, trace, set(accumulate(_STEPS.load(steps))))

    def records(self, session: Session) -> set[str]:
        """Return every record that has a piece or a holder."""
        tables = self._pieces, self._holders
        found = (session.run(f"SELECT DISTINCT record FROM {table}") for table in tables)
        return {record for rows in found for (record,) in rows}

    def records_held_by(self, session: Session, traces: list[str]) -> list[str]:
        sql = f"SELECT DISTINCT record FROM {self._holders} WHERE trace IN (?*)"
        return [record for (record,) in session.run(sql, traces)]

    def release(self, session: Session, traces: list[str]) -> list[str]:
        """Forget what these traces hold. Return the records that may now have `unheld` pieces."""
        if records := self.records_held_by(session, traces):
            session.run(f"DELETE FROM {self._holders} WHERE trace IN (?*)", traces)
        return records

    def unheld(self, session: Session, record: str) -> list[int]:
        sql = f"SELECT number FROM {self._pieces} WHERE record = ?"
        numbers = {number for (number,) in session.run(sql, record)}
        for holding in self.holdings(session, record):
            numbers -= holding.numbers
        return sorted(numbers)

    def delete(self, session: Session, record: str, numbers: list[int]) -> None:
        sql = f"DELETE FROM {self._pieces} WHERE record = ? AND number IN (?*)"
        session.run(sql, record, numbers)
