"""Times ranking, and `suspects`, on a ledger that `benchmarks.million` has built.

python -m benchmarks.million HOME --records 1000000 --untrusted 0.002
python -m benchmarks.suspects HOME [--rank]
"""

import argparse
import time
from statistics import median

import whowrote
from benchmarks.harness.figures import require
from benchmarks.harness.options import path
from whowrote.ledger.guard import unranked


def measure(home, *, ranks_again):
    with whowrote.open(home) as ledger:
        if ranks_again:
            with ledger.database.write() as session:
                unranked.queue_all(session)
                waiting, began = unranked.count(session), time.process_time()
        worst = ledger.suspects().suspects
        if ranks_again:
            each = (time.process_time() - began) / waiting
            print(f"Ranking {waiting:,} traces: {each * 1e6:.0f} µs of CPU each")
        require(worst and worst[0].namespace == "shared", "An incident is not the first suspect.")
        user = worst[-1].user
        for name, where in {"": {}, " --user": {"user": user}, " --store": {"store": "x"}}.items():
            times = []
            for _ in range(21):
                began = time.perf_counter()
                ledger.suspects(**where)
                times.append(time.perf_counter() - began)
            print(f"suspects{name}: {median(times) * 1e3:.1f} ms, at most {max(times) * 1e3:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=path)
    parser.add_argument("--rank", action="store_true", help="rank every trace again, and time it")
    options = parser.parse_args()
    measure(options.home, ranks_again=options.rank)
