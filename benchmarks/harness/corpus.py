"""Request bodies, encoded before any clock starts, and kept on disk for the next run."""

import hashlib
import importlib.util
import os
import shutil
import sys
from array import array
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import islice
from pathlib import Path

from benchmarks import workload
from benchmarks.harness.options import Skipped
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


@cache
def generator(path):
    if path is None:
        raise Skipped("it needs the span generator: give --load")
    spec = importlib.util.spec_from_file_location("otlp_load", path)
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def span_request(load, seed, form, index):
    spans = generator(load).build_spans(seed, index, START_NS)
    return (thrift.encode if form == "thrift" else generator(load).encode)(spans), len(spans)


def trace_ids(options, requests):
    """Return the traces of a few requests, from the first to the last."""
    build, some = generator(options.load).build_spans, range(0, requests, max(1, requests // 4))
    spans = (span for index in some for span in build(options.seed, index, START_NS))
    return list(dict.fromkeys(span.trace_id.hex() for span in spans))


def spans(options, size, form="otlp"):
    """At least `size` spans, in whole requests."""
    requests = -(-size // generator(options.load).SPANS_PER_REQUEST)

    def make():
        build = partial(span_request, options.load, options.seed, form)
        with ProcessPoolExecutor() as pool:
            for at in range(0, requests, 64):
                yield from pool.map(build, range(at, min(at + 64, requests)))

    name = f"spans-{form}-{requests}-{options.seed}-{fingerprint(options.load)}.bodies"
    return Corpus(options.work / "inputs" / name, make)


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
