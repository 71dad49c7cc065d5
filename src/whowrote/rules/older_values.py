"""Decides whether a value that no recorded write precedes can still be older than the install.

| Before the read                                            | Result             |
|------------------------------------------------------------|--------------------|
| `adopt` listed that part of the store, without this record | bypass             |
| The record's first such read gave another value            | bypass             |
| Neither                                                    | older-than-install |
"""

from collections.abc import Iterable
from typing import NamedTuple

from whowrote.evidence.content import key_of
from whowrote.evidence.ids import NAMESPACE_WIDTH, store_id
from whowrote.rules.facts import BaselineFact, ReadFact
from whowrote.rules.order import Interval, precedes


class OlderRead(NamedTuple):
    """A read of a value that may be older than the install. These sort by record and time."""

    record: str
    ended: int
    trace: str
    digest: str
    host: str


def older_read(trace: str, read: ReadFact) -> OlderRead:
    return OlderRead(read.record, read.ended, trace, read.alias or read.digest, read.host)


def scopes_of(read: ReadFact) -> tuple[str, str]:
    """Return the ids under which a baseline could cover the read's record."""
    return store_id(read.store), read.record[:NAMESPACE_WIDTH]


def has_changed(
    read: ReadFact, first: OlderRead, baselines: Iterable[BaselineFact], skew: int
) -> bool:
    if any(precedes(baseline, read, skew) for baseline in baselines):
        return True
    digest = older_read("", read).digest
    is_another = digest != first.digest and key_of(digest) == key_of(first.digest)
    return is_another and precedes(Interval(first.host, first.ended, first.ended, ""), read, skew)
