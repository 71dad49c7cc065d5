"""Measured figures, and the file that keeps them."""

import json
import os
import platform
import sqlite3
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from benchmarks.harness.options import ROOT

MIB = 1 << 20


class Figures(dict):
    """Samples by name. A name ends with its unit, as in `evidence/100000/rate per s`."""

    def add(self, name, *samples):
        self.setdefault(name, []).extend(samples)

    def summary(self):
        return {
            name: {"median": median(all), "min": min(all), "max": max(all), "n": len(all)}
            for name, all in self.items()
        }


def timed(call, *arguments, **named):
    """Return the seconds that a call took, and its result."""
    began = time.perf_counter()
    result = call(*arguments, **named)
    return time.perf_counter() - began, result


def require(condition, complaint):
    """A wrong answer has no speed."""
    if not condition:
        raise RuntimeError(complaint)


def circumstances():
    describe = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(describe, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "at": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": commit,
        "processor": next(models, platform.machine()),
        "cores": len(os.sched_getaffinity(0)),
        "memory GiB": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / (1 << 30)),
        "load before": round(os.getloadavg()[0], 2),
        "python": platform.python_version(),
        "sqlite": sqlite3.sqlite_version,
    }


def load(path):
    empty = {"figures": {}, "reports": {}, "runs": {}}
    return json.loads(path.read_text()) if path.exists() else empty


def save(path, results):
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
    partial.replace(path)


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(figure):
    ends = f" ({number(figure['min'])} to {number(figure['max'])})"
    return number(figure["median"]) + (ends if figure["min"] != figure["max"] else "")
