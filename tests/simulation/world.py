"""Hosts, processes and stores, moved by one seeded scheduler."""

import heapq
import itertools
import random

from tests.simulation import truth
from tests.simulation.truth import GRACE, SECOND, SKEW
from whowrote.evidence import events as ev
from whowrote.evidence.content import Capture

START = 1_750_000_000 * SECOND
#: notes: values only. rows: a version for each record. graph: one for each namespace.
#: wiki: shared between tenants. chat: only appended to, and read as a range.
STORES = ("notes", "rows", "graph", "wiki", "chat")

#: What an agent, a store or another pipeline can do wrong.
MISDEEDS = (
    *("bypass", "stale-cache", "cross-tenant", "anonymous-read", "partial-read", "opaque-write"),
    *("unattributed", "outlived", "false-claim", "blocked", "timeout", "no-verdict", "lost-job"),
    *(
        "hasty-rotation",
        "old-identity",
        "late-token",
        "uncounted",
        "evict",
        "crash",
        "repetition",
        "hot-record",
    ),
)
#: What can happen to evidence. It is always delayed, repeated and reordered as well.
LOSSES = ("drop", "burst", "vanish", "tail", "very-late", "garble", "forge")

capture = Capture()


class CrashError(Exception):
    pass


class World:
    def __init__(self, seed, faults):
        self.random, self.faults = random.Random(seed), frozenset(faults)
        self.now = START
        self._queue, self._order, self._values = [], itertools.count(), itertools.count()
        half = SKEW // 2000
        errors = [-half, half, self.random.randint(-half, half)]
        self.hosts = [truth.Host(name=f"h{n}", offset=us * 1000) for n, us in enumerate(errors)]
        self.producers, self.turns, self.spans, self.loose = [], [], [], []
        self.records, self.namespaces = {}, {}
        self.busy = 0
        tenants = [truth.Entity(kind="tenant", label=f"tenant{n}") for n in range(3)]
        self.tenants = tenants
        self.users = {
            f"user{n}": (
                tenants[n % 3],
                truth.Entity(kind="credential", label=f"key{n}"),
                truth.Entity(kind="session", label=f"session{n}"),
            )
            for n in range(6)
        }

    # Chance and time

    def chance(self, probability):
        return self.random.random() < probability

    def fault(self, name, probability):
        return name in self.faults and self.chance(probability)

    def id(self, digits=16):
        return f"{self.random.getrandbits(4 * digits) | 1:0{digits}x}"

    def tick(self):
        """No two things happen in one microsecond, so a time identifies an operation."""
        self.now += 1000
        return self.now

    def start(self, process, after=0.0):
        """Run a generator, which yields how many seconds to wait."""
        heapq.heappush(
            self._queue, (self.now + int(after * 1e6) * 1000, next(self._order), process)
        )

    def work(self, process, after=0.0):
        """As `start`, and no producer ends before it has."""

        def counted():
            yield from process
            self.busy -= 1

        self.busy += 1
        self.start(counted(), after)

    def run(self):
        while self._queue:
            time, _, process = heapq.heappop(self._queue)
            self.now = max(self.now, time)
            if (wait := next(process, None)) is not None:
                self.start(process, wait)

    def latency(self):
        return self.random.uniform(0, self.random.choice((0.002, 0.02, 0.02, 0.3)))

    # Producers

    def spawn(self, stores=STORES):
        host = self.hosts[len(self.producers) % len(self.hosts)]
        producer = truth.Producer(id=f"{host.name}-{self.id()}", host=host, stores=stores)
        self.producers.append(producer)
        self.start(self._heartbeat(producer), self.random.uniform(0, 5))

    def any_producer(self):
        return self.random.choice([p for p in self.producers if not p.is_dead])

    def emit(self, producer, kind, *fields, **named):
        time = self.tick() + producer.host.offset
        event = kind(producer.id, len(producer.sent) + 1, time, *fields, **named)
        producer.sent.append(truth.Sent(event=event, at=self.now, producer=producer))
        return producer.sent[-1]

    def _heartbeat(self, producer):
        while not producer.is_dead:
            quiet = [b for b, spoke in producer.running.items() if self.now - spoke > GRACE // 6]
            running = tuple((branch.turn.trace, branch.turn.id) for branch in quiet)
            stores = dict.fromkeys(producer.stores, ())
            sent = self.emit(producer, ev.Watermark, not self.busy, running, stores)
            for branch in quiet:
                branch.turn.heartbeats.append(sent)
            if not self.busy:
                return
            yield 5.0

    def crash(self, producer):
        producer.is_dead = True
        self.spawn()

    # Stores

    def new_value(self):
        return f"n{next(self._values)}"

    def record(self, store, namespace, key):
        if (store, namespace, key) not in self.records:
            record = truth.Record(store=store, namespace=namespace, key=key)
            self.records[store, namespace, key] = record
            self.namespaces.setdefault((store, namespace), []).append(record)
            if store == "notes" and self.chance(0.15):
                self.unwatched(record, self.random.choice(("yes", self.new_value())), began=0)
        return self.records[store, namespace, key]

    def neighbours(self, record):
        return self.namespaces[record.store, record.namespace]

    def unwatched(self, record, value, began):
        host = self.hosts[0]
        self.commit(truth.Attempt(host=host, began=began, ended=began, record=record, value=value))

    def commit(self, attempt):
        record = attempt.record
        attempt.took_effect = True
        record.held.append(attempt)
        if record.store == "rows":
            attempt.version = f"v{len(record.held)}"
        elif record.store == "graph":
            attempt.version = str(sum(len(other.held) for other in self.neighbours(record)))
        elif record.store == "chat":
            attempt.version = f"rolling-{self.id()}"

    def latest(self, record):
        """Return the write that gave the record's namespace its present version."""
        held = [other.held[-1] for other in self.neighbours(record) if other.held]
        return max(held, key=lambda attempt: int(attempt.version), default=None)

    def live(self, record):
        held = (other.held[-1] for other in self.neighbours(record) if other.held)
        return tuple(attempt for attempt in held if attempt.value is not None)

    def pick(self, turn, stores):
        store = self.random.choice([s for s in ("notes", "notes", *STORES[:4]) if s in stores])
        tenant = turn.tenant
        if "wiki" in stores and self.fault("hot-record", 0.5):
            return self.record("wiki", "", "a")
        if store == "notes" and self.fault("cross-tenant", 0.08):
            tenant = self.random.choice(self.tenants)
        namespace = "" if store == "wiki" else tenant.label
        return self.record(store, namespace, self.random.choice("abc"))

    # Turns

    def new_turn(self, id, trace=None):
        user = self.random.choice(list(self.users))
        holds = {entity: entity.version for entity in self.users[user]}
        if self.fault("old-identity", 0.15):
            entity = self.random.choice(list(holds))
            early = entity.kind == "credential" and self.chance(0.5)
            holds[entity] = entity.version + 1 if early else max(entity.version - 1, 1)
        trace = trace or self.id(32)
        turn = truth.Turn(id=id, trace=trace, user=user, tenant=self.users[user][0], holds=holds)
        self.turns.append(turn)
        for entity in holds:
            entity.users += 1
        return turn

    def release(self, turn):
        for entity in turn.holds:
            entity.users -= 1


def identity_of(turn):
    tenant, credential, session = (entity.name(v) for entity, v in turn.holds.items())
    return ev.Identity(tenant, turn.user, session, credential, list(turn.holds.values())[1])
