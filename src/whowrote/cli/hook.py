"""The `hook` command."""

import enum
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from whowrote.cli.terminal import suggest
from whowrote.errors import UsageError


class HookAction(enum.StrEnum):
    install = enum.auto()
    uninstall = enum.auto()
    flush = enum.auto()


def hook(
    action: Annotated[
        HookAction | None,
        typer.Argument(help="With none, it takes one of Claude Code's events on standard input."),
    ] = None,
    project: Annotated[
        Path, typer.Option(metavar="FOLDER", help="The project to install in, or uninstall from.")
    ] = Path("."),
    screen: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:FUNCTION", help="With `install`: a check before each write to memory."
        ),
    ] = None,
) -> None:
    """Record who writes Claude Code's memory and instruction files.

    `install` adds the hook to one project's settings, and `uninstall` takes it out. `flush` sends
    the events that are waiting to the ledger, as the hook does by itself after each turn.
    """
    if action is None:
        _take_event(screen)
    elif action is HookAction.flush:
        _flush()
    else:
        _change_settings(action, project, screen)


def _take_event(screen: str | None) -> None:
    from whowrote_hook.noting import take_event

    if sys.stdin.isatty():
        raise UsageError("Claude Code runs this. To set that up, run `whowrote hook install`.")
    take_event(screen)


def _flush() -> None:
    from whowrote import runtime
    from whowrote.sdk.recovery import take_in
    from whowrote.settings import load_settings

    runtime.flush_hook(settings := load_settings())
    if any(settings.journals.glob("*/state")):
        with closing(runtime.make_sink(settings)) as sink:
            take_in(settings.journals, sink)


def _change_settings(action: HookAction, project: Path, screen: str | None) -> None:
    from whowrote.hook import installing

    path = project / installing.SETTINGS
    if action is HookAction.uninstall:
        has_changed = installing.uninstall(project)
        print(f"Took the hook out of {path}." if has_changed else f"{path} has no whowrote hook.")
        return
    has_changed = installing.install(project, screen)
    print(f"Added the hook to {path}." if has_changed else f"{path} has the hook already.")
    print("It records Claude Code's next session here. `whowrote hook uninstall` takes it out.")
    suggest("whowrote blame CLAUDE.md", "who wrote each line, after that session")
