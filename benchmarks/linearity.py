"""Shapes that invite quadratic cost, each beside a tenth of its size.

    python -m benchmarks --only linearity

The real SDK records each shape, a real collector judges it, and then it is queried. Linear cost
grows tenfold. With `--sizes` below 100,000, the shapes shrink in proportion. Judging is
timed by the clock, and the rest in CPU time.
"""

import hashlib
from statistics import median
from time import process_time

import whowrote
from benchmarks import workload
from benchmarks.harness import corpus
from benchmarks.harness.collector import Collector
from benchmarks.harness.figures import require
from benchmarks.harness.options import scratch
from whowrote import runtime
from whowrote.sdk.process import process
from whowrote.sdk.producer import LocalProducer
from whowrote.settings import load_settings

FULL_SIZE = 100_000
FIRST, LAST = "the very first value", "the very last value"
SUPERLINEAR, NOISE_SECONDS = 20, 0.05


def value(number, count):
    return FIRST if number == 0 else LAST if number == count - 1 else f"value number {number}"


def hot_record(memory, revisions):
    """Each turn reads the record and replaces it."""
    for number in range(revisions):
        with whowrote.turn(user="4417"):
            if number:
                memory.read().saw("user", "profile", value(number - 1, revisions))
            with memory.write("user", "profile", value(number, revisions)):
                pass
    return revisions - 1


def long_turn(memory, events):
    """A write is two events, and reading it back is a third."""
    writes = events // 3
    with whowrote.turn(user="4417"):
        for number in range(writes):
            with memory.write("user", f"note-{number}", value(number, writes)):
                pass
            memory.read().saw("user", f"note-{number}", value(number, writes))
    return writes


def chain_of_merges(memory, depth):
    """Each turn writes a fact, and hands off merging it with the summary so far."""
    with whowrote.turn(user="4417"), memory.write("user", "summary-0", FIRST):
        pass
    for number in range(1, depth + 1):
        fact = "user", f"fact-{number}", f"fact number {number}"
        with whowrote.turn(user="4417") as turn, memory.write(*fact):
            ticket = turn.handoff()
        with whowrote.resume(ticket), whowrote.compaction():
            summary = "user", f"summary-{number - 1}", value(number - 1, depth + 1)
            memory.read().saw_all([summary, fact])
            with memory.write("user", f"summary-{number}", value(number, depth + 1)):
                pass
    return 2 * depth


def long_chat(memory, turns):
    """Each turn reads the whole history as one range, and appends two messages."""
    rolling, key, message = "", None, None
    for number in range(turns):
        with whowrote.turn(user="4417", session="chat") as turn:
            if number:
                memory.read().saw("chat", key, message, version=rolling, since=f"{0:010d}")
            turn.answer(f"reply number {number}")
            for position in 2 * number, 2 * number + 1:
                key, message = f"{position:010d}", value(position, 2 * turns)
                rolling = hashlib.sha256(f"{rolling}{message}".encode()).hexdigest()[:32]
                with memory.write("chat", key, message) as write:
                    write.version = rolling
    return turns - 1


def long_session(memory, turns):
    """Each turn of one session has the first value in view. One in ten rewords it."""
    for number in range(turns):
        with whowrote.turn(user="4417", session="chat") as turn:
            turn.source("user", f"Please remember item {number} of my shopping list")
            if number == 1:
                memory.read().saw("user", "note-0", FIRST)
            text = f"Shopping list has item {number}" if number % 10 else f"First values, {number}"
            with memory.write(
                "user", f"note-{number}", text if 0 < number < turns - 1 else value(number, turns)
            ):
                pass
            turn.answer(f"reply number {number}")
    return 1


SHAPES = {
    hot_record: 100_000,
    long_turn: 100_000,
    chain_of_merges: 1000,
    long_chat: 1000,
    long_session: 10_000,
}


def record(shape, size, folder):
    """Return how many reads the shape made."""
    settings = load_settings({}, home=folder / "agent", journal_limit=1 << 36)
    process.configure(lambda: LocalProducer(settings, workload.FileSink(folder / "events")))
    reads = shape(whowrote.memory("memories"), size)
    require(whowrote.flush(3600), "Evidence was lost.")
    runtime.reset()
    return reads


def timed(call, *arguments):
    began = process_time()
    result = call(*arguments)
    return process_time() - began, result


def seconds_for(shape, size, options):
    with scratch(options) as folder:
        recording, reads = timed(record, shape, size, folder)
        bodies = corpus.Corpus(folder / "bodies", lambda: corpus.log_requests(folder / "events"))
        with Collector(folder / "ledger", "logs") as collector:
            seconds = {"record": recording, "judge": collector.ingest(bodies, range(len(bodies)))}
            collector.wait_for_index()
        with whowrote.open(collector.folder) as ledger:
            verified = ledger.overview().reads["verified"]
            require(verified == reads, f"{shape.__name__}: {verified:,} of {reads:,} are verified.")
            first, last = (ledger.blame(text).matches[0] for text in (FIRST, LAST))
            queries = {
                "blame the last": lambda: ledger.blame(last.revision),
                "impact of the first": lambda: ledger.impact(first.revision),
                "show the last": lambda: ledger.show(last.turn),
                "log the last": lambda: ledger.log(last.key, namespace=last.namespace),
                "log the namespace": lambda: ledger.log(namespace=last.namespace),
            }
            for name, query in queries.items():
                times = [timed(query)[0]]
                while len(times) < options.repeats and sum(times) < 2:
                    times.append(timed(query)[0])
                seconds[name] = median(times)
    return seconds


def measure(options) -> dict:
    report, superlinear = {}, []
    for shape, full in SHAPES.items():
        size = max(20, full * min(options.sizes[-1], FULL_SIZE) // FULL_SIZE)
        small, large = (seconds_for(shape, count, options) for count in (size // 10, size))
        report[shape.__name__] = rows = {"size": size}
        for step, seconds in large.items():
            growth = round(seconds / small[step], 1)
            rows[step] = {
                "a tenth s": round(small[step], 4),
                "s": round(seconds, 4),
                "times": growth,
            }
            if growth > SUPERLINEAR and seconds > NOISE_SECONDS:
                superlinear.append(f"{shape.__name__}: {step}")
    return report | {f"grew more than {SUPERLINEAR} times": superlinear}
