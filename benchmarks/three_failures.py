"""Reproduce the orphan write, the false join and the false seal, with and without whowrote.

    python -m benchmarks.three_failures

Each workload runs once, through the real SDK into a real ledger, while a model of a naive pipeline
watches the same run. Both are judged against the agent's own record. Episodes interleave on a
simulated clock, which the naive pipeline reads; the SDK sees the same order in less real time.
The exit status is 1 if whowrote misses a target.
"""

import argparse
import contextvars
import heapq
import itertools
import json
import random
import tempfile
from bisect import bisect_right
from collections import Counter, deque
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import whowrote
from whowrote import runtime
from whowrote.evidence.encoding import decode_event
from whowrote.evidence.events import Intent, Outcome
from whowrote.ledger.sink import LedgerSink
from whowrote.sdk.process import process
from whowrote.sdk.producer import LocalProducer
from whowrote.settings import load_settings

EPISODES_PER_USER = 100
RETRY_SECONDS, FLUSH_SECONDS, BUFFER_SPANS = 4.2, 5.0, 32
MOST_DOWNGRADED = 0.0004


class Clock:
    """Runs generators that yield seconds to wait, each in its own context, as tasks are."""

    def __init__(self):
        self.now, self._queue, self._order = 0.0, [], itertools.count()

    def start(self, task, after=0.0, context=None):
        context = contextvars.Context() if context is None else context
        heapq.heappush(self._queue, (self.now + after, next(self._order), task, context))

    def run(self):
        while self._queue:
            self.now, _, task, context = heapq.heappop(self._queue)
            if (wait := context.run(next, task, None)) is not None:
                self.start(task, wait, context)


class Hop(LedgerSink):
    """The way to the ledger, which loses the writes whose turn and key are in `doomed`."""

    def __init__(self, settings, doomed):
        super().__init__(settings)
        self._doomed, self._lost = doomed, set()

    def _loses(self, event):
        if isinstance(event, Intent) and (event.turn, event.key) in self._doomed:
            self._lost.add(event.seq)
            return True
        return isinstance(event, Outcome) and event.intent in self._lost

    def deliver(self, bodies):
        super().deliver([body for body in bodies if not self._loses(decode_event(body))])


@contextmanager
def recording(doomed=()):
    """Yield a clock, and a function that runs it out and streams the ledger's turns."""
    clock = Clock()

    def finish():
        clock.run()
        if not whowrote.flush(3600):
            raise RuntimeError("the journal lost evidence")
        with whowrote.open() as ledger:
            yield from ledger.export(incomplete=True)

    with tempfile.TemporaryDirectory() as home:
        settings = load_settings({}, home=home)
        process.configure(lambda: LocalProducer(settings, Hop(settings, doomed)))
        try:
            yield clock, finish
        finally:
            runtime.reset()


def users_for(episodes):
    """Return each user's name, and how many episodes are theirs."""
    return Counter(f"user-{n // EPISODES_PER_USER}" for n in range(episodes)).items()


def orphan_write(episodes, rng):
    """Four writes in ten go through a queue. Its retries and its compactor drop the envelope."""
    memory, starts, stored = whowrote.memory("notes"), {}, []

    def write(user, turn, envelope):
        with memory.write(user, "note", value := f"note {len(stored)}"):
            stored.append((value, turn, envelope, user, clock.now))

    def job(user, turn, ticket):
        envelope = turn
        if rng.random() < 0.1:
            with suppress(TimeoutError), whowrote.resume(ticket):
                raise TimeoutError
            envelope = None
            yield RETRY_SECONDS
        elif rng.random() < 0.1:
            envelope = None
            yield rng.uniform(0, 2)  # the compactor's next pass
        with whowrote.resume(ticket):
            write(user, turn, envelope)

    def session(user, count):
        for _ in range(count):
            with whowrote.turn(user=user) as turn:
                starts.setdefault(user, []).append((clock.now, turn.id))
                yield rng.uniform(0.5, 2)
                if rng.random() < 0.4:
                    clock.start(job(user, turn.id, turn.handoff()), rng.expovariate(1 / 0.3))
                else:
                    write(user, turn.id, envelope=turn.id)
            yield rng.expovariate(1 / 8)

    with recording() as (clock, finish):
        for user, count in users_for(episodes):
            clock.start(session(user, count), rng.uniform(0, 10))
        blamed = {write.value: turn.turn for turn in finish() for write in turn.writes}
    naive, ours = Counter(orphans=0, misattributed=0), Counter(orphans=0, misattributed=0)
    for value, turn, envelope, user, time in stored:
        by_time = starts[user][bisect_right(starts[user], time, key=lambda s: s[0]) - 1][1]
        naive["orphans"] += envelope is None
        naive["misattributed"] += (envelope or by_time) != turn
        ours["orphans"] += value not in blamed
        ours["misattributed"] += blamed.get(value, turn) != turn
    return {"writes": len(stored), "naive": dict(naive), "whowrote": dict(ours)}


