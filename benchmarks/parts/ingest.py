"""Ingest until it can be queried, with the memory and disk that it takes: ours and the peers'."""

import shutil
from itertools import pairwise

from benchmarks.harness import corpus, ledgers
from benchmarks.harness.collector import Collector
from benchmarks.harness.figures import Figures, require, timed
from benchmarks.harness.options import scratch
from benchmarks.harness.servers import connect, exchange
from benchmarks.peers.backends import BACKENDS, Jaeger

EMPTY_REQUESTS = 196  # a ledger's first 100,000 events give the rate of an empty one
FETCH_SECONDS = 3


def fill(figures, name, collector, bodies, is_last):
    """Time all of it; in a long run, also its start and its last tenth."""
    count, empty = len(bodies), collector.disk()
    is_long = count > 2 * EMPTY_REQUESTS
    marks = [0, EMPTY_REQUESTS, count - count // 10, count] if is_long else [0, count]
    rounds = [
        (
            bodies.items_before(end) - bodies.items_before(at),
            collector.ingest(bodies, range(at, end)),
        )
        for at, end in pairwise(marks)
    ]
    total, seconds = map(sum, zip(*rounds, strict=True))
    collector.require_balanced(total)
    figures.add(f"{name}/rate per s", total / seconds)
    if is_long:
        first, _, last = (items / seconds for items, seconds in rounds)
        figures.add(f"{name}/rate when empty per s", first)
        figures.add(f"{name}/rate in the last tenth per s", last)
        figures.add(f"{name}/last tenth to empty ratio", last / first)
    if is_last:  # the index is slow to wait for, and the size that it leaves hardly varies
        figures.add(f"{name}/index catches up s", timed(collector.wait_for_index)[0])
        figures.add(f"{name}/disk per item bytes", (collector.disk() - empty) / total)
    figures.add(f"{name}/peak memory MiB", collector.peak_memory())


def spans(options):
    figures = Figures()
    for size in options.sizes:
        bodies = corpus.spans(options, size)
        for repeat in range(options.repeats, 0, -1):
            with scratch(options) as folder, Collector(folder / "ledger") as collector:
                is_last = repeat == 1 and not options.no_index
                fill(figures, f"spans/{size}", collector, bodies, is_last)
    return figures


def evidence(options):
    """The last ledger of each size is kept, for the parts that query one."""
    figures = Figures()
    for size in options.sizes:
        bodies, kept = corpus.evidence(options, size), ledgers.home_of(options, size)
        shutil.rmtree(kept, ignore_errors=True)
        for repeat in range(options.repeats, 0, -1):
            with scratch(options) as folder:
                with Collector(folder / "ledger", "logs") as collector:
                    is_last = repeat == 1 and not options.no_index
                    fill(figures, f"evidence/{size}", collector, bodies, is_last)
                    ledger = collector.ledger  # the audit first ranks every trace
                    found = (ledger.overview if options.no_index else ledger.audit)().rules
                    require(not found, f"Healthy agents have findings: {found}")
                if repeat == 1:
                    collector.folder.rename(kept)
    return figures


def traffic_bodies(options):
    for name in "small requests", "spread traces":
        yield name, *(corpus.spans(options, options.sizes[0], f, name) for f in ("otlp", "thrift"))


def traffic(options):
    """The rate under the two kinds of traffic that batching helps least, and Jaeger's."""
    figures = Figures()
    for name, ours, theirs in traffic_bodies(options):
        total = ours.items_before(len(ours))
        for _ in range(options.repeats):
            with scratch(options) as folder:
                with Collector(folder / "ledger") as collector:
                    seconds = collector.ingest(ours, range(len(ours)))
                    collector.require_balanced(total)
                figures.add(f"traffic/{name}/whowrote/rate per s", total / seconds)
                with Jaeger(folder / "jaeger", options.peers / "jaeger") as jaeger:
                    seconds = jaeger.ingest(theirs, range(len(theirs)))
                figures.add(f"traffic/{name}/jaeger/rate per s", total / seconds)
    return figures


def peer_bodies(name, options):
    backend, each = BACKENDS[name], BACKENDS[name].spans_per_repeat
    return corpus.spans(options, each * options.repeats if each else options.sizes[0], backend.form)


def peer(name, options):
    figures, backend, bodies = Figures(), BACKENDS[name], peer_bodies(name, options)
    starts, rounds = (1, options.repeats) if backend.spans_per_repeat else (options.repeats, 1)
    step, total = len(bodies) // rounds, bodies.items_before(len(bodies))
    traces = corpus.trace_ids(options, len(bodies))
    for _ in range(starts):
        with scratch(options) as folder:
            with backend(folder / name, options.peers / name) as server:
                empty = server.disk()
                for at in range(0, len(bodies), step):
                    seconds = server.ingest(bodies, range(at, at + step))
                    figures.add(f"{name}/rate per s", total / rounds / seconds)
                figures.add(f"{name}/peak memory MiB", server.peak_memory())
                figures.add(f"{name}/fetch a trace ms", *fetch_times(server, traces))
            figures.add(f"{name}/disk per item bytes", (server.disk() - empty) / total)
            figures.add(f"{name}/ready s", server.seconds_to_ready)
            figures.add(f"{name}/spans held", total)
    return figures


def fetch_times(server, traces):
    times = []
    with connect(server.query_port) as connection:
        for trace in traces:
            seconds, (_, reply) = timed(exchange, connection, server.trace_path.format(trace))
            is_whole = b"search_memory" in reply and b"invoke_agent" in reply
            require(is_whole, f"Trace {trace} did not come back: {reply[:300]}")
            times.append(seconds * 1000)
            if sum(times) > FETCH_SECONDS * 1000:
                break
    return times
