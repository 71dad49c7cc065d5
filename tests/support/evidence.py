"""Evidence as another producer would send it: JSON, with one turn in each trace."""

import json

from whowrote.evidence.content import Capture
from whowrote.evidence.encoding import decode_event
from whowrote.ledger.intake import append, pack

SECOND = 10**9


def content(value):
    captured = Capture()(value)
    return {"digest": captured.digest, "json": captured.json}


class Sender:
    """Its times are in 1970 and a second apart, so every grace period is over."""

    def __init__(self, database, producer="host-sender"):
        self.database, self.producer, self.events = database, producer, []
        self._seq = self._turns = 0

    def emit(self, type, **fields):
        self._seq += 1
        header = {"producer": self.producer, "seq": self._seq, "time": self._seq * SECOND}
        self.events.append({"type": type, **header, **fields})
        return self._seq

    def step(self, type, **fields):
        self._n += 1
        place = {"trace": self.turn * 2, "turn": self.turn, "branch": self.turn, "n": self._n}
        return self.emit(type, **place, **fields)

    def open(self, **identity):
        self._turns += 1
        self.turn, self._n = f"{self._turns:08x}" * 2, 0
        self.step("open", identity=identity)
        return self.turn

    def write(self, value, key="k", **outcome):
        place = {"store": "notes", "namespace": "", "key": key}
        intent = self.step("intent", **place, operation="put", content=content(value))
        self.step("outcome", intent=intent, **outcome)

    def read(self, key="k", **seen):
        began = self._seq * SECOND + 1
        self.step("read", store="notes", began=began, seen=[{"namespace": "", "key": key, **seen}])

    def close(self):
        self.step("close")

    def whole_turn(self, value, key="k", **identity):
        turn = self.open(**identity)
        self.write(value, key)
        self.close()
        return turn

    def send(self, *, final=False):
        if final:
            self.emit("watermark", final=True)
        events, self.events = self.events, []
        items = [decode_event(json.dumps(event)) for event in events]
        append(self.database, [pack(items)])
        return items
