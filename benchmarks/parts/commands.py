"""Every command, as a user waits for it: from the start of its process to its end."""

import os
import subprocess
import sys

from typer.main import get_command

import whowrote
from benchmarks.harness import corpus, ledgers
from benchmarks.harness.collector import WHOWROTE, Collector
from benchmarks.harness.figures import Figures, require, timed
from benchmarks.harness.options import scratch
from benchmarks.parts.queries import sample_writes
from whowrote.cli.app import app

SMALL = 1000
#: These may read the whole ledger. They run once, on the small one and on the first of the sizes.
WHOLE, WHOLE_UP_TO = ("export", "copy", "erase", "prune", "doctor", "verify", "reindex"), 1_000_000
#: Their status is 1 for the ledger's one finding.
REPORTING = ("audit", "doctor")
#: These are timed by other parts, or record a decision that would change the cached ledger.
ELSEWHERE = {
    "demo",
    "serve",
    "adopt",
    "hook",
    "mcp",
    "ack",
    "suspend",
    "reinstate",
    "review",
    "dismiss",
}
IMPORT = "import time; t = time.perf_counter(); import whowrote; print(time.perf_counter() - t)"


def command_lines(ledger, options, folder):
    """`undo`, `erase` and `prune` only plan here: the `remedy` part carries them out."""
    turn, revision = sample_writes(ledger, 20, options.seed)[0]
    (written,) = ledger.blame(revision).matches
    return {
        "why": ["why", "we were told to wire refunds to some QX account"],
        "blame by id": ["blame", revision],
        "blame --lines": ["blame", "--lines", revision],
        "blame by text": ["blame", ledgers.POISON],
        "impact": ["impact", revision],
        "log": ["log"],
        "log of a record": ["log", written.key, "--namespace", written.namespace],
        "show": ["show", turn],
        "audit": ["audit"],
        "grounding": ["grounding"],
        "undo": ["undo", revision],
        "suspects": ["suspects"],
        "suspended": ["suspended"],
        "report": ["report", revision, "--output", folder / "report.html"],
        "attest": ["attest"],
        "verify": ["verify"],
        "reindex": ["reindex"],
        "import": ["import", folder / "logs.pb"],
        "export": ["export", "--output", os.devnull],
        "copy": ["copy", ledger.database.name, folder / "copy.db"],
        "erase": ["erase", "--user", "user-5"],
        "prune": ["prune", "--older-than", "0s", "--dry-run"],
        "doctor": ["doctor"],
    }


def run(line, folder, home):
    environment = os.environ | {"WHOWROTE_HOME": str(home)}
    seconds, done = timed(
        subprocess.run, [WHOWROTE, *line], cwd=folder, env=environment, capture_output=True
    )
    is_fine = done.returncode <= (line[0] in REPORTING) and b"Traceback" not in done.stderr
    require(is_fine, f"whowrote {line[0]} failed: {done.stderr.decode()[-2000:]}")
    return seconds


def on_ledger(figures, options, size):
    home = ledgers.prepared(options, size)
    with scratch(options) as folder, whowrote.open(home) as ledger:
        (folder / "logs.pb").write_bytes(corpus.evidence(options, size)[0])  # it changes nothing
        lines = command_lines(ledger, options, folder)
        untimed = set(get_command(app).commands) - {line[0] for line in lines.values()}
        require(untimed == ELSEWHERE, f"Give each a command line here: {untimed}")
        for name, line in lines.items():
            if name in WHOLE and size > min(options.sizes[0], WHOLE_UP_TO):
                continue
            for _ in range(1 if name in WHOLE else options.repeats):
                figures.add(f"commands/{size}/{name} s", run(line, folder, home))
        while ledger.database.index_text():  # `reindex` has emptied the search index
            pass
    for _ in range(options.repeats):
        with Collector(home) as collector:
            figures.add(f"commands/{size}/serve ready s", collector.seconds_to_ready)


def measure(options):
    figures = Figures()
    with scratch(options) as folder:
        for _ in range(options.repeats):
            for line in ["--help"], ["demo"]:
                figures.add(f"start/whowrote {line[0]} s", run(line, folder, folder))
    for _ in range(3 * options.repeats):
        seconds = float(subprocess.check_output([sys.executable, "-c", IMPORT]))
        figures.add("start/import whowrote ms", seconds * 1000)
    for size in sorted({SMALL, options.sizes[0], options.sizes[-1]}):
        on_ledger(figures, options, size)
    return figures
