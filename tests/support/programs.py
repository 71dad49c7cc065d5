"""Runs the command line, or a script, as a user would."""

import json
import subprocess
import sys
import textwrap


def whowrote_cli(*arguments, **options):
    command = [sys.executable, "-m", "whowrote", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def whowrote_json(*arguments, status=0):
    done = whowrote_cli(*arguments, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def script(source, *arguments):
    return [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]


def run_script(source, *arguments, status=0, **options):
    done = subprocess.run(
        script(source, *arguments), capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == status, done.stderr
    return done
