"""Play seeded histories against the ledger, and hold each answer against the truth.

    python -m benchmarks.simulation --turns 1000000

Each round has its own seed, faults and ledger, so memory stays bounded and a failure can be
replayed alone with `--seed`. The exit status is 1 at the first wrong answer.
"""

import argparse
import json
import math
import tempfile
import time
from collections import Counter

from rich.console import Console
from rich.progress import track

from tests.simulation.oracle import Boundary, WrongAnswerError, check_shares
from tests.simulation.rounds import TURNS, play

#: From so many turns on, a run is long enough to bound the share of each excuse.
LONG_RUN = 2000


def measure(turns=10_000, seed=0, checks=3) -> dict:
    """The counts are of each round's last check, when all that will arrive has."""
    began, tally, console = time.process_time(), Counter(), Console(stderr=True)
    seeds = range(seed, seed + math.ceil(turns / TURNS))
    for each in track(seeds, "Rounds", console=console, disable=not console.is_terminal):
        with tempfile.TemporaryDirectory() as folder:
            tally += play(each, f"{folder}/ledger.db", checks=checks)
    if turns >= LONG_RUN:
        check_shares(tally)
    boundaries = {str(boundary): tally.pop(boundary, 0) for boundary in Boundary}
    seconds = round(time.process_time() - began, 1)
    return {**dict(sorted(tally.items())), "boundaries": boundaries, "cpu_seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0, help="the first round's")
    parser.add_argument("--checks", type=int, default=3, help="how often each round is checked")
    try:
        print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
    except WrongAnswerError as error:
        raise SystemExit(f"Untrue: {error}\n{getattr(error, '__notes__', ['In all'])[0]}") from None
