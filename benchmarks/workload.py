"""Evidence from realistic agents, made by the real SDK.

Users are skewed. Each turn takes a message, searches for up to five of that user's earlier writes,
answers from them and gets a verdict. Six in ten then write, and one in twenty hands off a merge.
"""

import random
from collections import deque
from itertools import accumulate
from pathlib import Path

import whowrote
from whowrote import runtime
from whowrote.ledger.judging.settle import settle
from whowrote.ledger.opening import connect
from whowrote.ledger.sink import LedgerSink
from whowrote.sdk.process import process
from whowrote.sdk.producer import LocalProducer
from whowrote.settings import load_settings

EVENTS_PER_TURN = 7.45
_SYLLABLES = [c + v for c in "bdfghklmnprstvwz" for v in "aeiou"]


class Agents:
    def __init__(self, seed, users, value_bytes=200):
        self._random = rng = random.Random(seed)
        words = ["".join(rng.choices(_SYLLABLES, k=rng.randint(1, 4))) for _ in range(20_000)]
        self._words = rng.choices(words, [1 / (rank + 10) for rank in range(len(words))], k=1 << 18)
        self._users = list(accumulate(1 / (rank + 1) for rank in range(users)))
        self._value_bytes = value_bytes
        self._records, self._jobs, self._keys = {}, deque(), 0
        self._memory = whowrote.memory("memories")

    def _text(self, size):
        return " ".join(self._random.choices(self._words, k=size // 6 + 1))[:size]

    def _write(self, user, key):
        value = {"kind": "fact", "text": self._text(self._value_bytes - 25)}
        with self._memory.write(user, key, value):
            self._records[user][key] = value

    def _search(self, user, count):
        records, reading = self._records[user], self._memory.read()
        keys = self._random.sample(list(records), min(count, len(records)))
        reading.saw_all([(user, key, records[key]) for key in keys])
        return keys

    def turn(self):
        rng = self._random
        (rank,) = rng.choices(range(len(self._users)), cum_weights=self._users)
        user = f"user-{rank}"
        records = self._records.setdefault(user, {})
        with whowrote.turn(user=user, tenant=f"tenant-{rank % 50}", verdicts=["safety"]) as turn:
            turn.source("user", self._text(80))
            keys = self._search(user, 5)
            turn.answer(self._text(150), prompt=[records[key]["text"] for key in keys[:3]])
            turn.verdict("safety", allowed=True)
            if rng.random() < 0.6:
                self._keys += 1
                is_update = keys and (rng.random() < 0.3 or len(records) >= 200)
                self._write(user, keys[0] if is_update else f"memory-{self._keys}")
            if rng.random() < 0.05:
                self._jobs.append((user, turn.handoff()))
        if len(self._jobs) > 3:
            self._merge(*self._jobs.popleft())

    def _merge(self, user, ticket):
        with whowrote.resume(ticket), whowrote.compaction():
            if len(keys := self._search(user, 2)) == 2:
                self._write(user, keys[0])
                with self._memory.delete(user, keys[1]):
                    del self._records[user][keys[1]]

    def finish(self):
        while self._jobs:
            self._merge(*self._jobs.popleft())


def play(sink, settings, events, seed=1, value_bytes=200):
    """Send about so many events to a sink, through a journal in the settings' home."""
    process.configure(lambda: LocalProducer(settings, sink))
    agents = Agents(seed, max(10, events // 200), value_bytes)
    for _ in range(round(events / EVENTS_PER_TURN)):
        agents.turn()
    agents.finish()
    if not whowrote.flush(3600):
        raise RuntimeError("the workload lost evidence")
    runtime.reset()


class FileSink:
    """Keeps the events as JSON Lines, to be replayed at full speed."""

    def __init__(self, path):
        self._path = Path(path)

    def deliver(self, bodies):
        with self._path.open("ab") as file:
            file.writelines(body + b"\n" for body in bodies)

    def idle(self):
        pass

    close = idle


def record(path, events, seed=1, value_bytes=200):
    settings = load_settings({}, home=Path(path).with_suffix(".home"), journal_limit=1 << 36)
    play(FileSink(path), settings, events, seed, value_bytes)


def build_ledger(home, events, seed=1, value_bytes=200, ledger=None):
    """Fill the ledger in `home`, or at the URL `ledger`, and judge and index all of it."""
    settings = load_settings({}, home=home, ledger=ledger, journal_limit=1 << 36)
    play(LedgerSink(settings), settings, events, seed, value_bytes)
    database = connect(settings.ledger_url)
    settle(database, settings)
    while database.index_text():
        pass
    database.close()
