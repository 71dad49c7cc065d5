"""What the ledger expects a store to hold now, for `doctor` to compare with the store itself."""

from whowrote.evidence.ids import NAMESPACE_WIDTH, column
from whowrote.ledger.histories import records_in
from whowrote.queries.plans import Holding
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.timelines import Timelines


def holdings(snapshot: Snapshot, store: str) -> list[Holding]:
    session, timelines = snapshot.session, Timelines(snapshot)
    namespaces = session.run("SELECT id FROM namespaces WHERE store = ?", column(store))
    records = [r for (id,) in namespaces for r in records_in(session, id)]
    records = [record for record in records if len(record) > NAMESPACE_WIDTH]
    timelines.load(records)
    lives = [live for record in records if (live := timelines[record].live)]
    snapshot.load(trace for live in lives if (trace := live[-1].trace))
    found = []
    for live in lives:
        if (node := timelines.node(live[-1])) and node.key is not None:
            # A value that was only read proves no write, so it does not excuse a change.
            digests = [entry.digest for entry in live if entry.trace] or [live[-1].digest]
            intent = node.attempt and node.attempt.intent
            expires = bool(intent and intent.options and intent.options.get("ttl"))
            found.append(Holding(node.namespace, node.key, node.id, digests, expires))
    return sorted(found, key=lambda holding: (holding.namespace, holding.key))
