"""whowrote's side of the `agent` part: a watched dict, shipping to a collector."""

import json
import sys

import whowrote
from benchmarks.harness.cpu import cost, texts
from benchmarks.harness.figures import require

CALLS_PER_TURN = 100


def main(endpoint, calls, seed, value_bytes):
    whowrote.init(endpoint=endpoint)
    plain, values = {}, texts(seed, calls, value_bytes)
    store, memory = whowrote.watch(plain, name="memories"), whowrote.memory("memories")
    keys = [f"memory-{number}" for number in range(calls)]

    def write(number):
        store[keys[number]] = values[number]

    def read(number):
        return store[keys[number]]

    def search(number):
        found = [("", keys[number - back], values[number - back]) for back in range(5)]
        memory.read().saw_all(found)

    def flush():
        require(whowrote.flush(300), "The collector did not get all the evidence.")

    def in_turns(name, call, total, step=CALLS_PER_TURN):
        def work():
            for first in range(0, total, step):
                with whowrote.turn(user="4417", tenant="acme", session="s1"):
                    for number in range(first, min(first + step, total)):
                        call(number)

        return cost(name, work, total, flush)

    figures = in_turns("write", write, calls) | in_turns("read", read, calls)
    figures |= in_turns("read of 5", search, calls // 5)
    print(json.dumps(figures | in_turns("empty turn", lambda _: None, calls // 5, step=1)))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