def false_join(episodes, rng):
    """Turns read a summary, which is consolidated each two minutes. Now and then, a re-key."""
    memory, truth, naive = whowrote.memory("summaries"), {}, Counter()

    def consolidate(user, live):
        with whowrote.turn(user=user, tenant=live.tenant) as turn:
            is_unchanged = live.writer and rng.random() < 0.2  # the same text, from another write
            value = live.value if is_unchanged else f"summary {turn.id}"
            with memory.write(user, "summary", value):
                yield rng.uniform(0.001, 0.02)
                live.value, live.writer = value, turn.id
                yield rng.uniform(0.001, 0.02)
            if rng.random() < 0.05:
                whowrote.rotate(tenant=f"tenant-{turn.id}")
                live.tenant = f"tenant-{turn.id}"

    def upkeep(user, live):
        while True:
            yield rng.expovariate(1 / 120)
            if live.is_over:
                return
            yield from consolidate(user, live)

    def flush(live, writer, tenant):
        naive["false_groundings"] += live.writer != writer
        naive["cross_tenant"] += live.tenant != tenant
        yield from ()

    def session(user, count):
        live = SimpleNamespace(tenant=f"tenant-{user}", value=None, writer=None, is_over=False)
        yield from consolidate(user, live)
        clock.start(upkeep(user, live))
        for _ in range(count):
            yield rng.expovariate(1 / 8)
            with whowrote.turn(user=user, tenant=live.tenant) as turn:
                yield rng.uniform(0, 0.2)
                with memory.read() as read:
                    yield rng.uniform(0.001, 0.02)
                    value, truth[turn.id] = live.value, (live.writer, live.tenant)
                    yield rng.uniform(0.001, 0.02)
                    read.saw(user, "summary", value)
                clock.start(flush(live, *truth[turn.id]), FLUSH_SECONDS)
                yield rng.uniform(0.5, 2)
                turn.answer("reply", prompt=value)
        live.is_over = True

    writers, readers = {}, {}
    with recording() as (clock, finish):
        for user, count in users_for(episodes):
            clock.start(session(user, count), rng.uniform(0, 10))
        for turn in finish():
            writers |= {write.revision: turn.turn for write in turn.writes}
            for read in turn.reads:
                readers[turn.turn] = read.revision, turn.tenant
    ours = Counter()
    for turn, (writer, tenant) in truth.items():
        revision, counted_under = readers[turn]
        ours["false_groundings"] += revision is not None and writers[revision] != writer
        ours["cross_tenant"] += counted_under not in (None, tenant)
        ours["downgraded"] += revision is None
        ours["under_no_tenant"] += counted_under is None
    return {"reads": len(truth), "naive": dict(naive), "whowrote": dict(ours)}


def evicted_from(spans, verdict_ms):
    """Spans come 1 ms apart, and wait for the verdict in a buffer that drops its oldest."""
    stalled = spans[: int(verdict_ms)]
    return set(stalled).difference(deque(stalled, maxlen=BUFFER_SPANS))


def false_seal(episodes, rng):
    """A turn writes and then streams its reply, while a guardrail decides elsewhere.

    whowrote evicts nothing. So that its seal is tested too, in every other episode the way to the
    ledger loses the very writes that the naive buffer did.
    """
    memory, truth, doomed, naive = whowrote.memory("facts"), {}, set(), Counter()

    def guardrail(ticket):
        with whowrote.resume(ticket) as turn:
            turn.verdict("safety", allowed=True)
        yield from ()

    def episode(number):
        (count,) = rng.choices((0, rng.randint(1, 5), 50), (50, 45, 5))
        keys, verdict_ms = [f"fact-{n}" for n in range(count)], rng.lognormvariate(3, 1)
        chunks = list(range(rng.randint(5, 60)))
        evicted = evicted_from([*keys, *chunks], verdict_ms).intersection(keys)
        naive["false_seals"] += bool(evicted)
        naive["sealed_as_no_writes"] += len(evicted) == count > 0
        with whowrote.turn(verdicts=["safety"]) as turn:
            lost = evicted if number % 2 else ()
            doomed.update((turn.id, key) for key in lost)
            truth[turn.id] = count, bool(lost)
            clock.start(guardrail(turn.handoff()), verdict_ms / 1000)
            for key in keys:
                with memory.write(f"episode-{number}", key, "value"):
                    yield 0.001
            yield len(chunks) / 1000

    ours = Counter()
    with recording(doomed) as (clock, finish):
        for number in range(episodes):
            clock.start(episode(number), number / 100)
        for turn in finish():
            count, is_lossy = truth.pop(turn.turn)
            ours["false_seals"] += turn.status == "complete" and len(turn.writes) != count
            ours["sealed_as_no_writes"] += turn.mutations == "none" and count > 0
            ours["unsealed_without_loss"] += turn.status != "complete" and not is_lossy
            ours["unsealed_after_loss"] += turn.status != "complete" and is_lossy
    ours["unsealed_without_loss"] += len(truth)
    return {"episodes": episodes, "naive": dict(naive), "whowrote": dict(ours)}


def measure(episodes=40_000, seed=1) -> dict:
    failures = orphan_write, false_join, false_seal
    result = {each.__name__: each(episodes, random.Random(seed)) for each in failures}
    orphan, join, seal = (each["whowrote"] for each in result.values())
    wrong = [*orphan.values(), join["false_groundings"], join["cross_tenant"], seal["false_seals"]]
    wrong += seal["sealed_as_no_writes"], seal["unsealed_without_loss"]
    is_met = not any(wrong) and join["downgraded"] <= MOST_DOWNGRADED * episodes
    return {**result, "targets_met": is_met}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--episodes", type=int, default=40_000, help="for each failure")
    parser.add_argument("--seed", type=int, default=1)
    measured = measure(**vars(parser.parse_args()))
    print(json.dumps(measured, indent=2))
    raise SystemExit(not measured["targets_met"])
