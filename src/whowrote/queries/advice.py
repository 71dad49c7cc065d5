"""Advises how a healthy pipeline could prove more, once for each service and not for each turn."""

from whowrote.evidence.events import UNKNOWN_SERVICE
from whowrote.ledger.indexes.unfinished import uncounted_services
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.results import Advice
from whowrote.queries.snapshot import Snapshot


def advice_for(snapshot: Snapshot, where: Filter = EVERYTHING) -> list[Advice]:
    return [advice_to_count(*each) for each in uncounted_services(snapshot.session, where.criteria)]


def advice_to_count(service: str, turns: int, turn: str) -> Advice:
    return Advice(
        service or UNKNOWN_SERVICE,
        turns,
        turn,
        message="Turns stay incomplete while their traces give no count of their writes.",
        fix="Set `mutation_emitted_count` on each root span to the number of write spans that the "
        "turn emitted, even if that is 0.",
    )
