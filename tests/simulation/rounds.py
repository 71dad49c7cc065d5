"""One round: a seeded history, delivered to an empty ledger and checked along the way."""

import random
import time
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

from tests.simulation.agents import agent_turn
from tests.simulation.check_audit import check_audit
from tests.simulation.check_lineage import check_lineage
from tests.simulation.check_reads import check_reads
from tests.simulation.check_turns import check_turns
from tests.simulation.network import route
from tests.simulation.oracle import View, check_causes
from tests.simulation.pipelines import traced_turn
from tests.simulation.truth import EXPORT_DELAY, GRACE, SECOND, SKEW
from tests.simulation.world import LOSSES, MISDEEDS, START, World
from whowrote.ledger.intake import append, pack
from whowrote.ledger.judging.settle import settle
from whowrote.ledger.opening import connect
from whowrote.queries.api import Ledger
from whowrote.settings import Settings

TURNS = 100
SETTINGS = Settings(grace=GRACE / SECOND, skew=SKEW / SECOND, export_delay=EXPORT_DELAY / SECOND)


def faults_of(seed):
    """A few at a time: with all at once, nothing would be exhaustive and one would mask another."""
    chooser = random.Random(seed)
    if seed % 4 == 3:  # one record under contention, where a late write unsettles most reads
        return "hot-record", chooser.choice(("repetition", "opaque-write", "stale-cache"))
    misdeeds = chooser.sample(MISDEEDS, chooser.choice((0, 2, 5, 10)))
    return (*misdeeds, *chooser.sample(LOSSES, chooser.choice((0, 1, 1, 3))))


def history(seed, faults, turns=TURNS):
    """Return what happened, and the deliveries of its evidence."""
    world = World(seed, faults)
    for _ in range(4):
        world.spawn()
    world.spawn(stores=("notes",))
    pace, traced = world.random.choice((0.05, 0.3, 1.0)), world.random.choice((0, 0.25))
    shared_trace = world.id(32)
    for _ in range(turns):
        process = traced_turn(world) if world.chance(traced) else agent_turn(world, shared_trace)
        world.work(process, world.random.uniform(0, pace * turns))
    world.run()
    return world, route(world)


@contextmanager
def ledger_at(url, clock):
    """Open a ledger whose queries take the time from `clock.now`."""
    fake = SimpleNamespace(time_ns=lambda: clock.now, monotonic=time.monotonic)
    with (
        mock.patch("whowrote.queries.snapshot.time", fake),
        Ledger(connect(url), SETTINGS) as ledger,
    ):
        yield ledger


def play(seed, url, faults=None, turns=TURNS, checks=3):
    """Return a tally of the last check's answers, or raise at the first that is wrong."""
    faults = faults_of(seed) if faults is None else faults
    world, deliveries = history(seed, faults, turns)
    chooser, clock = world.random, SimpleNamespace(now=START)
    busy = [chooser.choice(deliveries)[0] for _ in range(checks - 2)]
    anytime = [chooser.randrange(START, world.now + GRACE)] if checks > 1 else []
    end, sent, tally = max(world.now, deliveries[-1][0]) + 4 * GRACE, 0, Counter()
    sizes = (5, 20) if "hot-record" in faults else (5, 100, 400)
    with ledger_at(url, clock) as ledger:
        for clock.now in [*sorted(busy + anytime), end]:
            while sent < len(deliveries) and deliveries[sent][0] <= clock.now:
                batch = deliveries[sent : sent + chooser.choice(sizes)]
                items = [item for arrives, item in batch if arrives <= clock.now]
                append(ledger.database, [pack(items)])
                sent += len(items)
                if chooser.random() < 0.5:
                    settle(ledger.database, SETTINGS)
            is_final, tally = clock.now == end, Counter()
            try:
                view = View(world, ledger, clock.now, tally)
                check_reads(view)
                check_turns(view)
                check_audit(view, is_final)
                check_lineage(view, chooser, 8 if is_final else 2, is_final)
                if is_final:
                    check_causes(tally, faults)
            except Exception as error:
                error.add_note(f"Seed {seed}, at {(clock.now - START) / SECOND} s, with {faults}")
                raise
    return tally + Counter(turns=turns, events=len(deliveries))
