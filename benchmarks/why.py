"""Times `why` on a large ledger, and `blame --lines` on a long document beside `git blame`.

    python -m benchmarks.why questions HOME    # a home from `python -m benchmarks.million HOME`
    python -m benchmarks.why lines [--revisions 2000] [--kilobytes 200]

Every answer is checked. Times are by the clock, with CPU time beside them.
"""

import argparse
import os
import random
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import whowrote
from benchmarks.harness.figures import require
from benchmarks.harness.options import path, positive
from benchmarks.million import INCIDENTS, Prose
from whowrote import runtime

REPEATS, SAMPLED = 3, 30


def report(name, times):
    clock, cpu = ([each[column] * 1000 for each in times] for column in (0, 1))
    print(
        f"{name}: median {statistics.median(clock):,.0f} ms, slowest {max(clock):,.0f} ms;"
        f" CPU median {statistics.median(cpu):,.0f} ms"
    )


def cpu_seconds():
    """Of this process and of git, but not of a PostgreSQL server."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(times, query, *arguments, **named):
    clock, cpu = time.perf_counter(), cpu_seconds()
    result = query(*arguments, **named)
    times.append((time.perf_counter() - clock, cpu_seconds() - cpu))
    return result


def questions(home):
    with whowrote.open(home) as ledger:
        ledger.why("warm up")
        for name, user in ("a complaint", None), ("a complaint, with --user", "user-{}"):
            times, right = [], 0
            for number, incident in [*enumerate(INCIDENTS)] * REPEATS:
                found = timed(
                    times, ledger.why, incident.complaint, user=user and user.format(number)
                )
                right += [cause.key for cause in found.causes[:1]] == [f"page-{number}"]
            report(f"{name} (the page is first for {right // REPEATS} of {len(INCIDENTS)})", times)
        rng, times, right = random.Random(1), [], 0
        for number in rng.sample(range(10, 200), SAMPLED):
            memory = ledger.log(namespace=f"user-{number}", limit=1).revisions[0]
            words = memory.value["text"].split()
            found = timed(times, ledger.why, " ".join(rng.sample(words, len(words) - 2)))
            right += memory.revision in [cause.revision for cause in found.causes]
        report(f"most of a memory's words, shuffled (found for {right} of {SAMPLED})", times)
        times = []
        for _ in range(REPEATS):
            timed(times, ledger.why, "order payment card delivery address invoice")
        report("six of the commonest words", times)


def history(revisions, size):
    """Yield a document of about that size, with one line replaced or added each time."""
    rng, prose = random.Random(1), Prose(1)
    lines = [f"- {prose.sentence()}\n" for _ in range(size // 64)]
    for _ in range(revisions):
        at, said = rng.randrange(len(lines)), prose.sentence()
        lines[at : at + (rng.random() < 0.9)] = [f"- {said}\n"]
        yield said, "".join(lines)


def lines(revisions, kilobytes):
    with tempfile.TemporaryDirectory() as folder:
        whowrote.init(home=Path(folder, "home"))
        git = ["git", "-C", folder]
        subprocess.run([*git, "init", "--quiet", "--initial-branch=main"], check=True)
        files = whowrote.watch({}, name="files")
        with subprocess.Popen([*git, "fast-import", "--quiet"], stdin=subprocess.PIPE) as importer:
            for number, (said, text) in enumerate(history(revisions, kilobytes * 1000)):
                with whowrote.turn(user=str(number)) as turn:
                    turn.source("user", said)
                    files.get("MEMORY.md")
                    files["MEMORY.md"] = text
                commit = (
                    f"commit refs/heads/main\ncommitter {number} <> {number + 1} +0000\ndata 0\n"
                )
                importer.stdin.write(
                    f"{commit}M 644 inline doc\ndata {len(text)}\n{text}\n".encode()
                )
        require(whowrote.flush(3600), "Evidence was lost.")
        runtime.reset()
        ours, theirs, by_text, asked = [], [], [], []
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        command = [*git, "blame", "main", "--", "doc"]
        with whowrote.open(Path(folder, "home")) as ledger:
            while ledger.overview() and ledger.database.index_text():
                pass
            for _ in range(REPEATS):
                found = timed(ours, ledger.blame, "MEMORY.md", lines=True).matches[0].statements
                printed = timed(
                    theirs, subprocess.check_output, command, text=True, env=environment
                )
            by_git = [line.split("(")[1].split()[0] for line in printed.splitlines()]
            require([each.user for each in found] == by_git, "git names other authors.")
            line = min(found, key=lambda each: abs(int(each.user) - revisions // 2))
            match = timed(by_text, ledger.blame, line.text, fold=True, limit=20).matches[0]
            cause = timed(asked, ledger.why, line.text).causes[0]
            require(match.revision == cause.revision == line.revision, "The line was missed.")
    print(f"{len(text):,} bytes, {len(found):,} statements, {revisions:,} revisions")
    report("blame --lines", ours)
    report("git blame", theirs)
    report("blame by the text of one line", by_text)
    report("why, with that text", asked)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    asking, blaming = parts.add_parser("questions"), parts.add_parser("lines")
    asking.add_argument("home", type=path)
    asking.set_defaults(run=lambda options: questions(options.home))
    blaming.add_argument("--revisions", type=positive, default=2000)
    blaming.add_argument("--kilobytes", type=positive, default=200)
    blaming.set_defaults(run=lambda options: lines(options.revisions, options.kilobytes))
    options = parser.parse_args()
    options.run(options)
