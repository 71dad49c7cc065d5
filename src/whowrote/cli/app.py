"""The list of commands. Each imports what it needs when it runs, so that all start quickly."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from whowrote.cli import (
    attest,
    audit,
    contain,
    copy,
    demo,
    hook,
    import_files,
    investigate,
    remedy,
    report,
    serve,
    stores,
    suspects,
)


class _Command(TyperCommand):
    """A command whose help shows flags plainly. Typer would put `<bool>` beside each one."""

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_plain_flags(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_plain_flags(super().get_params(ctx))


def _with_plain_flags(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


app = typer.Typer(
    cls=_Group,
    help="git blame for AI agents' memory. New here? Run `whowrote demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, and so memories
    context_settings={"help_option_names": ["-h", "--help"]},
)

_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Investigate": (
        investigate.why,
        investigate.blame,
        investigate.impact,
        investigate.log,
        investigate.show,
    ),
    "Contain": (contain.suspend, contain.suspended, contain.reinstate),
    "Put right": (contain.review, remedy.undo, remedy.erase, remedy.prune),
    "Check": (
        suspects.suspects,
        suspects.dismiss,
        audit.audit,
        audit.ack,
        audit.grounding,
        audit.export,
        stores.doctor,
    ),
    "Prove": (report.report, attest.attest, attest.verify, attest.reindex),
    "Run": (
        demo.demo,
        hook.hook,
        stores.adopt,
        serve.serve,
        serve.mcp,
        import_files.import_files,
        copy.copy,
    ),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(command.__name__.removesuffix("_files"), cls=_Command, rich_help_panel=panel)(
            command
        )


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"whowrote {version('whowrote')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Print the version."),
    ] = False,
) -> None:
    pass
