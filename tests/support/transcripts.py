"""Replays the `console` blocks of a page, and compares what they print with what the page shows.

Ids and times differ in each run. An id that the page shows stands for the one that was printed in
its place, so later commands can use it.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ID = re.compile(r"\b[0-9a-f]{12,16}\b")
TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d+)?")
_PART = re.compile(
    r"^```python (?P<name>\w+\.py)\n(?P<program>.*?)^```"
    r"|^<!-- after: (?P<hidden>[^\n]*) -->"
    r"|^```console\n(?P<session>.*?)^```",
    re.DOTALL | re.MULTILINE,
)


def without_ids_and_times(text):
    return TIME.sub("TIME", ID.sub("ID", text))


def _run(command, folder):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("WHOWROTE_")}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=environment | {"WHOWROTE_OPERATOR": "you"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return "".join(f"{line.rstrip()}\n" for line in done.stdout.splitlines())


def replay(page, folder):
    """Return the page's text, with what each command prints today."""
    real_ids = {}

    def play(part):
        if part["name"]:
            (folder / part["name"]).write_text(part["program"])
        elif part["hidden"]:
            _run(part["hidden"], folder)
        else:
            played = ""
            for command, shown in re.findall(
                r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", part["session"], re.M
            ):
                command = ID.sub(lambda id: real_ids[id[0]], command)
                printed = _run(command, folder)
                for old, new in zip(ID.findall(shown), ID.findall(printed), strict=False):
                    real_ids.setdefault(old, new)
                played += f"$ {command}\n{printed}"
            return f"```console\n{played}```"
        return part[0]

    return _PART.sub(play, page.read_text())
