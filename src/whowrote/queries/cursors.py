"""A place in a list that is newest first. Evidence that arrives later does not move it."""

import re

from whowrote.errors import UsageError

#: A time and an id. Lists are sorted by these, so that no two items have the same place.
Position = tuple[int, str]

_PAIR = re.compile(r"(\d{1,19})-([0-9a-f]{0,32})").fullmatch


def cursor_at(*positions: Position) -> str:
    """Spell a place in a list as the text that a client sends back to get the next page.

    A list that is sorted by two positions passes both.
    """
    return ".".join(f"{time}-{id}" for time, id in positions)


def positions_in(cursor: str, count: int) -> list[Position]:
    pairs = [_PAIR(part) for part in cursor.split(".")]
    positions = [(int(pair[1]), pair[2]) for pair in pairs if pair and int(pair[1]) < 1 << 63]
    if len(pairs) != count or len(positions) != count:
        raise UsageError("`after` is not a cursor. Pass the `after` field of the previous page.")
    return positions


def position_in(cursor: str | None) -> Position | None:
    return None if cursor is None else positions_in(cursor, 1)[0]
