"""What suspensions cost a read, and how soon another process stops serving a memory.

    python -m benchmarks.suspended
    python -m benchmarks.suspended --revisions 1000

The reads are of a watched dict, where the filter's share is at its largest. They are timed in
pairs, with the list empty and full by turns, so that a busy machine slows both alike.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

import whowrote
from benchmarks.harness.cpu import texts
from tests.support.collector import Collector, environment
from whowrote import runtime
from whowrote.evidence.suspensions import SuspensionList
from whowrote.sdk.process import process
from whowrote.sdk.withholding import Withholding

PAIRS, READS, TRIALS = 200, 100, 8
AGENT = """
import time, whowrote
store, last = whowrote.watch({"bad": "A false fact"}, name="notes"), None
while True:
    if (is_served := "bad" in store) != last:
        print(time.time(), flush=True)
    last = is_served
    time.sleep(0.005)
"""


def read_costs(revisions):
    """Suspend a poison with so many copies, and time reads of other records and of the copies."""
    store, (poison, *others) = whowrote.watch({}, name="notes"), texts(0, READS + 1, 200)
    with whowrote.turn():
        store.update({f"other-{n}": text for n, text in enumerate(others)})
    with whowrote.turn():
        store["copy-0"] = poison
    for number in range(1, revisions):
        with whowrote.turn():
            store[f"copy-{number}"] = store["copy-0"]
    with whowrote.open() as ledger:
        root = ledger.log("copy-0").revisions[0].revision
        began = time.process_time()
        suspended = len(ledger.suspend(root, "A benchmark").revisions)
        figures = {"suspended": suspended, "suspend_cpu_s": round(time.process_time() - began, 2)}
    follower = process.producer().follower
    follower.catch_up()
    lists = Withholding(SuspensionList()), follower.withholding

    def microseconds(withholding, keys):
        follower.withholding = withholding
        with whowrote.turn():
            began = time.thread_time_ns()
            for key in keys:
                store.get(key)
            return (time.thread_time_ns() - began) / 1000 / len(keys)

    for kind in "other", "copy":
        keys = [f"{kind}-{number}" for number in range(min(READS, revisions))]
        pairs = [[microseconds(each, keys) for each in lists] for _ in range(PAIRS)]
        figures[f"read_of_{kind}"] = {
            "with_none_us": round(median(empty for empty, _ in pairs), 2),
            "ratio": round(median(full / empty for empty, full in pairs), 3),
        }
    return figures


def delays(folder, *, through_collector):
    """Return the seconds from the end of `suspend` until an agent no longer serves the memory."""
    whowrote.init(home=(home := f"{folder}/ledger-{through_collector}"))
    with whowrote.turn():
        whowrote.watch({}, name="notes")["bad"] = "A false fact"
    with Collector(home) as collector, whowrote.open() as ledger:
        revision, seconds = ledger.log("bad").revisions[0].revision, []
        remote = environment(f"{folder}/agent", endpoint=collector.url)
        settings = remote if through_collector else environment(home)
        command = [sys.executable, "-c", AGENT]
        with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE) as agent:
            try:
                agent.stdout.readline()
                for _ in range(TRIALS):
                    ledger.suspend(revision, "A benchmark")
                    done = time.time()
                    seconds.append(float(agent.stdout.readline()) - done)
                    ledger.reinstate(revision, "A benchmark")
                    agent.stdout.readline()  # it has just asked, so the next wait is the longest
            finally:
                agent.kill()
    return {"median_s": round(median(seconds), 2), "longest_s": round(max(seconds), 2)}


def measure(revisions: int = 10_000) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        try:
            whowrote.init(home=os.path.join(folder, "reads"))
            return read_costs(revisions) | {
                "local_ledger": delays(folder, through_collector=False),
                "collector": delays(folder, through_collector=True),
            }
        finally:
            runtime.reset()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--revisions", type=int, default=10_000)
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
