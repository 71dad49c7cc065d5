"""How long Claude Code waits for one call of the hook, with many files in its memory folder.

    python -m benchmarks.hook --files 1000

Each call is a new process, started through a shell with the command that `hook install` writes.
"""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness.figures import require
from whowrote import open as open_ledger
from whowrote.hook.installing import SETTINGS, install

TARGET_MS = 100
LINE = "- Note {} of file {}: the build cache of this service is warmed by a nightly job\n"


def cpu_of_children():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(folder, files, rounds):
    project, config = folder / "project", folder / "config"
    (project / ".git").mkdir(parents=True)
    memory = config / "projects" / re.sub("[^A-Za-z0-9]", "-", str(project)) / "memory"
    memory.mkdir(parents=True)
    for number in range(files):
        (memory / f"{number}.md").write_text("".join(LINE.format(n, number) for n in range(20)))
    install(project)
    command = json.loads((project / SETTINGS).read_text())["hooks"]["Stop"][0]["hooks"][0][
        "command"
    ]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("WHOWROTE_")}
    environment |= {"CLAUDE_CONFIG_DIR": str(config), "CLAUDE_PROJECT_DIR": str(project)}
    times = {}

    def timed(label, command, data=b""):
        began, cpu = time.perf_counter(), cpu_of_children()
        options = {"env": environment, "cwd": project, "capture_output": True, "check": True}
        done = subprocess.run(command, shell=isinstance(command, str), input=data, **options)
        spent = time.perf_counter() - began, cpu_of_children() - cpu
        times.setdefault(label, []).append([1000 * each for each in spent])
        return done.stdout

    def send(label, name, **fields):
        event = {"session_id": "s", "cwd": str(project), "hook_event_name": name, **fields}
        return timed(label, command, json.dumps(event).encode())

    whowrote = sys.executable, "-m", "whowrote"
    time.sleep(0.1)
    send("the first call, which copies every file", "SessionStart")
    timed("the first flush, in the background", [*whowrote, "hook", "flush"])
    for number in range(rounds):
        path, line = memory / f"{number % files}.md", f"- Service {number} deploys on Fridays\n"
        page = {"result": "Some words about nothing much at all. " * 2600 + line}
        fetch = {"tool_name": "WebFetch", "tool_use_id": f"f{number}", "tool_input": {"url": "x"}}
        edit = {"tool_name": "Edit", "tool_use_id": "e", "tool_input": {"file_path": str(path)}}
        send("a prompt", "UserPromptSubmit", prompt="Read the page")
        send("a tool's result of 100 KB", "PostToolUse", **fetch, tool_response=page)
        send("before a tool", "PreToolUse", **edit)
        path.write_text(path.read_text() + line)
        send("after an edit", "PostToolUse", **edit, tool_response={})
        send("the end of a turn", "Stop")
        # It also waits for the flush that the hook began, which would slow the next round.
        timed("blame, straight after a turn", [*whowrote, "blame", path])
    with open_ledger(project / ".whowrote") as ledger:
        ledger.suspend(ledger.blame(line[2:].strip()).matches[0].revision, "It is false")
    read = {"tool_name": "Read", "tool_use_id": "r", "tool_input": {"file_path": str(path)}}
    read["tool_response"] = {"file": {"content": path.read_text()}}
    for _ in range(rounds):
        reply = json.loads(send("a Read of a suspended file", "PostToolUse", **read))
        kept = reply["hookSpecificOutput"]["updatedToolOutput"]["file"]["content"]
        require(kept + line == path.read_text(), "The hook did not withhold just that line.")
    return times


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=10)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        measured = measure(Path(temporary).resolve(), given.files, given.rounds)
    print(f"{given.files:,} files. A hook call may take {TARGET_MS} ms.")
    for label, pairs in measured.items():
        wall, cpu = zip(*pairs, strict=True)
        print(
            f"{label}: median {statistics.median(wall):.0f} ms, worst {max(wall):.0f} ms, "
            f"median CPU {statistics.median(cpu):.0f} ms"
        )
