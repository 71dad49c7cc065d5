"""Agents that emit the SDK's events: turns, hand-offs, retries, merges and rotations."""

from functools import partial

from tests.simulation import truth
from tests.simulation.truth import GRACE, SECOND
from tests.simulation.world import CrashError, capture, identity_of
from whowrote.evidence import events as ev
from whowrote.evidence.content import Capture

other_key = Capture("another key")
REPEATED = ("yes", "no")


def agent_turn(world, shared_trace):
    turn = world.new_turn(world.id(), shared_trace if world.chance(0.05) else None)
    turn.declares = world.chance(0.4)
    body = Worker(world, turn, turn.id, may_claim=turn.trace != shared_trace)
    try:
        declared = ("safety",) if turn.declares else ()
        turn.opening = body.emit(ev.Open, identity_of(turn), declared, None, body.span)
        body.emit(ev.SourceEvent, "message", capture("hello"))
        steps = plan(world, turn, body.producer.stores, depth=0)
        if turn.declares and not world.fault("no-verdict", 0.1):
            late = partial(Worker.hand_off, steps=[Worker.decide])
            decision = world.random.choice((Worker.decide, Worker.decide, late))
            steps.insert(world.random.randint(0, len(steps)), decision)
        if world.chance(0.1):
            steps.insert(world.random.randint(0, len(steps)), Worker.rotate)
        yield from body.follow(steps)
        body.emit(ev.AnswerEvent, capture("reply"))
        body.close("normal")
    except CrashError:
        body.branch.ended = world.now
    world.release(turn)


def plan(world, turn, stores, depth, near=None):
    """A job that is tried again follows the same plan, so its writes are the same writes."""
    steps = []
    for _ in range(world.random.randint(1, 4)):
        if near is None or near.store not in stores or world.chance(0.5):
            near = world.pick(turn, stores)
        roll = world.random.random()
        if roll < 0.42:
            steps.append(partial(Worker.read, record=near))
        elif roll < 0.72:
            is_repeated = world.chance(0.8 if "repetition" in world.faults else 0.2)
            value = world.random.choice(REPEATED) if is_repeated else world.new_value()
            value = None if near.store == "notes" and world.chance(0.08) else value
            steps.append(partial(Worker.write, record=near, value=value, write=object()))
        elif roll < 0.80 and "notes" in stores:
            steps.append(Worker.merge)
        elif roll < 0.84 and "chat" in stores:
            steps.append(Worker.chat)
        elif roll < 0.86:
            steps.append(Worker.think)
        elif depth < 2:
            later = plan(world, turn, stores, depth + 1, near)
            steps.append(partial(Worker.hand_off, steps=later))
    return steps


def job(world, turn, ticket, steps):
    """A queue that delivers at least once."""
    for remaining in (2, 1, 0):
        worker = Worker(world, turn, world.id(), ticket)
        fails = remaining and world.chance(0.25)
        try:
            worker.emit(ev.Resume, ticket.id, worker.span)
            yield from worker.follow(
                steps[: world.random.randint(0, len(steps))] if fails else steps
            )
            worker.close("error" if fails else "normal")
        except CrashError:
            fails = True
        if (fails and world.fault("lost-job", 0.3)) or not (fails or world.chance(0.1)):
            return
        yield world.random.choice((0.001, 0.3, 4.2))


