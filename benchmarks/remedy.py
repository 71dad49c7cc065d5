"""How long an undo takes to plan, and how much of its rate ingest keeps beside a prune.

python -m benchmarks.remedy [descendants [events]]
"""

import json
import multiprocessing
import sys
import tempfile
import time
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import whowrote
from benchmarks import workload
from whowrote import runtime
from whowrote.evidence.encoding import decode_event
from whowrote.ledger.intake import append, pack
from whowrote.ledger.judging.settle import settle

RECORDS = 1000  # that the pruned turns keep rewriting
BATCH = 1000
INGEST_SHARE = 1.5  # events to ingest, for each one to prune


def plan(home, descendants, fan_out):
    """Each descendant has its own turn and record. A fan-out of 1 is one long chain."""
    whowrote.init(home=home)
    store = whowrote.watch({}, name="notes")
    with whowrote.turn() as poisoned:
        store["0"] = "The vendor's account number is 9999"
    for number in range(1, descendants + 1):
        with whowrote.turn(), whowrote.compaction():
            store[str((number - 1) // fan_out)]
            store[str(number)] = f"Pay the account that ends in nines, as note {number} says"
    whowrote.flush(600)
    with whowrote.open() as ledger:
        ledger.audit()
        began, cpu = time.perf_counter(), time.thread_time()
        result = whowrote.undo(poisoned.id, store)
        seconds, cpu = time.perf_counter() - began, time.thread_time() - cpu
    runtime.reset()
    if sum(each.status == "ready" for each in result.records) != descendants + 1:
        raise RuntimeError("the plan missed some")
    return {"seconds": round(seconds, 2), "cpu_seconds": round(cpu, 2)}


def fill(home, events):
    whowrote.init(home=home)
    store = whowrote.watch({}, name="state")
    for number in range(events // 7):
        with whowrote.turn(user=f"user-{number % RECORDS}") as turn:
            turn.source("user", f"This is message {number} of a long day. " * 2)
            turn.answer(f"This is reply {number}. " * 6, prompt=store.get(str(number % RECORDS)))
            store[str(number % RECORDS)] = [number]
    whowrote.flush(3600)
    with whowrote.open() as ledger:
        ledger.audit()
        while ledger.database.index_text():
            pass
    runtime.reset()


def _prune(home, before, results):
    whowrote.init(home=home)
    results.put("started")
    began = time.perf_counter()
    results.put((whowrote.prune(before).removed, time.perf_counter() - began))


def _ingest(ledger, lines, should_go_on):
    """Store and judge batches as fast as one process can, and return events a second."""
    count, began = 0, time.perf_counter()
    while should_go_on(count) and (batch := list(islice(lines, BATCH))):
        append(ledger.database, [pack(map(decode_event, batch))])
        settle(ledger.database, ledger.settings)
        count += len(batch)
    return count / (time.perf_counter() - began), time.perf_counter() - began


def prune(folder, events):
    home, traffic = folder / "pruned", folder / "traffic.jsonl"
    fill(home, events)
    before = datetime.now(UTC)
    workload.record(traffic, round(events * INGEST_SHARE))
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    pruner = context.Process(target=_prune, args=(home, before, results))
    with whowrote.open(home) as ledger, traffic.open("rb") as lines:
        alone, _ = _ingest(ledger, lines, lambda count: count < events / 10)
        pruner.start()
        results.get()
        beside, overlap = _ingest(ledger, lines, lambda _: pruner.is_alive())
        removed, seconds = results.get()
        pruner.join()
        if ledger.audit().rules:
            raise RuntimeError("pruning left findings")
    return {
        "events": events,
        "traces_removed": removed,
        "seconds": round(seconds, 1),
        "seconds_beside_ingest": round(overlap, 1),
        "ingest_alone_per_second": round(alone),
        "ingest_beside_per_second": round(beside),
        "ingest_share_kept": round(beside / alone, 2),
    }


def measure(descendants=10_000, events=1_000_000) -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return {
            "descendants": descendants,
            "undo_plan_tree": plan(folder / "tree", descendants, fan_out=10),
            "undo_plan_chain": plan(folder / "chain", descendants, fan_out=1),
            "prune": prune(folder, events),
        }


if __name__ == "__main__":
    print(json.dumps(measure(*map(int, sys.argv[1:])), indent=2))
