"""The disk and time that a long document takes, as it gains a line in each of many revisions.

python -m benchmarks.document --revisions 2000
"""

import argparse
import json
import random
import tempfile
from pathlib import Path
from time import process_time

import whowrote
from whowrote import runtime


def measure(revisions, kilobytes=200):
    chance = random.Random(1)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(5000)]

    def line():
        return f"- {' '.join(chance.choices(words, k=14))}.\n"

    figures = {}

    def timed(name, work):
        began, result = process_time(), work()
        figures[f"{name}, s of CPU"] = round(process_time() - began, 3)
        return result

    def record():
        notes = whowrote.watch({}, name="notes")
        with whowrote.turn(user="u"):
            notes["MEMORY.md"] = "".join(line() for _ in range(10 * kilobytes))
        for number in range(revisions):
            with whowrote.turn(user="u") as turn:
                turn.source("user", added := line())
                notes["MEMORY.md"] += added
            if number % 100 == 99:  # or the journal, which holds whole values, would fill
                whowrote.flush()
        runtime.reset()
        figures["the last revision, KB"] = len(notes["MEMORY.md"]) // 1000
        return added

    with tempfile.TemporaryDirectory() as home:
        whowrote.init(home=home)
        last_line = timed("record", record)
        with whowrote.open(home) as ledger:
            timed("judge the rest", ledger.audit)
            while ledger.database.index_text():
                pass
            (newest,) = timed("blame a line", lambda: ledger.blame(last_line)).matches
            timed("blame by id", lambda: ledger.blame(newest.revision))
            timed("why", lambda: ledger.why(last_line))
            timed("blame --lines", lambda: ledger.blame("MEMORY.md", lines=True))
        figures["ledger, MB"] = round(Path(home, "ledger.db").stat().st_size / 1e6, 2)
        with whowrote.open(home) as ledger:
            ledger.database.purge()
        figures["ledger without free pages, MB"] = round(
            Path(home, "ledger.db").stat().st_size / 1e6, 2
        )
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--revisions", type=int, default=2000)
    print(json.dumps(measure(parser.parse_args().revisions), indent=1))
