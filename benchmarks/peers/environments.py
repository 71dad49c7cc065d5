"""Each peer has an environment of its own, which is installed here if it is missing."""

import shutil
import subprocess
import sys

from benchmarks.harness.options import Skipped

PYTHON_PEERS = {
    "otel": ["opentelemetry-sdk==1.46.2", "opentelemetry-exporter-otlp-proto-http==1.46.2"],
    "blackbox": ["memory-blackbox==0.1.1"],
    "mlflow": ["mlflow==3.19.0"],
    "phoenix": ["arize-phoenix==20.26.1", "opentelemetry-sdk<1.46"],
}
CONDA_PEERS = {"jaeger": ["jaeger=1.31.0"]}
UV = [sys.executable, "-m", "uv", "--quiet"]
UV_INSTALL = [*UV, "pip", "install", "--compile-bytecode"]  # as pip does


def require_installed(peers, name):
    folder = peers / name
    if (folder / "bin").exists():
        return
    if name in PYTHON_PEERS:
        steps = [
            [*UV, "venv", "--python", sys.executable, folder],
            [*UV_INSTALL, "--python", folder / "bin/python", *PYTHON_PEERS[name]],
        ]
    elif conda := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None):
        steps = [[conda, "create", "-qy", "-p", folder, "-c", "conda-forge", *CONDA_PEERS[name]]]
    else:
        raise Skipped(f"{name} comes from conda-forge: install micromamba")
    print(f"  installing {name} in {folder}", file=sys.stderr)
    is_new = not folder.exists()
    try:
        for step in steps:
            subprocess.run(step, check=True, stdout=sys.stderr)
    except BaseException:
        if is_new:  # or half of it would pass for all, next time
            shutil.rmtree(folder, ignore_errors=True)
        raise
