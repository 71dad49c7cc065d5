"""What an agent's process pays: a watched write and read, a stock span, and memory-blackbox."""

import json
import os
import subprocess
import sys

from benchmarks.harness.collector import Collector
from benchmarks.harness.figures import Figures, require
from benchmarks.harness.options import scratch
from benchmarks.harness.servers import wait_until
from whowrote.ledger.intake import backlog

CALLS, BLACKBOX_CALLS = 10_000, 200


def measure(options):
    figures, calls = Figures(), min(CALLS, options.sizes[0])

    def run(name, python, module, target, calls):
        command = [python, "-m", module, *map(str, (target, calls, options.seed))]
        environment = os.environ | {"WHOWROTE_HOME": str(folder / "agent")}
        output = subprocess.check_output([*command, str(options.value_bytes)], env=environment)
        for figure, value in json.loads(output).items():
            figures.add(f"agent/{name}/{figure}", value)
        wait_until(lambda: not backlog(collector.ledger.database), "all was judged")
        collector.wait_for_index()

    otel, blackbox = (options.peers / name / "bin/python" for name in ("otel", "blackbox"))
    for _ in range(options.repeats):
        with scratch(options) as folder, Collector(folder / "ledger") as collector:
            run("otel", otel, "benchmarks.peers.stock_span", collector.url, calls)
            collector.require_balanced(calls)
            run("whowrote", sys.executable, "benchmarks.parts.watched", collector.url, calls)
            verified = collector.ledger.overview().reads["verified"]
            require(verified == calls + calls // 5 * 5, f"{verified:,} reads were verified.")
            run("blackbox", blackbox, "benchmarks.peers.blackbox", folder, BLACKBOX_CALLS)
    return figures
