"""How fast one judge and several empty a backlog on PostgreSQL or Citus.

    python -m benchmarks.judges --events 200000 --judges 1 2

Each judge is a process that works as a collector's worker does. The serial share is the part of
the judges' working time in which no other could do the same: claiming a lease, and the turn up to
its commit. It starts a server with PostgreSQL's default, durable settings, unless `--url` names
one. With several URLs, such as one server's and a Citus coordinator's, they take turns.
"""

import argparse
import gc
import json
import multiprocessing
import os
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from unittest.mock import patch

from benchmarks import span_load, workload
from tests.support.postgres import PostgresServer, sql
from whowrote.evidence.encoding import decode_event
from whowrote.ledger.intake import append, backlog, pack
from whowrote.ledger.judging.rounds import Round
from whowrote.ledger.judging.settle import Background, settle
from whowrote.ledger.opening import connect
from whowrote.ledger.postgres.leases import PostgresLease
from whowrote.otlp.requests import Request
from whowrote.otlp.translate import Tally, Translator
from whowrote.settings import Settings

BATCH_EVENTS = 512
TRAFFIC = "evidence", "batches", "spread traces"


def parcels_of(traffic, events):
    if traffic == "evidence":
        with tempfile.TemporaryDirectory() as folder:
            workload.record(path := Path(folder, "events.jsonl"), events)
            lines = path.read_bytes().splitlines()
        starts = range(0, len(lines), BATCH_EVENTS)
        return [pack(map(decode_event, lines[at : at + BATCH_EVENTS])) for at in starts]
    (make, size), translate, began = span_load.TRAFFIC[traffic], Translator(), time.time_ns()
    requests = (
        Request("traces", span_load.encode(make(1, index, began)))
        for index in range(events // size)
    )
    return [
        pack(item for batch in request.batches() for item in translate(batch, Tally()))
        for request in requests
    ]


def judge(url, start, results):
    """Work until the inbox is empty, and report the seconds that each stage took."""
    seconds, marks = Counter(), {}

    def timed(owner, name):
        real = getattr(owner, name)

        def method(*arguments, **named):
            marks[name] = time.perf_counter()
            try:
                return real(*arguments, **named)
            finally:
                seconds[name] += time.perf_counter() - marks[name]

        return patch.object(owner, name, method)

    gc.freeze()
    gc.set_threshold(50_000)
    with ExitStack() as stack, closing(connect(url)) as database:
        for stage in "claim", "draft", "await_turn", "finish":
            stack.enter_context(timed(Round, stage))
        stack.enter_context(timed(PostgresLease, "forecasts"))
        background = Background(database, Settings())
        start.wait()
        seconds["cpu"] = -time.process_time()
        while background.step():
            seconds["turn"] += time.perf_counter() - marks["finish"]
        seconds["cpu"] += time.process_time()
    results.put(seconds)


@contextmanager
def new_ledger(server):
    schema = f"judges_{os.urandom(4).hex()}"
    sql(server, f"CREATE SCHEMA {schema}")
    try:
        yield f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{schema},public"
    finally:
        sql(server, f"DROP SCHEMA {schema} CASCADE")


def drain(server, parcels, judges):
    context = multiprocessing.get_context("spawn")
    start, results = context.Barrier(judges + 1), context.Queue()
    with new_ledger(server) as url, closing(connect(url)) as database:
        settle(database, Settings())
        append(database, parcels)
        processes = [
            context.Process(target=judge, args=(url, start, results)) for _ in range(judges)
        ]
        for process in processes:
            process.start()
        start.wait(120)
        began = time.perf_counter()
        spent = sum((results.get(timeout=3600) for _ in processes), Counter())
        seconds = time.perf_counter() - began
        for process in processes:
            process.join()
        if left := backlog(database):
            raise RuntimeError(f"{left} events were not judged")
    serial, events = spent["claim"] + spent["turn"], sum(parcel.size for parcel in parcels)
    return {
        "events_per_second": round(events / seconds),
        "judges_cpu_us_per_event": round(spent["cpu"] / events * 1e6, 1),
        "serial_share": round(serial / (serial + spent["draft"] - spent["forecasts"]), 2),
        "waiting_share": round((spent["await_turn"] + spent["forecasts"]) / seconds / judges, 2),
    }


def measure(events=200_000, judges=(1, 2), traffic=TRAFFIC, url=(), rounds=1):
    """Yield rows. The fastest round counts, as other work can only slow one down."""
    with ExitStack() as stack:
        if not url:
            server = PostgresServer()
            stack.callback(server.remove)
            url = [server.url]
        for kind in traffic:
            parcels, cases = parcels_of(kind, events), [(u, n) for u in url for n in judges]
            runs = [[drain(u, parcels, n) for u, n in cases] for _ in range(rounds)]
            best = [
                max(own, key=lambda run: run["events_per_second"])
                for own in zip(*runs, strict=True)
            ]
            yield from [
                {"traffic": kind, "server": url.index(u) + 1, "judges": n}
                | run
                | {
                    "to_the_first": round(
                        run["events_per_second"] / best[0]["events_per_second"], 2
                    )
                }
                for (u, n), run in zip(cases, best, strict=True)
            ]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--events", type=int, default=200_000, help="the size of the backlog")
    parser.add_argument("--judges", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--traffic", nargs="+", choices=TRAFFIC, default=TRAFFIC)
    parser.add_argument("--url", nargs="+", default=[], help="servers to make a schema on")
    parser.add_argument("--rounds", type=int, default=1)
    for row in measure(**vars(parser.parse_args())):
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
