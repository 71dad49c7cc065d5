"""Keeps the rows of `texts` in step with the evidence, and finds the traces that hold a text."""

from collections.abc import Iterable, Iterator, Mapping
from heapq import heappop, heappush
from itertools import count, islice

from whowrote.evidence.events import Event, ForeignSpan
from whowrote.ledger.database import Row, Session, read_meta, write_meta
from whowrote.ledger.log.blocks import BLOCK_BYTES, Placement, is_small
from whowrote.ledger.log.pieces import LargeValue, large_values
from whowrote.ledger.text import passages
from whowrote.ledger.text.search import fold, searchable_value, text_of

#: A row of `texts` is indexed and searched whole, so a large trace gets several.
_ROW_CHARACTERS = 1 << 20
#: In `meta`: the highest id that a row of `texts` has had.
LAST_TEXT = "last_text"


def add_texts(
    session: Session,
    additions: Iterable[tuple[str, list[Event]]],
    placements: Mapping[str, Placement],
) -> dict[str, list[int]]:
    """Make events that are in the log searchable. Return the ids of each trace's own new rows."""
    first = int(read_meta(session, LAST_TEXT) or 0) + 1
    own = insert_texts(session, additions, ids := count(first), placements)
    if (last := next(ids) - 1) >= first:
        write_meta(session, LAST_TEXT, last)
    return own


def insert_texts(
    session: Session,
    additions: Iterable[tuple[str, list[Event]]],
    ids: Iterator[int],
    placements: Mapping[str, Placement] = {},
) -> dict[str, list[int]]:
    """As `add_texts`, for a caller that has reserved the `ids`."""
    rows, own = list[Row](), dict[str, list[int]]()
    for trace, events in additions:
        if session.reads_text_from_log and _is_left_in_log(events, placements[trace]):
            own[trace] = [id := next(ids)]
            rows.append((id, trace, _earliest(events), placements[trace].blocks[0]))
            continue
        own[trace], large = [], list[LargeValue]()
        for began, text in _rows(events, large):
            own[trace].append(id := next(ids))
            rows.append((id, trace, began, text))
        if large:  # the rows so far go first, so that ids rise in the order of their adding
            session.insert("texts", "id, trace, began, body", rows)
            rows = []
        for value in large:
            text = fold(searchable_value(value.content))
            passages.add_passages(session, value.record, trace, value.time, text, ids)
    session.insert("texts", "id, trace, began, body", rows)
    return own


def _is_left_in_log(events: list[Event], placement: Placement) -> bool:
    """Say whether a row should name its block of the log, instead of holding a copy of the text.

    That saves a third of the disk that spans take, and makes the row slower to read. The SDK's
    events have little text, and a long trace repeats its prompts, so their copies cost little.
    """
    if (
        len(placement.blocks) != 1
        or placement.size > BLOCK_BYTES
        or type(events[-1]) is not ForeignSpan
    ):
        return False
    return is_small(events) or not any(large_values(events))


def _earliest(events: list[Event]) -> int:
    return min([event.began if type(event) is ForeignSpan else event.time for event in events])


def _rows(events: list[Event], large: list[LargeValue]) -> Iterator[tuple[int, str]]:
    """Yield the text of some events, in parts of a bounded size, each with its earliest time.

    The large values of records are left out, and added to `large`.
    """
    left_out = [] if is_small(events) else list(large_values(events))
    text = text_of(events, without={id(value.content) for value in left_out})
    if len(text) > _ROW_CHARACTERS and (half := len(events) // 2):
        del text
        yield from _rows(events[:half], large)
        yield from _rows(events[half:], large)
        return
    large += left_out
    if text:
        yield _earliest(events), text


def traces_holding(session: Session, needle: str, likely: int) -> Iterator[Row]:
    """Yield the earliest time and the id of each trace that may hold the needle, oldest first.

    `likely` is about how many of them the caller will take.
    """
    holders, given = passages.Holders(session), set[str]()
    waiting: list[Row] = []
    for began, owner in _rows_holding(session, passages.findable_start(session, needle), likely):
        for held in holders.of(began, owner):
            if held[1] not in given:
                heappush(waiting, held)
        while waiting and waiting[0][0] <= began:
            if (held := heappop(waiting))[1] not in given:
                given.add(held[1])
                yield held
    for held in sorted(waiting):
        if held[1] not in given:
            given.add(held[1])
            yield held


def first_traces_holding(session: Session, needle: str, limit: int) -> list[str]:
    return [trace for _, trace in islice(traces_holding(session, needle, limit), limit)]


def _rows_holding(session: Session, needle: str, limit: int) -> Iterator[Row]:
    """Yield the matching rows. A search that reaches its limit starts again, so rows may repeat."""
    while True:
        rows = 0
        for row in session.find_text(needle, limit):
            rows += 1
            yield row
        if rows < limit:
            return
        limit *= 4
