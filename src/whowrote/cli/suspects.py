"""The `suspects` and `dismiss` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

import whowrote
from whowrote.cli import options as opt
from whowrote.cli.terminal import complain, count, print_json, suggest

if TYPE_CHECKING:
    from whowrote.queries.api import Where

PEOPLE_SUSPECTS, PROGRAM_SUSPECTS = 5, 100


@opt.filtered
def suspects(
    *,
    where: "Where",
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, metavar="N", help="At most so many: 5, or 100 with --json."),
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """List the live memories that are most worth a look, worst first, with the reasons."""
    from whowrote.cli.views.suspects import print_suspects

    with whowrote.open() as ledger:
        limit = limit or (PROGRAM_SUSPECTS if as_json else PEOPLE_SUSPECTS)
        result = ledger.suspects(limit=limit, **where)
    if as_json:
        print_json(result)
        return
    print_suspects(result)
    if result.suspects:
        first = result.suspects[0]
        command = first.next
        if "--store" in command:
            from whowrote.remedy.live.folders import is_known_folder

            command = command.partition(" --store")[0] if is_known_folder(first.store) else command
        suggest(command, "if the first is false")
        suggest(f'whowrote dismiss {first.revision[:12]} --reason "WHY"', "if it is true", "Or")
    if result.unranked:
        complain(f"This leaves out {count(result.unranked, 'trace')} not yet ranked.")


def dismiss(
    revisions: Annotated[list[str], typer.Argument(help="The ids of suspects.")],
    reason: Annotated[str, typer.Option(help="Why they are innocent.")],
    as_json: opt.Json = False,
) -> None:
    """Take revisions off the list of suspects for good."""
    with whowrote.open() as ledger:
        ids = [ledger.dismiss(revision, reason) for revision in revisions]
    if as_json:
        print_json({"dismissed": ids})
    else:
        print(f"Dismissed {count(len(ids), 'suspect')}.")
