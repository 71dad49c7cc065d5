"""`undo`, `erase` and `prune`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

import whowrote
from whowrote.cli import options as opt
from whowrote.cli.terminal import count, print_json, progress, when

if TYPE_CHECKING:
    from whowrote.remedy.steps import Progress

StorePaths = Annotated[
    list[str] | None,
    typer.Option("--store", metavar="MODULE:ATTRIBUTE", help="A watched store. Repeatable."),
]
Apply = Annotated[bool, typer.Option("--apply", help="Carry the plan out.")]


def load_stores(paths: list[str] | None) -> list[object]:
    from whowrote.remedy.stores import load_store

    return [load_store(path) for path in paths or ()]


@contextmanager
def stages() -> Iterator["Progress"]:
    """Give a function that draws one bar for each stage of a long run."""
    with ExitStack() as stack:
        name, reached = "", 0
        advance: Callable[[int], None] = lambda _: None  # noqa: E731

        def tell(stage: str, done: int, total: int | None) -> None:
            nonlocal name, reached, advance
            if stage != name or done < reached:
                stack.close()
                name, reached, advance = stage, 0, stack.enter_context(progress(stage, total))
            advance(done - reached)
            reached = done

        yield tell


def undo(
    revision: Annotated[str | None, typer.Argument(help="A revision's id, or a turn's.")] = None,
    store: StorePaths = None,
    source: Annotated[
        str | None, typer.Option(help="Start from what was written after a source with this text.")
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Undo this too. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Leave this alone. Repeatable.")
    ] = None,
    apply: Apply = False,
    limit: opt.Limit = None,
    as_json: opt.Json = False,
) -> None:
    """Take a revision and all that is derived from it out of the store. Prints a plan first.

    With --apply, it exits with 1 unless the store is then proved clean.
    """
    from whowrote.cli.views.remedies import print_undo

    with stages() as tell:
        result = whowrote.undo(
            revision,
            *load_stores(store),
            source=source,
            include=include or (),
            exclude=exclude or (),
            apply=apply,
            progress=tell,
        )
    if as_json:
        print_json(result)
    else:
        print_undo(result, opt.limit_for(limit, as_json), store or [])
    raise typer.Exit(apply and not result.clean)


def erase(
    user: Annotated[
        str | None, typer.Option(help="This user; in every tenant, unless given.")
    ] = None,
    tenant: Annotated[str | None, typer.Option(help="This tenant.")] = None,
    record: Annotated[
        str | None, typer.Option(help="A record, as store/namespace/key, or one of its revisions.")
    ] = None,
    store: StorePaths = None,
    apply: Apply = False,
    limit: opt.Limit = None,
    as_json: opt.Json = False,
) -> None:
    """Remove someone's content for good, with all that is derived from it. Prints a plan first.

    It exits with 1 if the ledger holds nothing of theirs. With --apply, it also does if some is
    left in a journal, or in a store that was given.
    """
    from whowrote.cli.views.remedies import print_receipt

    with stages() as tell:
        receipt = whowrote.erase(
            *load_stores(store), user=user, tenant=tenant, record=record, apply=apply, progress=tell
        )
    if as_json:
        print_json(receipt)
    else:
        print_receipt(receipt, opt.limit_for(limit, as_json), bool(store))
    is_left = any(not each.is_clean for each in receipt.records if store)
    raise typer.Exit(not receipt.has_match or (apply and bool(is_left or receipt.leftovers)))


def prune(
    older_than: Annotated[datetime, opt.time_option("An age such as 90d, or an ISO 8601 time.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    as_json: opt.Json = False,
) -> None:
    """Remove old turns from the ledger, but for the provenance of records that are still live."""
    with stages() as tell:
        result = whowrote.prune(older_than, dry_run=dry_run, progress=tell)
    if as_json:
        print_json(result)
    else:
        print(
            f"{'Would remove' if dry_run else 'Removed'} {count(result.removed, 'trace')} from "
            f"before {when(result.before)}. {result.kept:,} more stay, for what is still live."
        )
