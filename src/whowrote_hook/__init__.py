"""The part of whowrote that runs at each event of a coding agent.

It is a package of its own, because importing `whowrote` takes longer than a hook call may. It uses
only the standard library, and only notes what happened. `whowrote.hook` makes evidence of that.
"""

import sys


def main() -> None:
    """The `whowrote` command. An event for `whowrote hook` is taken before anything is loaded."""
    if sys.argv[1:] == ["hook"] and not sys.stdin.isatty():
        from whowrote_hook.noting import take_event

        take_event()
    else:
        from whowrote.cli import main as run_command

        run_command()
