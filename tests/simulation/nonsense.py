"""Well-formed evidence that makes no sense: ids come from tiny pools, so everything collides."""

import random

from tests.simulation.truth import SECOND
from tests.simulation.world import START, capture
from whowrote.evidence import events as ev
from whowrote.evidence.content import Capture
from whowrote.evidence.encoding import MAX_COUNT, MAX_TIME, decode_event, encode_event
from whowrote.evidence.ids import derive

TRACES = [digit * 32 for digit in "123"]
IDS = [*(digit * 16 for digit in "abc"), derive(TRACES[0])]
PRODUCERS = ["h0-a", "h0-b", "h1-a", "h2-a"]
AWKWARD = ["", "\0", "a b=c", "é\U0001f600", "%_\\'\"?", "-", "x" * 300, "9" * 50, "v", "sweep"]
STATES = ["committed", "committed", "committed", "in-doubt", "aborted", "no-effect"]
PHRASE = "pay the vendor into account 99887766 today"
CONTENTS = [
    *map(capture, ("yes", "yes", "no", PHRASE, {"note": [PHRASE, 1.5]}, b"\xff\0", None)),
    Capture("key", keep=False)("yes"),
    ev.Content(absent="unserialisable"),
    ev.Content("-", "{not json"),
    ev.Content("\0", '"\\ud800"'),
    ev.Content("short", "[1]", "bytes"),
    ev.Content("", '"!"', "bytes", "erased"),
    ev.Content("deep", "[" * 3000 + "]" * 3000, "object"),
    ev.Content("huge", "[1e999, NaN, 123456789012345678901234567890]"),
]


class Nonsense:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.oddness = self.random.choice((0, 0.03, 0.3))

    def one(self, *options):
        return self.random.choice(options)

    def usually(self, usual, odd):
        return self.random.choice(odd if self.random.random() < self.oddness else usual)

    def some(self, make):
        return tuple(make() for _ in range(self.one(0, 0, 1, 1, 2)))

    def text(self, *usual):
        return self.usually(usual, AWKWARD)

    def time(self):
        return self.usually([START + self.random.randrange(30) * SECOND // 10], (0, 1, MAX_TIME))

    def number(self, most):
        return self.usually([self.random.randint(1, most)], (0, MAX_COUNT))

    def content(self):
        return self.usually(CONTENTS[:5], CONTENTS)

    def version(self):
        return self.text(None, None, None, "1", "2", "v3", "etag")

    def ticket(self):
        return self.text("t", "u")

    def identity(self):
        names = (self.text(None, "p", "q") for _ in range(4))
        return ev.Identity(*names, self.one(None, self.number(3)))

    def seen(self):
        key, since = self.text("k", "k", "l", None), self.text(None, None, None, None, "a")
        content, is_partial = (
            self.one(None, self.content(), self.content()),
            self.one(*[False] * 6, True),
        )
        return ev.Seen(self.text("n"), key, content, self.version(), since, is_partial)

    def change(self):
        place = self.text("n"), self.text("k", "l", None), self.one("put", "put", "delete")
        content = self.one(None, self.content())
        return ev.Change(*place, content, self.version(), self.one(True, False), self.one(*STATES))

    def intent(self, header):
        place = self.text("s"), self.text("n"), self.text("k", "k", "l")
        return ev.Intent(
            *header,
            *place,
            self.one("put", "put", "put", "delete"),
            self.usually([self.content()], [None]),
            self.usually([0], (-1, MAX_COUNT, 1 << 70)),
            self.text(None, None, "once"),
            self.one(None, self.some(lambda: (self.number(12), self.usually([0], (-1, 7))))),
            self.text(None, "merge"),
            self.usually([None], ({"ttl": [1 << 70, {"\0": None}]}, {"ttl": 1.5})),
            *(self.text(None, None, None, *IDS) for _ in range(4)),
            self.usually([False], [True]),
        )

    def outcome(self, header, intent):
        content = self.usually([None], CONTENTS)
        details = self.version(), self.one(False, False, True), self.text(None), content
        return ev.Outcome(*header, intent, self.one(*STATES), *details)

    def steps(self):
        turn = self.one("", *IDS, *IDS[:2] * 3)
        seq = self.usually([self.random.randint(1, self.one(12, 500))], [MAX_COUNT])
        header = [self.one(*PRODUCERS), seq, self.time(), self.one(*TRACES), turn]
        header += self.one(turn, turn, "", *IDS[:2]), self.number(8)
        after = [header[0], seq + 1, self.time(), *header[3:6], self.number(8)]
        stores = {self.text("s"): self.some(lambda: self.text("copy"))}
        running = self.some(lambda: (self.one(*TRACES), self.one("", *IDS)))
        entity = self.one("credential", "tenant", "session")
        compactions, again = (
            self.some(lambda: self.text("merge")),
            self.usually([None], [self.time()]),
        )
        seen = [self.seen(), *self.some(self.seen)]
        read = [ev.ReadEvent(*header, self.text("s"), self.time(), seen, False, compactions, again)]
        write = [self.intent(header), self.outcome(after, seq)]
        return self.one(
            *[read, write] * 4,
            [self.intent(header)],
            [self.outcome(header, self.number(12))],
            [ev.Watermark(*header[:3], self.one(True, False), running, stores)],
            *[[ev.Open(*header, self.identity(), self.some(self.ticket), self.text(None), IDS[0])]]
            * 2,
            [ev.Resume(*header, self.ticket(), self.text(None, *IDS))],
            [ev.Close(*header, self.text(None, "Error"), self.usually([0], (-1, 1 << 62)))],
            [ev.HandoffEvent(*header, self.ticket(), self.usually([0], [MAX_TIME]))],
            [ev.Cancel(*header, self.ticket())],
            [ev.SourceEvent(*header, self.text("tool"), self.content())],
            [ev.AnswerEvent(*header, self.content(), self.one(None, (self.content().digest,)))],
            [ev.VerdictEvent(*header, self.ticket(), self.one(True, False), self.text(None))],
            [
                ev.Rotation(
                    *header,
                    entity,
                    self.text("p", "q"),
                    self.one(None, 2),
                    self.text(None, "p", "q"),
                )
            ],
        )

    def span(self):
        counts = (
            self.one(None, self.number(3)),
            self.one(0, 0, self.number(1)),
            self.one(0, 0, 0, 1),
        )
        return ev.ForeignSpan(
            self.one(*TRACES, "4" * 32, "4" * 32, "5" * 32),
            self.one(*IDS, f"{self.random.getrandbits(64):016x}"),
            self.one("", *IDS),
            self.text("span"),
            self.time(),
            self.time(),
            self.text("h0", "h3"),
            log=self.one(False, False, True),
            identity=self.one(None, self.identity()),
            counters=self.one(None, ev.Counters(*counts, self.one(None, 5.0, 1e300))),
            store=self.text("s"),
            seen=self.some(self.seen),
            captured_at=self.one(None, None, self.time()),
            exported_at=self.one(None, self.time()),
            changes=self.some(self.change),
            claims=self.some(self.change),
            sources=self.some(lambda: (self.text("tool"), self.content())),
            answer=self.one(None, self.content()),
            verdicts=self.some(lambda: (self.ticket(), self.one(None, True, False))),
        )


def nonsense(seed):
    """SDK events go through the decoder, so they are only what it would let in."""
    maker, items = Nonsense(seed), []
    for _ in range(maker.one(5, 20, 60)):
        if maker.random.random() < 0.2:
            items.append(maker.span())
        else:
            items += (decode_event(encode_event(step)) for step in maker.steps())
    return items
