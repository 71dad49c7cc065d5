"""Play seeded poisonings and erasures on the real SDK, and hold each answer against the truth.

    python -m benchmarks.incidents --count 2000

Each incident has its own seed and ledger, so a failure can be replayed alone with `--seed`. The
exit status is 1 at the first wrong answer.
"""

import argparse
import json
import tempfile
import time
from collections import Counter

from tests.simulation.incidents.limits import Limit
from tests.simulation.incidents.rounds import play
from tests.simulation.oracle import WrongAnswerError


def measure(count=500, seed=0) -> dict:
    began, tally = time.process_time(), Counter()
    for each in range(seed, seed + count):
        with tempfile.TemporaryDirectory() as home:
            tally += play(each, home)
    limits = {str(limit): tally.pop(limit, 0) for limit in Limit}
    seconds = round(time.process_time() - began, 1)
    return {**dict(sorted(tally.items())), "limits": limits, "cpu_seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="the first incident's")
    try:
        print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
    except WrongAnswerError as error:
        raise SystemExit(f"Untrue: {error}\n{error.__notes__[0]}") from None
