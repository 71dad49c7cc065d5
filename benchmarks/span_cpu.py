"""The CPU time that one span costs, from an export request until it can be queried.

    python -m benchmarks.span_cpu --against OLD_CHECKOUT/src

Each round runs in a new process, on a new SQLite ledger, and the versions take turns. The least
time of each stage is reported, because other work on the machine can only add to it.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from time import process_time

ROOT = Path(__file__).parents[1]


def one_round(folder):
    """Return microseconds a span for each stage, as the collector and its worker run them."""
    from whowrote.ledger.intake import append, pack
    from whowrote.otlp.requests import Request
    from whowrote.otlp.translate import Tally, Translator
    from whowrote.settings import load_settings

    try:
        from whowrote.ledger.judging.settle import settle
        from whowrote.ledger.opening import connect
    except ImportError:  # the other checkout may be 0.2.0
        connect = import_module(".database", "whowrote.ledger").connect
        settle = import_module(".settle", "whowrote.ledger").settle

    bodies = [path.read_bytes() for path in sorted(folder.iterdir())]
    seconds = dict.fromkeys(("translate", "append", "settle"), 0.0)
    translate, tally = Translator(), Tally()
    gc.freeze()
    gc.set_threshold(50_000)
    with tempfile.TemporaryDirectory() as home:
        settings = load_settings({}, home=home)
        database = connect(settings.ledger_url)
        for body in bodies:
            began = process_time()
            batches = Request("traces", body).batches()
            items = [item for batch in batches for item in translate(batch, tally)]
            translated = process_time()
            append(database, [pack(items)])
            seconds["translate"] += translated - began
            seconds["append"] += process_time() - translated
        began = process_time()
        settle(database, settings)
        seconds["settle"] = process_time() - began
        database.close()
    return {stage: 1e6 * spent / tally.spans for stage, spent in seconds.items()}


def compare(options):
    from benchmarks.harness.corpus import span_request

    versions = {"this": ROOT / "src"} | {str(path): path for path in options.against}
    rounds = {name: [] for name in versions}
    with tempfile.TemporaryDirectory() as folder:
        for index in range(options.requests):
            body, _ = span_request(1, "otlp", options.traffic, index)
            Path(folder, f"{index:06}").write_bytes(body)
        for _ in range(options.rounds):
            for name, source in versions.items():
                command = [sys.executable, "-m", __spec__.name, "--bodies", folder]
                environment = os.environ | {"PYTHONPATH": str(source.resolve())}
                printed = subprocess.check_output(command, cwd=ROOT, env=environment)
                rounds[name].append(json.loads(printed))
    for name, results in rounds.items():
        least = {stage: min(each[stage] for each in results) for stage in results[0]}
        stages = ", ".join(f"{stage} {spent:.1f}" for stage, spent in least.items())
        print(f"{name}: {sum(least.values()):.1f} µs a span ({stages})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--traffic", default="batches", help='or "spread traces", "small requests"')
    parser.add_argument("--against", type=Path, nargs="*", default=[], help="other versions' src")
    parser.add_argument("--requests", type=int, default=40)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--bodies", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.bodies:
        print(json.dumps(one_round(given.bodies)))
    else:
        compare(given)
