"""Gives each gap an id, so that a person can accept it for good with `ack`."""

import getpass
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from whowrote.evidence.ids import derive
from whowrote.ledger.indexes.acks import acks_of
from whowrote.queries.results import Acceptance, Gap, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.settings import load_settings

_GAP_ID = re.compile(r"gap-([0-9a-f]{12})([0-9a-f]{2})").fullmatch


def gap_id(*names: object) -> str:
    """Return a gap's id, which ends in two check digits.

    Some gaps exist only within one answer, so `ack` cannot look an id up and checks those digits
    instead.
    """
    body = derive(" ".join(map(str, names)))[:12]
    return f"gap-{body}{derive(body)[:2]}"


def is_gap_id(text: str) -> bool:
    match = _GAP_ID(text)
    return match is not None and derive(match[1])[:2] == match[2]


def operator() -> str:
    """Name the person who is deciding: `WHOWROTE_OPERATOR`, or else the account that is running."""
    with suppress(KeyError, OSError):  # a container's account may have no name
        return load_settings().operator or getpass.getuser()
    return f"user {os.getuid()}"


def mark_accepted(
    snapshot: Snapshot, gaps: Sequence[Gap], findings: Mapping[str, list[str]] | None = None
) -> None:
    """Set `accepted` on the gaps that a person has accepted.

    `findings` maps a gap's id to the findings that report the same thing, and accepting all of
    those accepts the gap.
    """
    same = findings or {}
    ids = [id for gap in gaps if gap.gap for id in (gap.gap, *same.get(gap.gap, ()))]
    acks = acks_of(snapshot.session, ids) if ids else {}
    for gap in gaps if acks else ():
        twins = same.get(gap.gap or "", [])
        id = gap.gap if gap.gap in acks else twins[0] if twins and acks.keys() >= {*twins} else None
        if id is not None:
            time, reason, by = acks[id]
            gap.accepted = Acceptance(by, reason, moment(time))


def sort_out(gaps: Iterable[Gap]) -> tuple[list[Gap], list[Gap]]:
    """Return the gaps that stand, and those that were accepted."""
    listed = list(gaps)
    return [gap for gap in listed if not gap.accepted], [gap for gap in listed if gap.accepted]
