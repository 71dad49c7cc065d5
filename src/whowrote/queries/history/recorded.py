"""Which records the ledger already has a revision of, for `adopt` to pass over."""

from collections.abc import Sequence

from whowrote.evidence.ids import column
from whowrote.ledger.adoptions import with_revisions
from whowrote.queries.snapshot import Snapshot


def recorded(snapshot: Snapshot, records: Sequence[str] = ()) -> list[str]:
    """Of these records' ids, return those that were ever written or adopted."""
    return with_revisions(snapshot.session, [column(record) for record in records])
