"""Decides when, how often and in what state each event reaches the ledger."""

import msgspec

from tests.simulation.truth import GRACE, NEVER, SECOND
from tests.simulation.world import capture
from whowrote.evidence import events as ev
from whowrote.evidence.encoding import decode_event, encode_event

#: Within this, a producer does not seem to have fallen silent.
USUAL_DELAY = 8 * SECOND


def route(world):
    """Return each delivery as a time and an item, in the order of arrival."""
    random = world.random
    everything = [*world.spans, *(sent for p in world.producers for sent in p.sent)]
    # Either events overtake each other, or whole producers lag behind others.
    is_steady = "hot-record" in world.faults or world.chance(0.3)
    lags = {p: random.choice((0, 0, USUAL_DELAY // 2)) for p in world.producers}
    for sent in everything:
        delay = random.randrange(random.choice((SECOND // 10, SECOND // 10, SECOND, USUAL_DELAY)))
        if is_steady and sent.producer:
            delay = lags[sent.producer] + delay // 100
        sent.arrives = max(sent.arrives, sent.at + delay)
    _lose(world, everything)
    deliveries = []
    for sent in everything:
        event = sent.event
        if sent.arrives != NEVER:
            item = decode_event(encode_event(event)) if sent.producer else event
            deliveries.append((sent.arrives, item))
            if world.chance(0.03):
                deliveries.append((sent.arrives + random.randrange(2 * GRACE), item))
        if sent.garbled != NEVER:
            body = encode_event(event).replace(b'"time":', b'"time":-', 1)
            deliveries.append((sent.garbled, decode_event(body)))
        if sent.forged != NEVER:
            forgery = msgspec.structs.replace(event, content=capture("something else"))
            deliveries.append((sent.forged, forgery))
    return sorted(deliveries, key=lambda delivery: delivery[0])


def _lose(world, everything):
    random, faults = world.random, world.faults

    def some(population, fault):
        count = random.choice((1, 3, len(population) // 30)) if fault in faults else 0
        return random.sample(population, min(count, len(population)))

    numbered = [sent for sent in everything if sent.producer]
    lost = some(everything, "drop")
    for sent in some(everything, "very-late"):
        sent.arrives = min(NEVER, sent.arrives + random.randrange(GRACE // 2, 2 * GRACE))
    for first in some(numbered, "burst")[:3]:
        lost += first.producer.sent[first.event.seq - 1 :][: random.randint(2, 20)]
    for turn in some(world.turns, "vanish"):
        lost += random.choice([turn, *turn.branches]).sent
    for producer in world.producers:
        if world.fault("tail", 0.7 if producer.is_dead else 0.2):
            lost += producer.sent[-random.choice((1, 5, 40, 10**6)) :]
    for sent in some(numbered, "garble"):
        sent.garbled = sent.arrives
        lost.append(sent)
    for sent in lost:
        sent.arrives = NEVER
    for sent in some([s for s in numbered if isinstance(s.event, ev.AnswerEvent)], "forge"):
        if sent.arrives != NEVER:
            sent.forged = sent.arrives + random.randrange(GRACE)
