"""Break each rule in turn, in a copy of the package, and see the simulation fail.

    python -m benchmarks.mutations [WORD ...]

Only a wrong answer counts: a mutant that merely crashes has shown nothing about the simulation.
The exit status is 1 unless every mutant is caught.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import whowrote
from tests.simulation.incidents.mutants import MUTANTS as INCIDENT_MUTANTS
from tests.simulation.mutants import MUTANTS


def simulate(folder, simulation):
    """Return what the simulation found untrue of the package in `folder`, if anything."""
    command = [sys.executable, "-B", "-m", *simulation]
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    root = Path(__file__).parents[1]
    run = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    if run.returncode and not run.stderr.startswith("Untrue: "):
        raise RuntimeError(f"The simulation crashed:\n{run.stderr}")
    if not run.returncode:
        return None
    claim, where = run.stderr.split(": ")[1].splitlines()[0], run.stderr.splitlines()[-1]
    return f"{claim} ({where.partition(',')[0].lower()})"


def measure(words=(), turns=20_000, incidents=600) -> dict:
    survivors, caught = [], 0
    simulations = {
        ("benchmarks.simulation", "--turns", str(turns)): MUTANTS,
        ("benchmarks.incidents", "--count", str(incidents)): INCIDENT_MUTANTS,
    }
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "whowrote")
        shutil.copytree(Path(whowrote.__file__).parent, package)
        for simulation, table in simulations.items():
            chosen = [
                (file, name, *change)
                for file, mutants in table.items()
                for name, change in mutants.items()
                if not words or any(word in f"{simulation[0]} {file} {name}" for word in words)
            ]
            if chosen and (untrue := simulate(folder, simulation)):
                raise RuntimeError(f"The simulation fails with no rule broken: {untrue}")
            for file, name, text, replacement in chosen:
                source = (package / file).read_text()
                (package / file).write_text(source.replace(text, replacement))
                untrue = simulate(folder, simulation)
                (package / file).write_text(source)
                print(f"{file}, {name}: {untrue or 'SURVIVED'}", file=sys.stderr)
                caught += bool(untrue)
                survivors += [] if untrue else [f"{file}, {name}"]
    return {"caught": caught, "survivors": survivors}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "words", nargs="*", help="only the mutants whose simulation, file or name has one"
    )
    parser.add_argument("--turns", type=int, default=20_000, help="the most to give each mutant")
    parser.add_argument("--incidents", type=int, default=600, help="likewise")
    result = measure(**vars(parser.parse_args()))
    print(f"{result['caught']} caught, {len(result['survivors'])} survived")
    sys.exit(bool(result["survivors"]))
