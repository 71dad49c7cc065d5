"""Names the stores whose readers can still get a revision after it is suspended."""

from collections.abc import Iterable

from whowrote.evidence.suspensions import BY_HAND, CLAUDE_CODE
from whowrote.ledger.indexes.producers import unfiltered_among
from whowrote.queries.acting.outcomes import UnfilteredStore
from whowrote.queries.gaps import Coverage
from whowrote.queries.nodes import Node
from whowrote.queries.results import moment
from whowrote.queries.snapshot import Snapshot

_OLDER_AGENT, _SPANS = "older-agent", "spans"
_MESSAGES = {
    BY_HAND: "Code that reads this store with read.saw() still gets it (last seen on {day}). "
    "Hand over what read.serve() returns, or undo the revision.",
    CLAUDE_CODE: "Claude Code still gets it when it loads this file by itself, or prints it with a "
    "tool other than Read. Undo the revision.",
    _OLDER_AGENT: "A running agent knows nothing of suspensions, as in whowrote 0.2.0, and still "
    "gets it. Upgrade that agent, or undo the revision.",
    _SPANS: "This store is seen through spans, and an agent without the SDK still gets it. "
    "Undo the revision.",
}
_OTHER = "Some readers of this store cannot be kept from it. Undo the revision."


def unfiltered_stores(snapshot: Snapshot, nodes: Iterable[Node]) -> list[UnfilteredStore]:
    """Return the stores of these revisions that have readers whom no suspension reaches."""
    stores, of_spans = set(), set()
    for node in nodes:
        stores.add(node.store)
        if node.judged.turn.foreign:
            of_spans.add(node.store)
    found = unfiltered_among(snapshot.session, stores)
    found += ((store, _OLDER_AGENT, 0) for store in sorted(stores & _of_older_agents(snapshot)))
    found += ((store, _SPANS, 0) for store in sorted(of_spans))
    return [
        UnfilteredStore(store, way, _MESSAGES.get(way, _OTHER).format(day=moment(time).date()))
        for store, way, time in found
    ]


def _of_older_agents(snapshot: Snapshot) -> set[str]:
    """Return the stores that are watched by a running producer which does not say it withholds."""
    coverage = Coverage(snapshot)
    return {
        store
        for id, stream in coverage.streams.items()
        if not (stream.withholds or stream.final or coverage.is_silent(id, stream))
        for store in stream.stores
    }