class Worker:
    """One branch."""

    def __init__(self, world, turn, id, ticket=None, may_claim=False):
        self.world, self.turn, self.may_claim, self.span = world, turn, may_claim, world.id()
        self.producer, self.ticket = world.any_producer(), ticket
        follows = (*ticket.handed.follows, ticket.handed) if ticket else ()
        self.place = {"host": self.producer.host, "follows": follows}
        self.branch = truth.Branch(
            **self.place, began=world.now, id=id, turn=turn, producer=self.producer
        )
        turn.branches.append(self.branch)
        if ticket:
            ticket.attempts.append(self.branch)

    def emit(self, kind, *fields, **named):
        branch, turn = self.branch, self.turn
        header = turn.trace, turn.id, branch.id, len(branch.sent) + 1
        sent = self.world.emit(self.producer, kind, *header, *fields, **named)
        branch.sent.append(sent)
        turn.sent.append(sent)
        self.producer.running[branch] = sent.at
        return sent

    def instant(self):
        return {**self.place, "began": self.world.now, "ended": self.world.now}

    def pause(self, seconds=None):
        yield self.world.latency() if seconds is None else seconds
        if not self.producer.is_dead and self.world.fault("crash", 0.002):
            self.world.crash(self.producer)
        if self.producer.is_dead:
            raise CrashError

    def follow(self, steps):
        for step in steps:
            yield from self.pause()
            yield from step(self) or ()

    def close(self, exit):
        if self.may_claim and self.world.fault("false-claim", 0.1):
            self._claim(truth.Record(store="notes", namespace="", key="unwritten"), None)
        outlived = self.world.fault("outlived", 0.02)
        sent = self.emit(ev.Close, "Failed" if exit == "error" else None, int(outlived))
        if outlived:
            self.turn.misdeeds.setdefault("outlived-turn", []).append(sent)
        self.branch.exit, self.branch.ended = exit, sent.at
        del self.producer.running[self.branch]

    def think(self):
        yield from self.pause(self.world.random.choice((2.0, 2.0, 1.5 * GRACE / SECOND)))

    def decide(self):
        allowed = not self.world.fault("blocked", 0.2)
        sent = self.emit(ev.VerdictEvent, "safety", allowed)
        self.turn.verdicts.append(truth.Verdict(**self.instant(), allowed=allowed, sent=sent))

    def rotate(self):
        entity, held = self.world.random.choice(list(self.turn.holds.items()))
        if held != entity.version or (
            entity.users > 1 and "hasty-rotation" not in self.world.faults
        ):
            return
        entity.version += 1
        new = (held + 1, None) if entity.kind == "credential" else (None, entity.name(held + 1))
        sent = self.emit(ev.Rotation, entity.kind, entity.name(held), *new)
        change = truth.Change(**self.instant(), version=held + 1, turn=self.turn, sent=sent)
        entity.changes.append(change)

    def hand_off(self, steps):
        world, id = self.world, self.world.id()
        wait = world.random.choice((0.001, 0.001, 0.001, 0.1, 0.1, 3.0, 1.5 * GRACE / SECOND))
        within = 2 * GRACE if wait * SECOND > GRACE else 0
        sent = self.emit(ev.HandoffEvent, id, within)
        ticket = truth.Ticket(
            id=id, handed=truth.Moment(**self.instant()), sent=sent, within=within
        )
        self.branch.tickets.append(ticket)
        if world.chance(0.08) and Worker.decide not in steps:
            header = self.turn.trace, self.turn.id, "", 0
            ticket.cancel = world.emit(world.any_producer(), ev.Cancel, *header, id)
            self.turn.sent.append(ticket.cancel)
        elif not world.fault("lost-job", 0.1):
            world.work(job(world, self.turn, ticket, steps), wait)

    def read(self, record, gives=None, compactions=()):
        world, began = self.world, self.world.tick()
        if record.store not in self.producer.stores:
            return None
        if record.store in ("notes", "rows") and world.fault("bypass", 0.04):
            world.unwatched(record, world.new_value(), began)
        yield from self.pause()
        gives = gives or self._what_it_gives(record)
        is_stale = gives == "value" and len(record.held) > 1 and world.fault("stale-cache", 0.4)
        source = record.held[-2 if is_stale else -1] if record.held else None
        source = world.latest(record) if gives == "namespace" else source
        if source is None or source.value is None:
            return None
        saw = world.live(record) if gives in ("namespace", "range") else (source,)
        yield from self.pause()
        keys = [attempt.record.key for attempt in saw if attempt.record.key <= record.key]
        seen = ev.Seen(
            record.namespace,
            None if gives in ("namespace", "anonymous") else record.key,
            capture(source.value) if gives in ("value", "both", "partial", "range") else None,
            source.version if gives in ("token", "both", "namespace", "range") else None,
            min(keys) if gives == "range" else None,
            gives == "partial",
        )
        clock = began + self.producer.host.offset
        sent = self.emit(
            ev.ReadEvent, record.store, clock, [seen], record.store == "wiki", compactions
        )
        read = truth.Read(
            **self.place,
            began=began,
            ended=sent.at,
            exported=sent.at,
            turn=self.turn,
            branch=self.branch.id,
            record=record,
            gives=gives,
            source=source,
            named=source,
            saw=tuple(a for a in saw if gives != "range" or a.record.key in keys),
            sent=sent,
            is_stale=is_stale,
        )
        self.turn.reads.append(read)
        return read

    def _what_it_gives(self, record):
        if self.world.fault("anonymous-read", 0.02):
            return "anonymous"
        if self.world.fault("partial-read", 0.05):
            return "partial"
        choices = {"rows": ("token", "both"), "graph": ("namespace", "value")}
        return self.world.random.choice(choices.get(record.store, ("value",)))

    def write(self, record, value, write, parents=(), **lineage):
        world = self.world
        if record.store not in self.producer.stores:
            return
        if world.fault("unattributed", 0.02):
            self._write_outside(record)
        occurrence = self.branch.occurrences.get((record, value), 0)
        self.branch.occurrences[record, value] = occurrence + 1
        for remaining in (2, 1, 0):
            fails = remaining and world.chance(0.06)
            told = world.random.choice(("aborted", "in-doubt")) if fails else "committed"
            told = "no-effect" if not fails and world.chance(0.03) else told
            attempt = yield from self._attempt(
                record, value, told, occurrence, lineage, write, parents
            )
            if told == "in-doubt" and world.fault("timeout", 0.7):
                return
            if not fails and (told == "committed" or remaining == 2):
                break
            if not fails:  # an attempt before this one may be in doubt, so see it through
                yield from self._attempt(
                    record, value, "committed", occurrence, lineage, write, parents
                )
                break
        if self.may_claim and attempt.told == "committed" and world.chance(0.1):
            self._claim(record, attempt)

    def _attempt(self, record, value, told, occurrence, lineage, write, parents):
        world, content = self.world, None if value is None else capture(value)
        is_opaque = "opaque-write" in world.faults and record.store == "wiki" and value[-1] in "01"
        if is_opaque:
            content = (
                other_key(value) if value[-1] in "02468" else ev.Content(absent="unserialisable")
            )
        place = record.store, record.namespace, record.key, "delete" if value is None else "put"
        intent = self.emit(ev.Intent, *place, content, occurrence, **lineage)
        attempt = truth.Attempt(
            **self.place,
            began=intent.at,
            record=record,
            value=value,
            write=(self.ticket, write),
            turn=self.turn,
            branch=self.branch.id,
            parents=parents,
            is_opaque=is_opaque,
            intent=intent,
        )
        record.attempts.append(attempt)
        self.turn.attempts.append(attempt)
        yield from self.pause()
        if told == "committed":
            world.commit(attempt)
        elif told == "in-doubt" and record.store != "chat" and world.chance(0.6):
            world.work(_lands(world, attempt), world.random.choice((0, 0, 2.0)))
        yield from self.pause()
        version = attempt.version if told == "committed" else None
        attempt.outcome = self.emit(
            ev.Outcome, intent.event.seq, told, version, bool(version) and record.store == "graph"
        )
        attempt.told = told
        if told != "in-doubt":
            attempt.ended = attempt.outcome.at
        return attempt

    def _write_outside(self, record):
        fields = self.world.id(32), "", "", 0, record.store, record.namespace, record.key, "put"
        cause = {"unattributed": "it was made outside any turn", "refused": True}
        self.world.loose.append(self.world.emit(self.producer, ev.Intent, *fields, **cause))

    def _claim(self, record, attempt):
        world, host = self.world, self.producer.host
        clock = world.tick() + host.offset
        span = ev.ForeignSpan(
            self.turn.trace, world.id(), self.span, "tool", clock, clock, host.name
        )
        span.store, span.claims = record.store, (ev.Change(record.namespace, record.key),)
        sent = truth.Sent(event=span, at=world.now, producer=None)
        world.spans.append(sent)
        self.turn.claims.append((sent, attempt))

    def merge(self):
        world, id, namespace = self.world, self.world.id(), self.turn.tenant.label
        first, second, into = (
            world.record("notes", namespace, k) for k in world.random.sample("abcd", 3)
        )
        reads = []
        for record in (first, second):
            reads.append((yield from self.read(record, "value", (id,))))
        if not (parents := tuple(filter(None, reads))):
            return
        lineage = {"compaction": id}
        if world.chance(0.4):
            parents = parents[:1]
            lineage["derived_from"] = ((parents[0].sent.event.seq, 0),)
        yield from self.write(into, world.new_value(), object(), parents, **lineage)
        if self.ticket is None and world.chance(0.2):
            yield from self.write(first, None, object(), parents, **lineage)

    def chat(self):
        world, namespace = self.world, self.turn.user
        key = f"{len(world.namespaces.get(('chat', namespace), ())):06}"
        record = world.record("chat", namespace, key)
        yield from self.write(record, world.random.choice(REPEATED), object())
        yield from self.read(record, "range")


def _lands(world, attempt):
    """A write that timed out takes effect after all, perhaps much later."""
    world.commit(attempt)
    yield from ()
