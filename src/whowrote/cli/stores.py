"""The commands that read all of a live store, and change nothing in it: `adopt` and `doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer

import whowrote
from whowrote.cli import options as opt
from whowrote.cli.terminal import complain, count, print_json, safe, stages, suggest

if TYPE_CHECKING:
    from whowrote.remedy.adopt.adopting import AdoptedStore

INTERRUPTED = 130


def adopt(
    store: opt.StorePaths = None,
    owner: Annotated[
        str | None,
        typer.Option(
            metavar="PATTERN",
            help="Where namespace/key names a record's owner, as in 'memories.{tenant}.{user}/*'.",
        ),
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Record what a store holds now, so that old memories can be blamed, restored and erased.

    It only reads the store. If it is interrupted, run it again to go on.
    """
    try:
        with stages() as tell:
            result = whowrote.adopt(*store or (), owner=owner, progress=tell)
    except KeyboardInterrupt as interruption:
        complain(" ".join(getattr(interruption, "__notes__", ["Nothing was adopted."])))
        raise typer.Exit(INTERRUPTED) from None
    if as_json:
        print_json(result)
        return
    for each in result.stores:
        print(_summary(each))
    suggest("whowrote blame TEXT", "finds an old memory by its words")


def _summary(result: "AdoptedStore") -> str:
    text = f"{safe(result.store)}: adopted {count(result.adopted, 'record')}."
    if result.known:
        text += f" The ledger already had {result.known:,} more."
    if result.without_user:
        text += f" No user was found for {result.without_user:,} of the adopted ones."
    return text


def doctor(
    store: opt.StorePaths = None, limit: opt.Limit = None, as_json: opt.Json = False
) -> None:
    """Check the set-up, and compare a live store with the ledger. Exits with 1 on a problem."""
    from whowrote.cli.views.remedies import print_checkup

    with opt.open_stores(store) as stores, stages() as tell:
        result = whowrote.doctor(*stores, progress=tell)
    if as_json:
        print_json(result)
    else:
        print_checkup(result, opt.limit_for(limit, as_json))
    raise typer.Exit(not result.healthy)
