"""The size of a fresh environment with the built wheel in it, less pip, beside the peers'."""

import subprocess
import sys

from benchmarks.harness.figures import MIB, Figures
from benchmarks.harness.options import ROOT, scratch
from benchmarks.harness.servers import files_in
from benchmarks.peers.environments import UV, UV_INSTALL


def weigh(files):
    return sum(file.lstat().st_size for file in files) / MIB


def sources(folder):
    return (file for file in files_in(folder) if file.suffix != ".pyc")


def measure(options):
    figures = Figures()
    with scratch(options) as folder:
        fresh = folder / "fresh"
        subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, ROOT], check=True)
        subprocess.run([*UV, "venv", "--python", sys.executable, fresh], check=True)
        install = [*UV_INSTALL, "--python", fresh / "bin/python", *folder.glob("*.whl")]
        subprocess.run(install, check=True)
        figures.add("install/whowrote MiB", weigh(files_in(fresh)))
        figures.add("install/whowrote without bytecode MiB", weigh(sources(fresh)))
        subprocess.run(
            [fresh / "bin/whowrote", "demo"], cwd=folder, check=True, capture_output=True
        )
    for name in "phoenix", "mlflow":
        figures.add(f"install/{name} without bytecode MiB", weigh(sources(options.peers / name)))
    figures.add("install/jaeger MiB", weigh([options.peers / "jaeger/bin/jaeger-all-in-one"]))
    return figures
