"""The commands that contain a poison: `suspend`, `suspended`, `reinstate` and `review`."""

import shlex
from typing import Annotated

import typer

import whowrote
from whowrote.cli import options as opt
from whowrote.cli.terminal import count, print_json, suggest

Revisions = Annotated[list[str], typer.Argument(metavar="REVISION...", help="Revisions' ids.")]
Reason = Annotated[str, typer.Option(help="Why. It is kept in the log, with your name.")]


def suspend(
    revisions: Revisions,
    reason: Reason,
    likely: Annotated[
        bool, typer.Option("--likely", help="Withhold the likely suspects too.")
    ] = False,
    as_json: opt.Json = False,
) -> None:
    """Keep a revision, and all that is derived from it, from watched readers in 2 seconds.

    The store is not changed, and `reinstate` ends it. It names any store whose readers it cannot
    all reach, and then exits with 1.
    """
    from whowrote.cli.views.suspensions import print_suspended

    with whowrote.open() as ledger:
        result = ledger.suspend(revisions, reason, likely=likely)
    if as_json:
        print_json(result)
    else:
        print_suspended(result, reason)
    raise typer.Exit(bool(result.unfiltered))


def suspended(limit: opt.Limit = None, as_json: opt.Json = False) -> None:
    """List the suspensions that stand, newest first."""
    from whowrote.cli.views.suspensions import print_suspensions

    with whowrote.open() as ledger:
        result = ledger.suspended()
    if as_json:
        print_json(result)
    else:
        print_suspensions(result, opt.limit_for(limit, as_json))


def reinstate(
    revisions: Revisions,
    reason: Reason,
    store: opt.StorePaths = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Put back the statements that agents dropped.")
    ] = False,
    limit: opt.Limit = None,
    as_json: opt.Json = False,
) -> None:
    """End a suspension, and list the statements that agents dropped while it stood.

    With --apply, it exits with 1 unless all of those are back in the store.
    """
    from whowrote.cli.views.suspensions import print_reinstated
    from whowrote.remedy.live.folders import is_known_folder

    with opt.open_stores(store) as stores:
        result = whowrote.reinstate(revisions, *stores, reason=reason, apply=apply)
    is_whole = sum(each.is_clean for each in result.records) == len(result.losses)
    if as_json:
        print_json(result)
    else:
        print_reinstated(result, opt.limit_for(limit, as_json))
        if not is_whole and any(loss.step for loss in result.losses):
            words = ["whowrote", "reinstate", *revisions, "--reason", reason]
            if not store and not all(is_known_folder(loss.store) for loss in result.losses):
                store = ["MODULE:ATTRIBUTE"]
            words += (word for each in store or () for word in ("--store", each))
            suggest(f"{shlex.join(words)} --apply", "put the statements back")
    raise typer.Exit(apply and not is_whole)


def review(
    revision: Annotated[str, typer.Argument(help="The poisoned revision.")],
    reason: Reason,
    include: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A suspect that is poisoned. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="A suspect that is innocent. Repeatable.")
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Record decisions on a revision's suspects, for later undos and suspensions to follow."""
    with whowrote.open() as ledger:
        result = ledger.review(revision, reason, include=include or (), exclude=exclude or ())
    if as_json:
        print_json(result)
    else:
        included = count(len(result.included), "suspect")
        print(f"Included {included}, and dismissed {len(result.dismissed):,}.")
        suggest(f"whowrote undo {result.revision}", "see the plan")
