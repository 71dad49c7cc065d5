"""Measures whowrote against its targets, with the peers in the same run. It needs Linux.

    python -m benchmarks
    python -m benchmarks --only evidence queries --sizes 10,000,000 --repeats 1

Run it from the repository's root. Each run merges its figures into the results, prints the table
of targets and draws the chart. The exit status is 1 if a part failed; a missed target is a result.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import time
from typing import NamedTuple

from benchmarks import chart
from benchmarks.harness import figures, targets
from benchmarks.harness.options import ROOT, Skipped, add_arguments, path, scratch
from benchmarks.peers.environments import require_installed


class Part(NamedTuple):
    module: str
    peers: tuple[str, ...] = ()
    is_isolated: bool = True


PARTS = {
    "agent": Part("parts.agent", ("otel", "blackbox")),
    "jaeger": Part("parts.ingest", ("jaeger",)),
    "spans": Part("parts.ingest"),
    "traffic": Part("parts.ingest", ("jaeger",)),
    "mlflow": Part("parts.ingest", ("mlflow",)),
    "phoenix": Part("parts.ingest", ("phoenix",)),
    "evidence": Part("parts.ingest"),
    "queries": Part("parts.queries"),
    "commands": Part("parts.commands"),
    "install": Part("parts.install", ("phoenix", "mlflow", "jaeger"), is_isolated=False),
}
#: These have no row among the targets, and run only when named.
_REPORTS = "adapters collector_faults mutations pages postgres remedy simulation three_failures"
REPORTS = {name: Part(name, is_isolated=False) for name in _REPORTS.split()}
REPORTS |= {name: Part(name) for name in ("linearity", "services", "soak", "suspended")}


def parse():
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    listing = f"by default: {' '.join(PARTS)}\nalso: {' '.join(REPORTS)}\nnone: only the table"
    add("--only", nargs="*", choices=PARTS | REPORTS, default=PARTS, metavar="PART", help=listing)
    add("--prepare", action="store_true", help="only install the peers and generate the inputs")
    add("--output", type=path, default=chart.RESULTS, metavar="JSON", help="the chart goes beside")
    add_arguments(parser)
    options = parser.parse_args()
    options.sizes, options.only = sorted(set(options.sizes)), list(options.only)
    if options.sizes[0] < 1000 or options.value_bytes < 50:
        parser.error("--sizes start at 1,000, and --value-bytes at 50")
    results = figures.load(options.output)
    inputs = {"seed": options.seed, "value bytes": options.value_bytes}
    if results.setdefault("inputs", inputs) != inputs and options.only:
        parser.error(f"{options.output} holds figures for {results['inputs']}: give a new --output")
    return options, results


def loopback_only():
    """A new network namespace: Phoenix and Jaeger listen on every interface that they can see."""
    user = ["--map-root-user"] if os.geteuid() else []
    return ["unshare", "--net", *user, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def run(name, options):
    """Run a part in a fresh process, which none of the caller's own settings reach."""
    part = (PARTS | REPORTS)[name]
    for peer in part.peers:
        require_installed(options.peers, peer)
    ours = ("WHOWROTE_", "OTEL_", "PHOENIX_", "MLFLOW_", "JAEGER_")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(ours)}
    if part.is_isolated:
        environment |= {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    with scratch(options) as folder:
        (job := folder / "job").write_bytes(pickle.dumps((name, part.module, options)))
        command = [sys.executable, "-m", "benchmarks.harness.worker", job]
        prefix = loopback_only() if part.is_isolated else []
        subprocess.run([*prefix, *command], cwd=ROOT, env=environment, check=True)
        result = pickle.loads(job.read_bytes())
    if isinstance(result, Skipped):
        raise result
    return result


def keep(results, name, result, about):
    if name in REPORTS:
        results["reports"][name] = json.loads(json.dumps(result, default=str))
        print(json.dumps(results["reports"][name], indent=1, ensure_ascii=False))
        return
    for title, figure in result.summary().items():
        results["figures"][title] = figure | {"at": about["at"], "commit": about["commit"]}
        print(f"  {title:<62}{figures.spread(figure)}", flush=True)


def main():
    options, results = parse()
    left_out = {}
    for name in options.only:
        print(name, flush=True)
        about, began = figures.circumstances(), time.monotonic()
        try:
            result = run(name, options)
        except Skipped as reason:
            left_out[name] = f"skipped, as {reason}"
        except (subprocess.CalledProcessError, FileNotFoundError) as error:
            print(error, file=sys.stderr)
            left_out[name] = "failed; any figures of it above are from an earlier run"
        else:
            about |= {"sizes": options.sizes, "seconds": round(time.monotonic() - began)}
            print(f"  took {about['seconds']} s")
            if not options.prepare:
                keep(results, name, result, about)
                results["runs"][name] = about
                figures.save(options.output, results)
    if not options.prepare:
        results["targets"] = targets.judge(results["figures"])
        figures.save(options.output, results)
        print(f"\n{targets.table(results['targets'])}\n")
        chart.draw(options.output)
    for name, why in left_out.items():
        print(f"{name}: {why}.")
    return any(why.startswith("failed") for why in left_out.values())


if __name__ == "__main__":
    sys.exit(main())
