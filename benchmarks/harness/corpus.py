"""Request bodies, encoded before any clock starts, and kept on disk for the next run."""

import hashlib
import os
import shutil
from array import array
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks import span_load, workload
from benchmarks.peers import thrift
from whowrote.otlp import exporter, wire

PER_REQUEST = 512
START_NS = 1_700_000_000 * 10**9


class Corpus:
    """The bodies are in one file, and are read one at a time."""

    def __init__(self, path, make):
        """`make` yields each body with its number of items. It runs only if nothing is cached."""
        self._path, index = path, path.with_suffix(".index")
        if not index.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            entries = array("q")
            with path.open("wb") as file:
                for body, count in make():
                    entries.extend((file.tell(), len(body), count))
                    file.write(body)
                os.fsync(file.fileno())  # or it would be written out while the clock runs
            index.write_bytes(entries.tobytes())
        self._entries = array("q", index.read_bytes())

    def __len__(self):
        return len(self._entries) // 3

    def __getitem__(self, request):
        offset, size, _ = self._entries[3 * request : 3 * request + 3]
        with self._path.open("rb") as file:
            return os.pread(file.fileno(), size, offset)

    def items_before(self, request):
        return sum(self._entries[2 : 3 * request : 3])


def fingerprint(*files):
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()[:8]


def span_request(seed, form, traffic, index):
    spans = span_load.TRAFFIC[traffic][0](seed, index, START_NS)
    return (thrift.encode if form == "thrift" else span_load.encode)(spans), len(spans)


def trace_ids(options, requests):
    """Return the traces of a few requests, from the first to the last."""
    some = range(0, requests, max(1, requests // 4))
    spans = (span for at in some for span in span_load.whole_turns(options.seed, at, START_NS))
    return list(dict.fromkeys(Span.FromString(span).trace_id.hex() for span in spans))


def spans(options, size, form="otlp", traffic="batches"):
    """At least `size` spans, in whole requests and whole turns."""
    at_once = span_load.SPANS_PER_REQUEST * (8 if traffic == "spread traces" else 1)
    per_request = span_load.TRAFFIC[traffic][1]
    requests, in_a_task = -(-size // at_once) * at_once // per_request, 4096 // per_request

    def make():
        build = partial(span_request, options.seed, form, traffic)
        with ProcessPoolExecutor() as pool:
            for at in range(0, requests, 8 * in_a_task):
                some = range(at, min(at + 8 * in_a_task, requests))
                yield from pool.map(build, some, chunksize=in_a_task)

    about = traffic.split()[0], form, requests, options.seed, fingerprint(span_load.__file__)
    return Corpus(options.work / "inputs" / f"{'-'.join(map(str, about))}.bodies", make)


def log_requests(lines):
    with lines.open("rb") as file:
        while events := [line[:-1] for line in islice(file, PER_REQUEST)]:
            yield wire.encode_request(exporter.RESOURCE, exporter.log_records(events)), len(events)


def evidence_name(options, size):
    return f"evidence-{size}-{options.seed}-{options.value_bytes}-{fingerprint(workload.__file__)}"


def evidence(options, size):
    """About `size` events from the real SDK, as the OTLP logs that it would have sent."""
    path = options.work / "inputs" / f"{evidence_name(options, size)}.bodies"
    lines, home = path.with_suffix(".jsonl"), path.with_suffix(".home")

    def make():
        lines.unlink(missing_ok=True)
        shutil.rmtree(home, ignore_errors=True)
        with ProcessPoolExecutor(1) as pool:  # the agents' own memories end with it
            pool.submit(workload.record, lines, size, options.seed, options.value_bytes).result()
        yield from log_requests(lines)
        lines.unlink()
        shutil.rmtree(home)

    return Corpus(path, make)
