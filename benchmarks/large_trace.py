"""One very large trace, sent to a collector whose processes have little memory.

    python -m benchmarks.large_trace --megabytes 300 --cap 256

`spans` is a trace of model calls with 100 KB prompts, and `writes` is one turn of the SDK that
rewrites a 200 KB document. The cap is on each process's data, as `ulimit -d` sets it. It prints
JSON, and fails if the trace is not judged.
"""

import argparse
import json
import random
import resource
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import whowrote
from tests.support.collector import Collector
from whowrote import runtime

TRACE = "f" * 32
_SPANS_IN_A_REQUEST = 50


def lines(seed):
    chooser = random.Random(seed)
    words = ["".join(chooser.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(5000)]
    while True:
        yield " ".join(chooser.choices(words, k=14)) + ".\n"  # 99 characters


def send_spans(collector, _home, megabytes):
    text, now = lines(1), time.time_ns()

    def span(number, parent):
        prompt = "".join(next(text) for _ in range(1010))
        return {
            "traceId": TRACE,
            "spanId": f"{number:016x}",
            "parentSpanId": parent,
            "name": "chat",
            "startTimeUnixNano": str(now),
            "endTimeUnixNano": str(now + 1),
            "attributes": [{"key": "input.value", "value": {"stringValue": prompt}}],
        }

    for first in range(1, megabytes * 10, _SPANS_IN_A_REQUEST):
        numbers = range(first, first + _SPANS_IN_A_REQUEST)
        spans = [span(number, f"{1:016x}" if number > 1 else "") for number in numbers]
        body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
        headers = {"Content-Type": "application/json"}
        assert collector.request("POST", "/v1/traces", body, headers=headers).status == 200


def send_writes(collector, home, megabytes):
    whowrote.init(home=home, endpoint=collector.url)
    notes, text = whowrote.watch({}, name="notes"), lines(2)
    document = [next(text) for _ in range(2020)]
    with whowrote.turn(user="ann"):
        for number in range(megabytes * 5):
            document[number % len(document)] = next(text)
            notes["MEMORY.md"] = "".join(document)
            if number % 100 == 0:
                assert whowrote.flush(600)
    assert whowrote.flush(600)
    runtime.reset()


def peak_mib(collector):
    """Return the most memory that the collector and its worker have each had."""
    own = Path(f"/proc/{collector.process.pid}")
    children = [id for task in own.glob("task/*/children") for id in task.read_text().split()]
    statuses = [Path(f"/proc/{id}/status").read_text() for id in (own.name, *children)]
    return [int(status.partition("VmHWM:")[2].split()[0]) >> 10 for status in statuses]


def measure(kind, megabytes, cap):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        limits = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (cap << 20, limits[1]))
        collector = stack.enter_context(Collector(Path(folder, "collector")))
        resource.setrlimit(resource.RLIMIT_DATA, limits)
        began = time.monotonic()
        {"spans": send_spans, "writes": send_writes}[kind](collector, Path(folder), megabytes)
        while (reply := collector.get("/api/v1/audit")).status == 504:  # it is still judging
            pass
        audit, seconds = json.loads(reply.body), time.monotonic() - began
        gaps = sorted({gap["kind"] for gap in audit["gaps"]})
        assert sum(audit["turns"].values()) == 1 and "unjudged" not in gaps, audit["gaps"]
        return {
            "trace": kind,
            "events_judged": audit["account"]["stored"],
            "seconds": round(seconds, 1),
            "peak_mib": peak_mib(collector),
            "gaps": gaps,
        }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--megabytes", type=int, default=300)
    parser.add_argument("--cap", type=int, default=256, help="in MiB")
    parser.add_argument("--kinds", nargs="+", default=["spans", "writes"])
    options = parser.parse_args()
    for kind in options.kinds:
        print(json.dumps(measure(kind, options.megabytes, options.cap)), flush=True)


if __name__ == "__main__":
    main()
