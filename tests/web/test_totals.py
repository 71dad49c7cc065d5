"""The overview reads rollups. They must equal what the turns themselves add up to."""

import random
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from whowrote.evidence.events import Change, Counters, ForeignSpan, Identity, Seen
from whowrote.ledger.intake import append, pack
from whowrote.ledger.judging.filing import Filing
from whowrote.queries.api import Ledger

SECOND = 10**9


def spans_of_turns(rng, now):
    """Turns over three days. Some lose a span or give no count, and some read a version to come."""
    for number in range(120):
        # None is near the end of its grace period, which would pass while the test runs.
        began = now - int(rng.choice([20, 4000, 250_000]) * SECOND * rng.uniform(0.1, 1))
        trace, root = f"{number + 1:032x}", f"{number + 1:016x}"
        counters = Counters(emitted=rng.choice([None, 1, 1, 1, 2]))
        base = ForeignSpan(trace, root, "", "turn", began, began + 10**6, "host", store="s")
        yield replace(base, identity=Identity("acme"), counters=counters)
        child = replace(base, parent=root, began=began + 10)
        yield replace(child, span="a" * 16, changes=(Change("n", f"k{number}", version="v1"),))
        seen = Seen("n", f"k{rng.randrange(120)}", version=rng.choice(["v1", "v9"]))
        yield replace(child, span="b" * 16, seen=(seen,))


def recount(ledger, periods):
    """Judge each turn afresh from its evidence, and count it under its period."""
    turns, reads = Counter(), Counter()
    for listed in ledger.turns().turns:
        (turn,) = ledger.show(listed.trace_id).turns
        began = max((p.began for p in periods if p.began <= turn.began), default=None)
        turns.update([(began, turn.status), ("all", turn.status)])
        reads.update((at, read.correlation) for read in turn.reads for at in (began, "all"))
    return turns, reads


def assert_exact(ledger, since=None):
    overview = ledger.overview(since=since)
    counted = {"all": overview, **{period.began: period for period in overview.periods}}
    for of, expected in zip(("turns", "reads"), recount(ledger, overview.periods), strict=True):
        got = {
            (at, k): n for at, each in counted.items() for k, n in getattr(each, of).items() if n
        }
        assert got == {key: n for key, n in expected.items() if since is None or key[0] is not None}
    return overview


def test_totals_are_exact_through_late_evidence_deadlines_and_removal(engine, ledger):
    rng = random.Random(1)
    spans = list(spans_of_turns(rng, time.time_ns()))
    rng.shuffle(spans)
    for at in range(0, len(spans), 120):
        append(ledger.database, [pack(spans[at : at + 130])])
        overview = assert_exact(ledger)
    assert all(overview.turns.values()) and all(overview.reads.values())
    assert overview.account == ledger.audit().account

    patient = Ledger(ledger.database, replace(ledger.settings, grace=10**6))
    assert assert_exact(patient).reads["quarantined"] < overview.reads["quarantined"]
    for age in timedelta(seconds=30), timedelta(minutes=40):
        assert_exact(ledger, datetime.now(UTC) - age)

    with ledger.database.write() as session:
        Filing(session, ledger.settings).replace({span.trace: [] for span in spans[:40]})
    assert sum(assert_exact(ledger).turns.values()) == 120 - len({s.trace for s in spans[:40]})
