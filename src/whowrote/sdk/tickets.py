"""The short string that hands a turn to later work, inside the job's payload."""

import re
from typing import NamedTuple
from zlib import crc32

from whowrote.evidence.ids import derive

MARK_LENGTH = 6

_FORM = re.compile(
    r"(ww1-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})-([0-9a-f]{16})-([0-9a-f]{16}))-([0-9a-f]{8})"
)


class Ticket(NamedTuple):
    trace: str
    span: str
    flags: str
    turn: str
    id: str

    def __str__(self) -> str:
        body = "-".join(("ww1", *self))
        return f"{body}-{crc32(body.encode()):08x}"


def user_mark(turn: str, user: str | None) -> str:
    """Return the suffix of a ticket's id. A job can test it for a user, but not read the user."""
    return derive(f"{turn} {user!r}")[:MARK_LENGTH]


def parse_ticket(text: object) -> Ticket | None:
    """Parse a ticket, or return None. The checksum catches one that is cut short or mistyped."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    match = _FORM.fullmatch(text.strip()) if isinstance(text, str) else None
    if match is None or crc32(match[1].encode()) != int(match[7], 16):
        return None
    return Ticket(*match.groups()[1:6])
