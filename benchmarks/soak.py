"""Paced ingest of both kinds, with queries beside it. Memory and files must stay bounded.

    python -m benchmarks --only soak --minutes 20

Live agents ship through the real SDK from a process of their own. The account is checked at the
end against what the senders counted.
"""

import random
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from multiprocessing import get_context
from statistics import median

import whowrote
from benchmarks import span_load, workload
from benchmarks.harness.collector import Collector
from benchmarks.harness.figures import MIB, Figures, require, spread, timed
from benchmarks.harness.options import scratch
from benchmarks.harness.servers import connect, family, files_in, resident, wait_until
from benchmarks.parts.queries import sample_writes
from whowrote import runtime
from whowrote.ledger.intake import backlog

TURNS_PER_SECOND, REQUESTS_PER_SECOND, QUERY_ROUNDS_PER_SECOND = 200, 2, 1
SAMPLES_PER_SECOND, PERIODS = 2, 20
USERS = 2000
FLAT = 1.1
#: The last third of the run may not need more than this, in MiB.
BOUNDS = {"WAL MiB": 128, "journal MiB": 64}


def paced(rate, seconds):
    """Count at a steady rate until the time is up. A sender that falls behind sends less."""
    began = time.monotonic()
    for number in count():
        time.sleep(max(0, began + number / rate - time.monotonic()))
        if time.monotonic() - began >= seconds:
            return
        yield number


def run_agents(options, home, endpoint):
    whowrote.init(home=home, endpoint=endpoint)
    agents, turns = workload.Agents(options.seed, USERS, options.value_bytes), 0
    for _ in paced(TURNS_PER_SECOND, options.minutes * 60):
        agents.turn()
        turns += 1
    agents.finish()
    require(whowrote.flush(600), "The agents' evidence did not all arrive.")
    runtime.reset()
    return turns


def send_spans(options, collector):
    sent, start = 0, time.time_ns() - 3600 * 10**9
    with connect(collector.port) as connection:
        for index in paced(REQUESTS_PER_SECOND, options.minutes * 60):
            spans = span_load.whole_turns(options.seed, index, start)
            collector.post(connection, span_load.encode(spans))
            sent += len(spans)
    return sent


def run_queries(options, home):
    figures, rng = Figures(), random.Random(options.seed)
    with whowrote.open(home) as ledger:

        def ask(name, query, *arguments, **named):
            seconds, result = timed(query, *arguments, **named)
            figures.add(f"{name} ms", seconds * 1000)
            return result

        for _ in paced(QUERY_ROUNDS_PER_SECOND, options.minutes * 60):
            ask("audit", ledger.audit, limit=20)
            for turn, revision in sample_writes(ledger, 1, rng.random()):
                ask("show", ledger.show, turn)
                (match,) = ask("blame by id", ledger.blame, revision).matches
                require(match.turn == turn, "blame is wrong.")
                ask("impact", ledger.impact, revision, limit=1000)
                ask("log", ledger.log, match.key, namespace=match.namespace, limit=20)
                if match.value:
                    found = ask("blame by text", ledger.blame, match.value["text"][:40], limit=20)
                    require(found.matches, "blame missed a value that it had just given.")
    return {name: spread(figure) for name, figure in figures.summary().items()}


def weigh(files):
    size = 0
    for file in files:
        with suppress(FileNotFoundError):  # a journal's segment goes when it has been shipped
            size += file.stat().st_blocks * 512
    return size / MIB


def sample(collector, agents_home):
    return {
        "collector RSS MiB": sum(map(resident, family(collector.process.pid))),
        "WAL MiB": weigh([collector.folder / "ledger.db-wal"]),
        "journal MiB": weigh(files_in(agents_home)),
        "ledger MiB": weigh([collector.folder / "ledger.db"]),
        "backlog events": backlog(collector.ledger.database),
    }


def summarise(samples):
    series = {name: [sample[name] for sample in samples] for name in samples[0]}
    step, third = -(-len(samples) // PERIODS), max(1, len(samples) // 3)
    memory = series["collector RSS MiB"]
    growth = median(memory[-third:]) / median(memory[third : 2 * third] or memory)
    return {
        "highest in each period": {
            name: " ".join(f"{max(all[at : at + step]):.0f}" for at in range(0, len(all), step))
            for name, all in series.items()
        },
        "memory, last third to middle third": round(growth, 3),
        "memory is flat": growth <= FLAT,
        **{
            f"{name} stays within {bound}": max(series[name][-third:]) <= bound
            for name, bound in BOUNDS.items()
        },
    }


def measure(options) -> dict:
    with (
        scratch(options) as folder,
        Collector(folder / "ledger") as collector,
        ProcessPoolExecutor(2, get_context("spawn")) as processes,
        ThreadPoolExecutor(1) as threads,
    ):
        jobs = [
            processes.submit(run_agents, options, folder / "agents", collector.url),
            threads.submit(send_spans, options, collector),
            processes.submit(run_queries, options, collector.folder),
        ]
        ticks = paced(SAMPLES_PER_SECOND, options.minutes * 60)
        samples = [sample(collector, folder / "agents") for _ in ticks]
        turns, spans, queries = (job.result() for job in jobs)
        wait_until(collector.stored, "all was judged")
        events = collector.sql("ledger.db", "SELECT SUM(emitted) FROM producers")
        collector.require_balanced(events + spans)
        complete = collector.ledger.overview().turns["complete"]
        require(complete == turns, f"Of the agents' {turns:,} turns, {complete:,} are complete.")
        peak = round(collector.peak_memory())
    return {
        "minutes": options.minutes,
        "sent, and all accounted for": {"turns": turns, "events": events, "spans": spans},
        "share of the planned turns": round(turns / TURNS_PER_SECOND / options.minutes / 60, 3),
        "collector peak MiB": peak,
        **summarise(samples),
        "queries": queries,
    }
