"""The commands that remove content: `undo`, `erase` and `prune`."""

from datetime import datetime
from typing import Annotated

import typer

import whowrote
from whowrote.cli import options as opt
from whowrote.cli.terminal import count, print_json, stages, when

Include = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="Take this out too. Repeatable.")
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="Dismiss this suspect, or spare this record. Repeatable."),
]
Likely = Annotated[bool, typer.Option("--likely", help="Take the likely suspects out too.")]
DismissPossible = Annotated[
    bool, typer.Option("--dismiss-possible", help="Dismiss every suspect that is possible now.")
]
Reason = Annotated[str | None, typer.Option(help="Why. It is kept with each decision.")]
Apply = Annotated[bool, typer.Option("--apply", help="Carry the plan out.")]


def _spelt(**options: str | bool | list[str] | None) -> list[str]:
    """Turn options back into command-line arguments, so that the command can be run again."""
    words = []
    for name, value in options.items():
        for each in value if isinstance(value, list) else [value] if value else []:
            words += [f"--{name}", each] if isinstance(each, str) else [f"--{name}"]
    return words


def undo(
    revision: Annotated[str | None, typer.Argument(help="A revision's id, or a turn's.")] = None,
    store: opt.StorePaths = None,
    source: Annotated[
        str | None, typer.Option(help="Start from what was written after a source with this text.")
    ] = None,
    include: Include = None,
    exclude: Exclude = None,
    likely: Likely = False,
    sessions: Annotated[
        bool, typer.Option("--sessions", help="Mend the conversations that hold the poison.")
    ] = False,
    dismiss_possible: DismissPossible = False,
    reason: Reason = None,
    judge: opt.JudgePath = None,
    apply: Apply = False,
    limit: opt.Limit = None,
    as_json: opt.Json = False,
) -> None:
    """Take a revision and all that is derived from it out of the store. Prints a plan first.

    With --apply, it exits with 1 unless the store is then proved clean.
    """
    from whowrote.cli.views.remedies import print_undo

    with opt.open_stores(store) as stores, stages() as tell:
        result = whowrote.undo(
            revision,
            *stores,
            source=source,
            include=include or (),
            exclude=exclude or (),
            likely=likely,
            sessions=sessions,
            dismiss_possible=dismiss_possible,
            reason=reason,
            judge=opt.load_judge(judge),
            apply=apply,
            progress=tell,
        )
    if as_json:
        print_json(result)
    else:
        words = ["whowrote", "undo", *filter(None, [revision])]
        words += _spelt(source=source, store=store, include=include, exclude=exclude)
        words += _spelt(likely=likely, sessions=sessions, judge=judge)
        words += [] if apply else _spelt(**{"dismiss-possible": dismiss_possible}, reason=reason)
        print_undo(result, opt.limit_for(limit, as_json), words, store or [])
    raise typer.Exit(apply and not result.clean)


def erase(
    user: Annotated[
        str | None, typer.Option(help="This user; in every tenant, unless given.")
    ] = None,
    tenant: Annotated[str | None, typer.Option(help="This tenant.")] = None,
    record: Annotated[
        str | None, typer.Option(help="A record, as store/namespace/key, or one of its revisions.")
    ] = None,
    store: opt.StorePaths = None,
    include: Include = None,
    exclude: Exclude = None,
    likely: Likely = False,
    dismiss_possible: DismissPossible = False,
    reason: Reason = None,
    judge: opt.JudgePath = None,
    apply: Apply = False,
    limit: opt.Limit = None,
    as_json: opt.Json = False,
) -> None:
    """Remove someone's content for good, with all that is derived from it. Prints a plan first.

    It exits with 1 if the ledger holds nothing of theirs. With --apply, it also does unless the
    erasure is then proved complete.
    """
    from whowrote.cli.views.remedies import print_receipt

    with opt.open_stores(store) as stores, stages() as tell:
        receipt = whowrote.erase(
            *stores,
            user=user,
            tenant=tenant,
            record=record,
            include=include or (),
            exclude=exclude or (),
            likely=likely,
            dismiss_possible=dismiss_possible,
            reason=reason,
            judge=opt.load_judge(judge),
            apply=apply,
            progress=tell,
        )
    if as_json:
        print_json(receipt)
    else:
        words = ["whowrote", "erase", *_spelt(user=user, tenant=tenant, record=record, store=store)]
        words += _spelt(likely=likely, judge=judge)
        unrecorded = _spelt(include=include, exclude=exclude, reason=reason)
        words += [] if apply else [*unrecorded, *_spelt(**{"dismiss-possible": dismiss_possible})]
        print_receipt(receipt, opt.limit_for(limit, as_json), words)
    raise typer.Exit(not receipt.has_match or (apply and not receipt.complete))


def prune(
    older_than: Annotated[datetime, opt.time_option("An age such as 90d, or an ISO 8601 time.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    as_json: opt.Json = False,
) -> None:
    """Remove old turns from the ledger, except those that explain records which are still live."""
    with stages() as tell:
        result = whowrote.prune(older_than, dry_run=dry_run, progress=tell)
    if as_json:
        print_json(result)
    else:
        print(
            f"{'Would remove' if dry_run else 'Removed'} {count(result.removed, 'trace')} from "
            f"before {when(result.before)}. {result.kept:,} more stay, for what is still live."
        )
