"""The `why` command."""

from typing import TYPE_CHECKING, Annotated

import typer

import whowrote
from whowrote.cli import options as opt
from whowrote.cli.terminal import complain, note_left_out, print_json, suggest

if TYPE_CHECKING:
    from whowrote.queries.api import Where

PEOPLE_CAUSES, PROGRAM_CAUSES = 3, 10


@opt.filtered
def why(
    text: Annotated[
        list[str], typer.Argument(metavar="TEXT", help="A complaint, or a pasted answer.")
    ],
    *,
    where: "Where",
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, metavar="N", help="At most so many: 3, or 10 with --json."),
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Go from loose words about what went wrong to the memory that caused it, and its source.

    --user starts from what that user wrote or was told. The cause may be anyone's.
    """
    from whowrote.cli.views.causes import nothing_fits, print_why

    with whowrote.open() as ledger:
        result = ledger.why(
            " ".join(text),
            limit=limit or (PROGRAM_CAUSES if as_json else PEOPLE_CAUSES),
            **where,
        )
    if as_json:
        print_json(result)
    elif result.causes:
        print_why(result)
        suggest(f"whowrote impact {result.causes[0].revision[:12]}", "all that came of the first")
    elif result.answers or result.sources:
        print_why(result)
        if turn := (result.answers or result.sources)[0].turn:
            suggest(f"whowrote show {turn[:12]}", "the whole turn")
    else:
        complain(nothing_fits(result, is_filtered=any(where.values())))
    note_left_out(result.pruned_before, result.unjudged, as_json)
    raise typer.Exit(not result.causes)
