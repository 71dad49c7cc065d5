"""Finds the records that changed with no recorded write."""

from typing import Literal

from msgspec import Struct

from whowrote.errors import UsageError
from whowrote.evidence.content import key_of
from whowrote.queries.api import Ledger
from whowrote.queries.undo_results import Holding
from whowrote.remedy.live.steps import Progress
from whowrote.remedy.live.stores import Stores
from whowrote.rules.history import DELETED

Change = Literal["changed", "added", "removed"]
Place = tuple[str, str]


class Drift(Struct):
    """A record that differs from the ledger.

    With no `revision`, the ledger has never seen the record, which may be older than the install.
    """

    store: str
    namespace: str
    key: str
    change: Change
    revision: str | None  # what the ledger has last


def drift(ledger: Ledger, stores: Stores, name: str, progress: Progress) -> tuple[int, list[Drift]]:
    """Return how many records were compared, and those that differ."""
    live: dict[Place, str] = {}
    for _, access in stores.by_name[name]:
        for namespace, key, value in access.records():
            progress(f"Reading {name}", len(live), None)
            live[namespace, key] = stores.digest(value)
    expected = _expected(ledger, name)
    stores.require_comparable(digest for each in expected.values() for digest in each.digests)
    places = sorted({*live, *expected})
    suspects = [place for place in places if _change(live.get(place, DELETED), expected.get(place))]
    # Read each differing record again, because agents may have written meanwhile, and `records` may
    # not list every namespace.
    again = {}
    for place in suspects:
        try:
            again[place] = stores.look(name, *place).digest
        except UsageError:  # it is in a part of the store that this object cannot reach
            places.remove(place)
    expected = _expected(ledger, name) if again else expected
    found = []
    for place, digest in again.items():
        holding = expected.get(place)
        if change := _change(digest, holding):
            found.append(Drift(name, *place, change, holding.revision if holding else None))
    return len(places), found


def _expected(ledger: Ledger, store: str) -> dict[Place, Holding]:
    return {(each.namespace, each.key): each for each in ledger.holdings(store)}


def _change(digest: str, holding: Holding | None) -> Change | None:
    expected = holding.digests if holding else [DELETED]
    if digest in expected:
        return None
    if digest == DELETED:
        return None if holding and holding.expires else "removed"
    if expected == [DELETED]:
        return "added"
    is_comparable = digest and all(
        each and key_of(each) == key_of(digest) for each in expected if each != DELETED
    )
    return "changed" if is_comparable else None
