"""`why`."""

from typing import Annotated

import typer

import whowrote
from whowrote.cli import options as opt
from whowrote.cli.terminal import complain, note_left_out, print_json, suggest

PEOPLE_CAUSES, PROGRAM_CAUSES = 3, 10


def why(
    text: Annotated[
        list[str], typer.Argument(metavar="TEXT", help="A complaint, or a pasted answer.")
    ],
    tenant: opt.Tenant = None,
    user: Annotated[
        str | None, typer.Option(help="Start from what this user wrote or was told.")
    ] = None,
    session: opt.Session = None,
    store: opt.Store = None,
    since: opt.Since = None,
    until: opt.Until = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, max=10**9, metavar="N", help="At most so many: 3, or 10 with --json."),
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Go from loose words about what went wrong to the memory that caused it, and its source."""
    from whowrote.cli.views.causes import nothing_fits, print_why

    with whowrote.open() as ledger:
        result = ledger.why(
            " ".join(text),
            tenant=tenant,
            user=user,
            session=session,
            store=store,
            since=since,
            until=until,
            limit=limit or (PROGRAM_CAUSES if as_json else PEOPLE_CAUSES),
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
        is_filtered = any((tenant, user, session, store, since, until))
        complain(nothing_fits(result, is_filtered=is_filtered))
    note_left_out(result.pruned_before, result.unjudged, as_json)
    raise typer.Exit(not result.causes)
