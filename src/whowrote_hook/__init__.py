"""The part of whowrote that runs at each event of a coding agent.

It is a package of its own, because importing `whowrote` takes longer than a hook call may. It uses
only the standard library, and only notes what happened. `whowrote.hook` makes evidence of that.
"""

import gc
import sys


def run_hook(screen: str | None = None) -> None:
    """Take one event, in a process that then exits.

    It is too short-lived to need the garbage collector, whose passes would add a sixth to its time.
    """
    gc.set_threshold(100_000)
    from whowrote_hook.noting import take_event

    take_event(screen)
    gc.freeze()  # Python makes a last pass as it exits


def main() -> None:
    """The `whowrote` command. An event for `whowrote hook` is taken before anything is loaded."""
    if sys.argv[1:] == ["hook"] and not sys.stdin.isatty():
        run_hook()
    else:
        from whowrote.cli import main as run_command

        run_command()
