"""Agents that are seen only through another pipeline's spans."""

from tests.simulation import truth
from tests.simulation.truth import EXPORT_DELAY, NEVER, SECOND
from tests.simulation.world import capture, identity_of
from whowrote.evidence import events as ev


def traced_turn(world):
    yield from Pipeline(world).run()


class Pipeline:
    def __init__(self, world):
        self.world, self.turn = world, world.new_turn("")
        self.host, self.root = world.random.choice(world.hosts), world.id()

    def run(self):
        world, turn, began = self.world, self.turn, self.world.tick()
        for _ in range(world.random.randint(1, 4)):
            yield world.latency()
            record = world.pick(turn, ("rows", "graph"))
            yield from (self.read if world.chance(0.7) else self.write)(record)
        if world.chance(0.5):
            sent = self.span(world.tick(), verdicts=(("safety", True),))
            moment = {"host": self.host, "began": sent.at, "ended": sent.at}
            turn.verdicts.append(truth.Verdict(**moment, allowed=True, sent=sent))
        turn.is_counted = not world.fault("uncounted", 0.3)
        counters = ev.Counters(len(turn.attempts) if turn.is_counted else None)
        turn.opening = self.span(began, self.root, identity=identity_of(turn), counters=counters)
        body = {"host": self.host, "began": began, "ended": world.now, "exit": "normal"}
        turn.branches.append(truth.Branch(**body, id="", turn=turn, producer=None))
        world.release(turn)
        if world.fault("evict", 0.4):
            self.evict(counters)

    def evict(self, counters):
        """Its buffer loses spans. It says so, but a count of emitted writes may be all it gives."""
        world, turn = self.world, self.turn
        for sent in turn.sent[:-1]:
            if world.chance(0.5):
                sent.arrives = NEVER
        admission = world.random.choice(("silent", "quick verdict", "slow verdict", "dropped"))
        turn.admits_loss = admission in ("slow verdict", "dropped")
        if admission == "dropped":
            counters.dropped = 1
            turn.misdeeds["lost-evidence"] = [turn.opening]
        elif admission != "silent":
            counters.evicted, counters.verdict_latency_ms = 1, 200 if turn.admits_loss else 5
            turn.misdeeds["buffer-evict"] = [turn.opening]

    def span(self, began, id=None, **fields):
        world, offset = self.world, self.host.offset
        names = self.turn.trace, id or world.id(), "" if id else self.root, "step"
        span = ev.ForeignSpan(
            *names, began + offset, world.tick() + offset, self.host.name, **fields
        )
        sent = truth.Sent(event=span, at=world.now, producer=None)
        world.spans.append(sent)
        self.turn.sent.append(sent)
        return sent

    def write(self, record):
        world, value = self.world, self.world.new_value()
        attempt = truth.Attempt(
            host=self.host,
            began=world.tick(),
            record=record,
            value=value,
            write=object(),
            turn=self.turn,
        )
        yield world.latency()
        world.commit(attempt)
        yield world.latency()
        is_wide = record.store == "graph"
        change = ev.Change(
            record.namespace, record.key, "put", capture(value), attempt.version, is_wide
        )
        sent = self.span(attempt.began, store=record.store, changes=(change,))
        attempt.intent = attempt.outcome = sent
        attempt.told, attempt.ended = "committed", sent.at
        record.attempts.append(attempt)
        self.turn.attempts.append(attempt)

    def _current(self, record):
        if record.store == "graph":
            return self.world.latest(record)
        return record.held[-1] if record.held else None

    def read(self, record):
        world, began, is_wide = self.world, self.world.tick(), record.store == "graph"
        yield world.latency()
        if (source := self._current(record)) is None:
            return
        saw = world.live(record) if is_wide else (source,)
        yield world.latency()
        seen = ev.Seen(record.namespace, None if is_wide else record.key, None, source.version)
        sent = self.span(began, store=record.store, seen=(seen,))
        delay = world.random.choice((EXPORT_DELAY, SECOND // 10))
        if delay != EXPORT_DELAY:
            sent.event.exported_at = sent.event.ended + delay
        read = truth.Read(
            host=self.host,
            began=began,
            ended=sent.at,
            exported=sent.at + delay,
            turn=self.turn,
            branch="",
            record=record,
            gives="namespace" if is_wide else "token",
            source=source,
            named=source,
            saw=saw,
            sent=sent,
        )
        self.turn.reads.append(read)
        if world.fault("late-token", 0.7):
            world.work(self._resolve_late(read, seen), delay / SECOND * 0.99)

    def _resolve_late(self, read, seen):
        """The exporter asks a live object for the version."""
        read.named = self._current(read.record)
        seen.version, read.sent.at = read.named.version, self.world.now
        if self.world.chance(0.3):
            read.admits_lateness = True
            read.sent.event.captured_at = self.world.now + self.host.offset
        yield from ()
