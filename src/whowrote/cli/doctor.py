"""The `doctor` command."""

import typer

import whowrote
from whowrote.cli import options as opt
from whowrote.cli.remedy import StorePaths, open_stores, stages
from whowrote.cli.terminal import print_json


def doctor(store: StorePaths = None, limit: opt.Limit = None, as_json: opt.Json = False) -> None:
    """Check the set-up, and compare a live store with the ledger. Exits with 1 on a problem."""
    from whowrote.cli.views.remedies import print_checkup

    with open_stores(store) as stores, stages() as tell:
        result = whowrote.doctor(*stores, progress=tell)
    if as_json:
        print_json(result)
    else:
        print_checkup(result, opt.limit_for(limit, as_json))
    raise typer.Exit(not result.healthy)
