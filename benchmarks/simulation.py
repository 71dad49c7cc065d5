"""Play seeded histories against the ledger, and hold each answer against the truth.

    python -m benchmarks.simulation --turns 1000000 --processes 2 --keep-going

Each round has its own seed, faults and ledger, so memory stays bounded and a failure can be
replayed alone with `--seed`. The exit status is 1 if an answer is wrong.
"""

import argparse
import json
import math
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from functools import partial

from rich.console import Console
from rich.progress import track

from tests.simulation.oracle import Boundary, WrongAnswerError, check_shares
from tests.simulation.rounds import TURNS, play

#: From so many turns on, a run is long enough to bound the share of each excuse.
LONG_RUN = 2000
FAILED = "failed rounds"


def one_round(seed, checks, keep_going):
    """Return the round's counts. With `keep_going`, a wrong answer is printed and counted."""
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        try:
            tally = play(seed, f"{folder}/ledger.db", checks=checks)
        except WrongAnswerError as error:
            if not keep_going:
                raise
            print(describe(error), file=sys.stderr, flush=True)
            tally = Counter({FAILED: 1})
    return tally + Counter(cpu_seconds=time.process_time() - began)


def describe(error):
    return f"Untrue: {error}\n{getattr(error, '__notes__', ['In all'])[0]}"


def measure(turns=10_000, seed=0, checks=3, processes=1, keep_going=False) -> dict:
    """The counts are of each round's last check, when all that will arrive has."""
    tally, console = Counter(), Console(stderr=True)
    seeds = range(seed, seed + math.ceil(turns / TURNS))
    with multiprocessing.Pool(processes) as pool:
        rounds = pool.imap(partial(one_round, checks=checks, keep_going=keep_going), seeds)
        for each in track(
            rounds, "Rounds", len(seeds), console=console, disable=not console.is_terminal
        ):
            tally += each
    if turns >= LONG_RUN:
        check_shares(tally)
    boundaries = {str(boundary): tally.pop(boundary, 0) for boundary in Boundary}
    seconds = round(tally.pop("cpu_seconds"), 1)
    return {**dict(sorted(tally.items())), "boundaries": boundaries, "cpu_seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="the first round's")
    parser.add_argument("--checks", type=int, default=3, help="how often each round is checked")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--keep-going", action="store_true", help="play on after a wrong answer")
    try:
        print(json.dumps(counts := measure(**vars(parser.parse_args())), indent=2))
    except WrongAnswerError as error:
        raise SystemExit(describe(error)) from None
    sys.exit(FAILED in counts)
