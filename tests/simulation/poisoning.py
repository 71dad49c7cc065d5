"""A random history on a real watched store, which keeps its own account of what is tainted."""

import random
from contextlib import suppress
from typing import NamedTuple

import whowrote

KEYS = "abcdefgh"


class Held(NamedTuple):
    value: str | None  # None once it is deleted
    is_tainted: bool


class Poisoning:
    def __init__(self, seed, name):
        self.random = random.Random(seed)
        self.data = {key: self.sentence() for key in KEYS[:2]}  # older than the install
        self.store = whowrote.watch(self.data, name=name)
        self.histories = {key: [Held(self.data.get(key), False)] for key in KEYS}
        self.poison = self.sentence()
        self.added = {}  # by key and position in its history, a sentence that extended a value

    def sentence(self):
        words = ("".join(self.random.choices("bcdfgklmnprstvz", k=6)) for _ in range(6))
        return f"{' '.join(words)}."

    def play(self, turns):
        with whowrote.turn():
            self.store.copy()  # only what has been read can be restored
        steps = [self.remember, self.merge, self.merge, self.copy, self.extend, self.correct]
        for number in range(turns):
            with whowrote.turn(user="u") as turn:
                turn.source("user", self.sentence())
                if number == turns // 3:
                    self.put(self.random.choice(KEYS), self.poison, is_tainted=True)
                    self.poisoner = turn.id
                elif len(self.data) < 3:
                    self.put(self.random.choice(KEYS), self.sentence(), is_tainted=False)
                else:
                    self.random.choice([*steps, self.forget])(turn)

    def put(self, key, value, is_tainted):
        if value is None:
            del self.store[key]
        else:
            self.store[key] = value
        self.histories[key].append(Held(value, is_tainted))

    def search(self, count):
        keys = self.random.sample(sorted(self.data), count)
        tainted = sorted(self.tainted().intersection(self.data).difference(keys))
        if tainted and self.random.random() < 0.5:  # poison is written to rank well
            keys[self.random.randrange(count)] = self.random.choice(tainted)
        return [(key, self.store[key], self.histories[key][-1].is_tainted) for key in keys]

    def remember(self, turn):
        """A bystander: it may have retrieved the poison, and writes something else."""
        self.search(3)
        self.put(self.random.choice(KEYS), self.sentence(), is_tainted=False)

    def correct(self, turn):
        key = self.search(1)[0][0]
        turn.source("user", right := self.sentence())
        self.put(key, right, is_tainted=False)

    def forget(self, turn):
        self.put(self.search(1)[0][0], None, is_tainted=False)

    def copy(self, turn):
        _, value, is_tainted = self.search(self.random.choice((1, 3)))[0]
        self.put(self.random.choice(KEYS), f"{self.sentence()} {value}", is_tainted)

    def extend(self, turn):
        key, value, is_tainted = self.search(1)[0]
        self.put(key, f"{value} {(added := self.sentence())}", is_tainted)
        self.added[key, len(self.histories[key]) - 1] = added

    def merge(self, turn):
        """A worker rewords or joins two records, and may fail once after its write."""
        ticket = turn.handoff()
        for fails in (True, False) if self.random.random() < 0.3 else (False,):
            with suppress(TimeoutError), whowrote.resume(ticket), whowrote.compaction():
                (first, one, was), (second, other, also) = self.search(2)
                merged = self.random.choice((self.sentence(), f"{one} {other}"))
                self.put(self.random.choice((first, self.random.choice(KEYS))), merged, was or also)
                if fails:
                    raise TimeoutError
                if self.random.random() < 0.5:
                    self.put(second, None, was or also)

    def tainted(self):
        return {key for key, history in self.histories.items() if history[-1].is_tainted}

    def after_undo(self):
        """Return each last clean value, with what extended the record since and is still there."""
        values = self.last_clean()
        for key in self.tainted():
            history = self.histories[key]
            start = max(at for at, held in enumerate(history) if not held.is_tainted)
            added = [text for (its, at), text in self.added.items() if its == key and at > start]
            if added and all(text in (history[-1].value or "") for text in added):
                values[key] = " ".join(filter(None, [values.get(key), *added]))
        return values

    def last_clean(self):
        clean = {
            key: next(held.value for held in reversed(history) if not held.is_tainted)
            for key, history in self.histories.items()
        }
        return {key: value for key, value in clean.items() if value is not None}
