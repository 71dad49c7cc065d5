"""Runs one part in this process. It is given a file that holds the job, and answers in it."""

import pickle
import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from pathlib import Path

from benchmarks.harness import corpus
from benchmarks.harness.figures import Figures
from benchmarks.harness.options import Skipped
from benchmarks.parts import ingest
from benchmarks.peers.backends import BACKENDS


def generate(name, options):
    if name in BACKENDS:
        ingest.peer_bodies(name, options)
    elif name == "traffic":
        list(ingest.traffic_bodies(options))
    elif name in ("spans", "evidence"):
        for size in options.sizes:
            getattr(corpus, name)(options, size)
    return Figures()


def run(name, module, options):
    if options.prepare:
        return generate(name, options)
    if module == "parts.ingest":
        return (partial(ingest.peer, name) if name in BACKENDS else getattr(ingest, name))(options)
    if find_spec(qualified := f"benchmarks.{module}") is None:
        raise Skipped(f"there is no {qualified}")
    if (measure := getattr(import_module(qualified), "measure", None)) is None:
        raise Skipped(f"it has no measure(): run `python -m {qualified}`")
    return measure(options) if "options" in signature(measure).parameters else measure()


def main(file):
    try:
        result = run(*pickle.loads(file.read_bytes()))
    except Skipped as reason:
        result = reason
    file.write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
